"""Frames and optical flow, against known motion and OpenCV's player."""

import av
import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.decomposition import PCA
from torchvision.models import optical_flow

from pipelines.concurrency import interleave
from pipelines.media import BadInput, containers, sound, video
from store import ReelfuseError
from tests.projects import RESNET
from tests.recordings import drifting, record, tone

FIELDS = "dimensions = 0\nsequence = true"


def numbered(count):
    """No smaller, since x265's encoder corrupts its heap on frames under one of its blocks."""
    return [np.full((128, 192, 3), 4 * n, np.uint8) for n in range(count)]


def numbers(path, rate):
    return [round(frame.mean() / 4) for frame in video.frames(str(path), rate)]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"crf": "5", "x264-params": "bframes=3:b-adapt=0"}),
        ("a.mkv", "libx264", {"crf": "5", "x264-params": "bframes=3:b-adapt=0"}),
        ("a.ts", "libx264", {"crf": "5", "x264-params": "bframes=3:b-adapt=0"}),
        ("a.avi", "libx264", {"crf": "5", "x264-params": "bframes=3:b-adapt=0"}),
        ("a.avi", "mpeg4", {"bf": "2", "qmax": "2"}),
        ("a.mp4", "libx265", {"crf": "5", "x265-params": "log-level=none"}),
        ("a.webm", "libvpx-vp9", {"lossless": "1"}),
    ],
)
def test_each_tick_gets_the_frame_that_is_then_on_the_screen(folder, name, codec, options):
    path = record(folder.path / name, numbered(60), 25, codec=codec, options=options)
    assert numbers(path, 3) == [25 * tick // 3 for tick in range(8)]


def test_a_variable_frame_rate_is_sampled_by_timestamp(folder):
    path = record(folder.path / "a.mkv", numbered(7), 25, times=[0, 40, 80, 120, 1500, 1540, 2100])
    assert numbers(path, 2) == [0, 3, 3, 4, 5]


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_frame_is_turned_and_mirrored_as_its_display_matrix_says(folder, degrees, mirrored):
    pixels = drifting(0, 0, 1, (96, 64))[0]
    with av.open(str(path := folder.path / "a.mp4"), "w") as file:
        stream = file.add_stream("libx264", 3, {"crf": "5"}, width=96, height=64)
        stream.set_display_rotation(degrees, hflip=mirrored)
        file.mux([*stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))), *stream.encode()])
    [shown] = video.frames(str(path), 3)
    assert (
        np.abs(shown.astype(int) - np.rot90(pixels, degrees // 90)[:, :: -1 if mirrored else 1]).mean() < 15
    )


def test_joined_videos_and_sound_with_a_hole_fail(folder):
    clip = record(folder.path / "a.ts", numbered(9)).read_bytes()
    with pytest.raises(BadInput, match="start again"):
        numbers(folder.write("joined.ts", 2 * clip), 3)
    noise = np.random.default_rng(0).uniform(-1, 1, 160_000).astype(np.float32)
    whole = record(folder.path / "a.flac", sound=noise).read_bytes()
    third = len(whole) // 3
    with pytest.raises(BadInput, match="damaged"):
        list(
            sound.windows(
                str(folder.write("b.flac", whole[:third] + bytes(third) + whole[2 * third :])), 16_000, 10**6
            )
        )


def test_the_real_videos_look_as_a_player_shows_them(shared_data):
    for path in sorted((shared_data / "media/video").iterdir()):
        ours = next(video.frames(str(path), 1))
        theirs = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
        assert (ours.shape[0] > ours.shape[1]) == (path.stem in ("ios9", "rotated_video")), path.name
        assert (
            np.abs(
                cv2.resize(ours, (32, 32), interpolation=cv2.INTER_AREA).astype(int)
                - cv2.resize(theirs, (32, 32), interpolation=cv2.INTER_AREA)
            ).mean()
            < 4
        ), path.name
        if "rectangular" in path.name:
            assert ours.shape[1] == 1.5 * theirs.shape[1]


def test_the_real_videos_give_flow_and_those_without_sound_are_no_failures(
    folder, shared_data, vggish_weights
):
    paths = sorted((shared_data / "media/video").iterdir())
    flows = folder.column(paths).encoded("flow", extra="sequence = true")
    for path, steps in zip(paths, flows.values(), strict=True):
        with av.open(path) as file:
            assert steps.shape == (pytest.approx(3 * file.duration / 1e6 - 1, abs=1.01), 128), path.name
    sounds = folder.encoded("vggish", extra=f"weights = '{vggish_weights[0]}'")
    assert {path.stem for n, path in enumerate(paths) if str(n) not in sounds} == {"bikes", "testvideo-43"}
    assert not folder.failures


def test_flow_recovers_known_translations_in_frame_widths_and_heights(folder):
    moves = [(6, 0), (0, -9), (-12, 5), (0, 0)]
    folder.column(
        record(folder.path / f"{n}.mp4", drifting(*move, 4, (480, 320))).name for n, move in enumerate(moves)
    )
    for (right, down), steps in zip(moves, folder.encoded("flow", extra=FIELDS).values(), strict=True):
        inner = steps.reshape(3, 16, 16, 2)[:, 2:-2, 2:-2] * (480, 320)
        assert np.abs(inner - (right, down)).mean() < 0.25


def test_flow_is_reduced_by_the_train_rows_pca_and_refits_without_decoding(folder, monkeypatch):
    for n in range(8):
        record(folder.path / f"{n}.mp4", drifting(n - 3, n % 3, 5, seed=n))
    rows = [{"id": n, "x": f"{n}.mp4", "split": "train" if n < 6 else "test"} for n in range(8)]
    fields = list(folder.rows(rows).encoded("flow", extra=FIELDS).values())
    monkeypatch.setattr(video, "frames", None)
    for train in (6, 4):
        folder.rows([row | {"split": "train" if row["id"] < train else "test"} for row in rows])
        ours = folder.encoded("flow", extra="dimensions = 2\nsequence = true")
        pca = PCA(2).fit(np.concatenate(fields[:train]).astype(float))
        assert np.allclose(list(ours.values()), [pca.transform(steps) for steps in fields], atol=1e-5)
        folder.cli("gc")
    pooled = folder.encoded("flow", extra="dimensions = 2")
    assert np.allclose(list(pooled.values()), np.mean(list(ours.values()), 1), atol=1e-5)


@pytest.mark.parametrize("model", ["raft_small", pytest.param("raft", marks=pytest.mark.full)])
@torch.no_grad()
def test_raft_agrees_with_torchvisions_own_recipe_under_random_weights(folder, model):
    torch.manual_seed(0)
    network = (optical_flow.raft_large if model == "raft" else optical_flow.raft_small)().eval()
    torch.save(network.state_dict(), folder.path / "random.pth")
    path = record(folder.path / "a.mp4", drifting(4, 0, 2))
    frames = [torch.tensor(frame).permute(2, 0, 1)[None] for frame in video.frames(str(path), 3)]
    flow = network(*optical_flow.Raft_Large_Weights.DEFAULT.transforms()(*frames))[-1][0].numpy()
    theirs = flow.reshape(2, 16, 16, 16, 16).mean((2, 4)).transpose(1, 2, 0).ravel() / 256
    ours = folder.column(["a.mp4"]).encoded("flow", model, 'weights = "random.pth"\ndimensions = 0')["0"]
    assert np.allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


@pytest.mark.live
@pytest.mark.parametrize("model", ["raft", "raft_small"])
def test_the_published_raft_recovers_a_translation(folder, model):
    folder.column([record(folder.path / "a.mp4", drifting(6, -3, 2)).name])
    cells = folder.encoded("flow", model, "dimensions = 0")["0"].reshape(16, 16, 2)
    assert np.abs(cells[2:-2, 2:-2] * 256 - (6, -3)).mean() < 0.25


def test_a_video_is_the_sequence_or_the_mean_of_its_frames_as_pictures(folder):
    path = record(folder.path / "a.mp4", drifting(40, 0, 9, (320, 240)))
    for n, frame in enumerate(video.frames(str(path), 1)):
        Image.fromarray(frame).save(folder.path / f"{n}.png")
    clip, *stills = (
        folder.column(["a.mp4", "0.png", "1.png", "2.png"])
        .encoded("image", RESNET, "sequence = true")
        .values()
    )
    assert np.allclose(clip, np.concatenate(stills), atol=1e-4)
    assert np.allclose(folder.encoded("image", RESNET)["0"], clip.mean(0), atol=1e-4)


def test_bad_files_fail_their_own_rows_and_a_playlist_leads_nowhere(folder, monkeypatch):
    good = [record(folder.path / f"{n}.mp4", drifting(n, 1, 4)).name for n in range(5)]
    folder.write("cut.mp4", (folder.path / "0.mp4").read_bytes()[:2000])
    folder.write("list.mp4", "ffconcat version 1.0\nfile 0.mp4\n")
    record(folder.path / "still.mp4", drifting(0, 0, 1))
    record(folder.path / "song.mp3", sound=tone(440, 1))
    record(folder.path / "long.mkv", numbered(2), times=[0, (containers.MAX_HOURS * 3600 + 1) * 1000])
    assert (
        len(
            folder.column([*good, "cut.mp4", "list.mp4", "still.mp4", "song.mp3", "long.mkv"]).encoded(
                "flow", extra="dimensions = 2"
            )
        )
        == 5
    )
    assert folder.failures == {
        "5": "not a video file, or one cut short: cut.mp4",
        "6": "not a video file, or one cut short: list.mp4",
        "7": "too short to give a vector: still.mp4",
        "9": "longer than 6 hours: long.mkv",
    }
    with pytest.raises(ReelfuseError, match="the file has no video"):
        folder.column(["song.mp3"]).encoded("flow")


def test_a_video_whose_second_half_is_missing_is_not_passed_off_as_whole(folder):
    path = folder.path / "a.mp4"
    with av.open(str(path), "w", options={"movflags": "faststart"}) as file:
        stream = file.add_stream("libx264", 25, width=256, height=256)
        for frame in [
            *(av.VideoFrame.from_ndarray(np.ascontiguousarray(one)) for one in drifting(3, 1, 100)),
            None,
        ]:
            file.mux(stream.encode(frame))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(BadInput, match="cut short"):
        list(video.frames(str(path), 3))


def test_interleaving_keeps_each_items_order_passes_errors_on_and_stops_when_closed():
    found = list(interleave(lambda item: ((item, n) for n in range(50)), range(9), 3, ahead=2))
    assert all([n for one, n in found if one == item] == list(range(50)) for item in range(9))
    with pytest.raises(ZeroDivisionError):
        list(interleave(lambda item: [1 / item], range(-9, 9), 3, ahead=2))
    endless = interleave(lambda item: iter(int, 1), range(9), 3, ahead=2)
    assert next(endless) == 0
    endless.close()
