"""The encoders whose libraries are extras. `make test-full` runs these in an environment that has them."""

import functools
import http.server
import shutil
import sys
import threading

import numpy as np
import pytest
import torch
from PIL import Image

from pipelines.media import sound, video
from store import ReelfuseError
from tests.recordings import RATE, drifting, record

extras = pytest.mark.extras


@pytest.mark.parametrize(
    ("module", "encoder", "model", "settings", "extra"),
    [
        ("tensorflow", "tfhub", "https://example.invalid/model/1", 'input = "sound"', "tfhub"),
        ("ptlflow", "flow", "liteflownet", "", "liteflownet"),
        ("nltk.stem", "word2vec", "words.txt", "lemmas = true", "lemmas"),
    ],
)
def test_a_missing_extra_gives_the_install_command(
    folder, monkeypatch, module, encoder, model, settings, extra
):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ReelfuseError, match=rf"pip install 'reelfuse\[{extra}\]'"):
        folder.column([folder.write("words.txt", "a 1 2\n").name]).encoded(encoder, model, settings)


@extras
def test_a_saved_model_gives_a_long_sound_what_it_gives_the_whole_waveform(folder):
    from tests.saved_models import save_sound_model

    model = save_sound_model(folder.path / "saved")
    noise = np.random.default_rng(0).uniform(-1, 1, 130 * RATE) * np.linspace(0.1, 0.9, 130 * RATE)
    path = record(folder.path / "long.wav", sound=noise.astype(np.float32))
    [whole] = sound.windows(str(path), RATE, 10**8)
    ours = folder.column(["long.wav"]).encoded("tfhub", "saved", 'input = "sound"\nsequence = true')["0"]
    assert ours.shape == (135, 8)
    assert np.allclose(ours, model(whole), atol=1e-6)


@extras
def test_a_handle_is_downloaded_and_an_output_is_chosen_by_name(folder, tmp_path):
    from tests.saved_models import save_text_model

    save_text_model(tmp_path / "saved")
    shutil.move(shutil.make_archive(tmp_path / "packed", "gztar", tmp_path / "saved"), tmp_path / "1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        handle = f"http://127.0.0.1:{server.server_port}/1"
        with pytest.raises(ReelfuseError, match=r"Set `output`.*'powers' \(2 values\)"):
            folder.column(["one", "three"]).encoded("tfhub", handle, 'input = "text"')
        server.shutdown()
    ours = folder.encoded("tfhub", handle, 'input = "text"\noutput = "powers"')
    assert [row.tolist() for row in ours.values()] == [[3, 9], [5, 25]]


@extras
def test_a_saved_model_gets_pictures_between_0_and_1_and_says_when_the_size_is_wrong(folder):
    from tests.saved_models import save_image_model

    save_image_model(folder.path / "saved")
    Image.new("RGB", (300, 500), (255, 51, 0)).save(folder.path / "a.png")
    assert np.allclose(
        folder.column(["a.png"]).encoded("tfhub", "saved", 'input = "image"')["0"], [1, 0.2, 0], atol=1e-3
    )
    with pytest.raises(ReelfuseError, match="Check `input` and `size`"):
        folder.encoded("tfhub", "saved", 'input = "image"\nsize = [96, 96]')


@extras
@torch.no_grad()
def test_liteflownet_agrees_with_ptlflows_own_adapter_under_random_weights(folder):
    import ptlflow
    from ptlflow.utils.io_adapter import IOAdapter

    torch.manual_seed(0)
    network = ptlflow.get_model("liteflownet").eval()
    torch.save({"state_dict": network.state_dict()}, folder.path / "random.ckpt")
    path = record(folder.path / "a.mp4", drifting(4, 0, 2))
    bgr = [np.ascontiguousarray(frame[..., ::-1]) for frame in video.frames(str(path), 3, 256)]
    flow = network(IOAdapter(network, (256, 256)).prepare_inputs(bgr))["flows"][0, 0].numpy()
    theirs = flow.reshape(2, 16, 16, 16, 16).mean((2, 4)).transpose(1, 2, 0).ravel() / 256
    ours = folder.column(["a.mp4"]).encoded("flow", "liteflownet", 'weights = "random.ckpt"\ndimensions = 0')
    assert np.allclose(ours["0"], theirs, atol=1e-3 * np.abs(theirs).max())
