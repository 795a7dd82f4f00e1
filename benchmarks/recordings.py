"""Sound and optical flow beside the usual scripts, and a one-hour video's memory."""

import sys
from pathlib import Path

import av
import numpy as np

import store
from benchmarks.harness import PEERS, REELFUSE, RESNET, data_bench, report, timed
from pipelines.runtime.fidelity import cosines
from tests.recordings import random_vggish

CLIPS = ["big_buck_bunny_0_30.webm", "bigbuckbunny.mp4", "nasa_13013.mp4", "bikes.mp4"]
SETTINGS = {
    "sound": 'encoder = "vggish"\nweights = "../vggish.pth"',
    "flow": 'encoder = "flow"',
    "frames": f'encoder = "image"\nmodel = "{RESNET}"',
}


def looped(source: Path, target: Path, seconds: float) -> Path:
    """The clip's first picture and sound streams, repeated without encoding them again."""
    with av.open(source) as clip, av.open(target, "w") as out:
        streams = [*clip.streams.video[:1], *clip.streams.audio[:1]]
        copies = {stream.index: out.add_stream_from_template(stream) for stream in streams}
        spans = {}
        for turn in range(round(seconds * av.time_base / clip.duration)):
            with av.open(source) as again:
                for packet in again.demux([again.streams[index] for index in copies]):
                    if packet.size:
                        index = packet.stream.index
                        if not turn:
                            spans[index] = max(spans.get(index, 0), packet.pts + packet.duration)
                        shift = turn * spans[index]
                        packet.pts, packet.dts, packet.stream = (
                            packet.pts + shift,
                            packet.dts + shift,
                            copies[index],
                        )
                        out.mux(packet)
    return target


def ours(scratch: Path, name: str, work: str, paths: list[Path]):
    (folder := scratch / name).mkdir()
    (folder / "t.csv").write_text(
        "id,split,file\n" + "".join(f"{n},train,{p}\n" for n, p in enumerate(paths))
    )
    table = f'[datasets.t]\npath = "t.csv"\n[embeddings.v]\ndataset = "t"\ncolumn = "file"\n{SETTINGS[work]}'
    (folder / "reelfuse.toml").write_text(table)
    return timed(REELFUSE, "run", cwd=folder), store.open(folder)


def row(work, command, run, ratio="", agreement=""):
    report(work, command, f"{run.seconds:.1f}", ratio and f"{ratio:.2f}×", agreement, f"{run.peak_mb:,.0f}")


with data_bench(__doc__) as (data, scratch):
    random_vggish(scratch / "vggish.pth")

    def copies(clips, count, seconds):
        """Each copy differs in its container's random ids, so that none is skipped as a repeat."""
        sources = [data / "media/video" / clip for clip in clips for _ in range(count)]
        return [looped(source, scratch / f"{seconds}-{n}.mkv", seconds) for n, source in enumerate(sources)]

    report("work", "command", "seconds", "ratio", "agreement", "peak MB")
    paths = copies(CLIPS[:3], 20, 120)
    theirs = timed(sys.executable, PEERS / "sounds.py", "vggish.pth", "sound.npy", *paths, cwd=scratch)
    row("sound", "torchvggish", theirs)
    for state in ("first use", "graph cached"):
        run, made = ours(scratch, state, "sound", paths)
        similar = cosines(made.matrix("v"), np.load(scratch / "sound.npy"))
        row(
            "sound",
            f"reelfuse, {state}",
            run,
            theirs.seconds / run.seconds,
            f"worst cosine {similar.min():.5f}",
        )

    paths = copies(CLIPS, 8, 60)
    theirs = timed(sys.executable, PEERS / "flows.py", "flow.npz", *paths, cwd=scratch)
    row("flow", "OpenCV", theirs)
    run, made = ours(scratch, "flow", "flow", paths)
    fields = np.concatenate(made.matrix(made.manifest.embeddings["v"].raw))
    expected = np.load(scratch / "flow.npz")["fields"]
    apart = 256 * np.median(np.abs(fields - expected))
    row(
        "flow",
        "reelfuse",
        run,
        theirs.seconds / run.seconds,
        f"fields {apart:.3f} pixels apart, at the median",
    )

    for minutes in (5, 60):
        paths = copies(CLIPS[1:2], 1, 60 * minutes)
        for work in SETTINGS:
            if minutes == 5:
                ours(scratch, f"{work}-warm", work, [data / "media/video" / CLIPS[1]])
            row(
                work,
                f"one 720p video of {minutes} minutes",
                ours(scratch, f"{work}-{minutes}", work, paths)[0],
            )
