"""The usual script, which decodes a file whole and hands it to torchvggish: sounds.py WEIGHTS OUT FILE…"""

import sys

import av
import numpy as np
import torch
from torchvggish import vggish_input
from torchvggish.torchvggish import _vgg

weights, out, *paths = sys.argv[1:]
network = _vgg().eval()
network.load_state_dict(torch.load(weights))
means = []
with torch.inference_mode():
    for path in paths:
        with av.open(path) as file:
            # FFmpeg's resampler, as most scripts use, which is far quicker than torchvggish's own.
            resampler = av.AudioResampler("fltp", rate=16_000)
            frames = [one for frame in [*file.decode(audio=0), None] for one in resampler.resample(frame)]
        samples = np.concatenate([frame.to_ndarray() for frame in frames], 1).mean(0)
        patches = vggish_input.waveform_to_examples(samples, 16_000)
        means.append(torch.cat([network(batch) for batch in patches.split(64)]).mean(0).numpy())
np.save(out, np.stack(means))
