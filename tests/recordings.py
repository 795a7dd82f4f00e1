"""Synthetic sound and video files whose right answers are known."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

RATE = 16_000


def texture(side=512, seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (side // 12, side // 12, 3), np.uint8)
    return np.asarray(Image.fromarray(noise).resize((side, side), Image.Resampling.BICUBIC))


def drifting(right, down, frames, size=(256, 256), seed=0):
    """A texture that moves by this many pixels from each frame to the next."""
    picture = texture(seed=seed)
    return [np.roll(picture, (n * down, n * right), (0, 1))[: size[1], : size[0]] for n in range(frames)]


def tone(hertz, seconds, rate=RATE):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def record(path, frames=(), fps=3, times=None, sound=None, rate=RATE, codec="libx264", options=None):
    """`times` gives each frame's own, in milliseconds. `sound` is [samples] or [channels, samples]."""
    with av.open(str(path), "w") as file:
        if len(frames):
            height, width, _ = frames[0].shape
            video = file.add_stream(codec, fps, options or {"crf": "10"}, width=width, height=height)
            if times:
                video.codec_context.time_base = Fraction(1, 1000)
        if sound is not None:
            layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(np.atleast_2d(sound))]
            audio = file.add_stream(file.default_audio_codec, rate, layout=layout)
        for n, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            if times:
                frame.pts, frame.time_base = times[n], Fraction(1, 1000)
            file.mux(video.encode(frame))
        if len(frames):
            file.mux(video.encode())
        if sound is not None:
            samples = av.AudioFrame.from_ndarray(np.atleast_2d(sound), "fltp", layout)
            samples.sample_rate = rate
            file.mux([*audio.encode(samples), *audio.encode()])
    return path


def random_vggish(path):
    import torch
    from torchvggish.torchvggish import _vgg

    torch.manual_seed(0)
    network = _vgg().eval()
    for weight in (one for one in network.parameters() if one.ndim > 1):
        torch.nn.init.kaiming_normal_(weight)
    torch.save(network.state_dict(), path)
    return network
