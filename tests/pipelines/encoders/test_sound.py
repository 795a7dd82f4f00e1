"""Sound, against soundfile, the reference VGGish port and transformers."""

import http.server
import threading

import numpy as np
import pytest
import soundfile
import torch
import transformers
from torchvggish import vggish_input

from pipelines.encoders import vggish
from pipelines.media import sound
from pipelines.runtime.fidelity import cosines
from pipelines.runtime.session import Item
from store import ReelfuseError
from store.hashing import hash_file
from tests.recordings import RATE, drifting, record, tone


def samples_of(path):
    return np.concatenate(list(sound.windows(str(path), RATE, 10_000)))


def patches_of(path):
    return np.concatenate(
        [vggish.log_mel(window) for window in vggish.patch_windows(Item(hash_file(path), str(path)), 2)]
    )


@pytest.mark.parametrize("name", ["english.wav", "nasa_13013.mp3", "solo-trumpet.ogg", "stereo-24bit.flac"])
def test_the_spectrogram_agrees_with_the_reference_front_end(shared_data, name):
    path = shared_data / "media/audio" / name
    ours = patches_of(path)
    assert np.allclose(ours, vggish_input.waveform_to_examples(samples_of(path), RATE, False), atol=1e-3)
    # From the file on, with another decoder and another resampler. Any two resamplers differ at the
    # edge of a file's own band, which for the 8 kHz MP3 is 4 kHz.
    bands = 45 if soundfile.info(path).samplerate < RATE else 64
    theirs = vggish_input.waveform_to_examples(*soundfile.read(path), False)
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs)[..., :bands].mean() < 0.02


@torch.no_grad()
def test_vggish_equals_the_reference_network_under_the_same_random_weights(folder, vggish_weights):
    weights, network = vggish_weights
    chirp = np.sin(np.linspace(0, 250, 5 * RATE) ** 2).astype(np.float32) / 2
    record(folder.path / "chirp.wav", sound=chirp)
    record(folder.path / "short.wav", sound=chirp[:3000])
    record(folder.path / "silent.mp4", drifting(1, 1, 3))
    record(
        folder.path / "film.mp4", drifting(1, 1, 3), sound=np.stack([tone(440, 1.5, 48_000)] * 6), rate=48_000
    )
    folder.column(["chirp.wav", "short.wav", "silent.mp4", "film.mp4"])
    ours = folder.encoded("vggish", extra=f"weights = '{weights}'\nsequence = true")
    assert {one: steps.shape for one, steps in ours.items()} == {"0": (5, 128), "1": (1, 128), "3": (1, 128)}
    assert not folder.failures
    theirs = network(vggish_input.wavfile_to_examples(folder.path / "chirp.wav")).numpy()
    assert np.allclose(ours["0"], theirs, atol=1e-3 * theirs.max())
    assert np.allclose(
        folder.encoded("vggish", extra=f"weights = '{weights}'")["0"], ours["0"].mean(0), atol=1e-3
    )


def test_one_long_recording_is_held_to_the_fidelity_rule(folder, vggish_weights, monkeypatch):
    weights, network = vggish_weights
    monkeypatch.setattr("pipelines.steps.encoding.BYTES_PER_ROW_OF_WORK", 1000)
    path = record(
        folder.path / "a.wav", sound=np.sin(np.linspace(0, 500, 12 * RATE) ** 2).astype(np.float32) / 2
    )
    ours = folder.column(["a.wav"]).encoded("vggish", extra=f"weights = '{weights}'\nsequence = true")["0"]
    assert cosines(ours, network(vggish_input.wavfile_to_examples(path)).detach().numpy()).mean() >= 0.999


def test_the_download_is_checked_and_there_is_no_fallback(folder, vggish_weights, monkeypatch):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(vggish_weights[0])

    folder.column([record(folder.path / "a.wav", sound=tone(440, 1)).name])
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(vggish, "URL", f"http://127.0.0.1:{server.server_port}/vggish.pth")
        with pytest.raises(ReelfuseError, match="does not have its published SHA-256"):
            folder.encoded("vggish")
        monkeypatch.setattr(vggish, "SHA256", hash_file(vggish_weights[0])[:8])
        assert folder.encoded("vggish")["0"].shape == (128,)
        server.shutdown()
    torch.save({"features.0.weight": torch.zeros(64, 1, 3, 3)}, folder.path / "part.pth")
    with pytest.raises(ReelfuseError, match="as a VGGish model"):
        folder.encoded("vggish", extra='weights = "part.pth"')


@pytest.mark.live
def test_the_published_weights_give_the_values_of_googles_smoke_test(folder):
    record(folder.path / "a.wav", sound=2 * tone(1000, 3, 44_100), rate=44_100)
    steps = folder.column(["a.wav"]).encoded("vggish", extra="sequence = true")["0"]
    assert np.allclose([steps.mean(), steps.std()], [0.131, 0.238], rtol=0.1)


def test_channels_are_averaged_and_a_tag_after_the_sound_is_no_damage(folder):
    path = record(folder.path / "a.wav", sound=np.stack([tone(440, 1), np.zeros(RATE, np.float32)]))
    assert np.allclose(samples_of(path), tone(440, 1) / 2, atol=1e-4)
    path = record(folder.path / "a.mp3", sound=tone(440, 1))
    path.write_bytes(path.read_bytes() + b"TAG" + bytes(125))
    assert len(samples_of(path)) == pytest.approx(RATE, abs=1200)


@pytest.mark.parametrize(
    "model", ["openai/whisper-tiny", pytest.param("facebook/wav2vec2-base-960h", marks=pytest.mark.full)]
)
@torch.no_grad()
def test_audio_agrees_with_transformers_on_the_sound_and_not_its_padding(folder, shared_data, model):
    speech = samples_of(shared_data / "media/audio/english.wav")
    record(folder.path / "long.wav", sound=np.concatenate([tone(300, 30), speech]))
    record(folder.path / "click.wav", sound=speech[5000:5100])
    ours = folder.column([shared_data / "media/audio/english.wav", "long.wav", "click.wav"]).encoded(
        "audio", model, "sequence = true"
    )
    inputs = transformers.AutoFeatureExtractor.from_pretrained(model)(
        speech, sampling_rate=RATE, return_tensors="pt"
    )
    network = transformers.AutoModel.from_pretrained(model)
    theirs = (network.encoder if "whisper" in model else network)(**inputs).last_hidden_state[0].numpy()
    steps = len(ours["0"])
    assert steps == pytest.approx(50 * len(speech) / RATE, abs=2)
    assert cosines(ours["0"], theirs[:steps]).min() > 0.9999
    assert len(ours["1"]) == pytest.approx(1500 + steps, abs=1)
    assert cosines(ours["1"][-steps:], theirs[:steps]).mean() > 0.99
    assert len(ours["2"]) < 6


def test_a_tag_that_is_not_utf8_is_no_damage(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", RATE, 1) as file:
        file.title = "cafe"
        file.write(np.zeros(RATE))
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("cp1252")))
    assert len(samples_of(path)) == RATE
