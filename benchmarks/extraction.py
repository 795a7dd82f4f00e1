"""A table to stored vectors, as whole commands, beside the peers."""

import os
import re
from pathlib import Path

import numpy as np
import tomlkit
from PIL import Image

import store
from benchmarks.harness import MODELS, PEERS, REELFUSE, bench, has_bfloat16, peer_python, report, timed
from pipelines.encoders import weights
from pipelines.runtime.engines import torch_devices
from pipelines.runtime.fidelity import cosines

# A processor that only emulates half precision is several times slower in it.
HALF = has_bfloat16() or torch_devices() != ["cpu"]
os.environ |= {"HALF": "1"} if HALF else {}
TEXT = ["torch", *["torch, tuned"] * HALF, "onnx", "openvino", "fastembed", "onnx int8", "openvino int8"]
PICTURES = ["torch", "torch, tuned", "Ray Data", "Pixeltable"]
LARGE = "large"
FIRST_USE_ROWS = 5000


def enlarged(films, folder):
    folder.mkdir()
    for film in films:
        picture, path = Image.open(film["poster"]).convert("RGB"), folder / Path(film["poster"]).name
        picture.resize((round(2000 * picture.width / picture.height), 2000)).save(path, quality=90)
        yield film | {"poster": str(path)}


def commands(b, title, films):
    """Yields each command's name, its run and its vectors."""
    encoder, column, model = MODELS["resnet" if title == LARGE else title]

    def chosen(how):
        return how in b.only or not b.only

    weights.resolve(model, None, b.scratch, {}).folder()  # No download is timed.
    folder = b.project(f"{title}-peers", films)
    for how in filter(chosen, TEXT if encoder == "text" else PICTURES):
        command = [peer_python(), PEERS / f"{column}s.py", "movies.csv", model, how]
        if how.startswith(("onnx", "openvino")):
            timed(*command, "prepare", cwd=folder)
        yield how, timed(*command, cwd=folder), np.load(folder / "out.npy")
    for precision in ["faithful", *["int8"] * (title in ("bert", "minilm", "resnet"))]:
        for state in ("first use", "graph cached") * chosen(precision):
            # Tracing takes the same time for any table, so a large one is not encoded twice.
            timing = state == "graph cached" or len(films) <= FIRST_USE_ROWS
            folder = b.project(f"{title}-{precision}-{state}", films if timing else films[:200])
            settings = tomlkit.parse((folder / "reelfuse.toml").read_text())
            settings["embeddings"][f"{column}s"].update(model=model, precision=precision)
            (folder / "reelfuse.toml").write_text(tomlkit.dumps(settings))
            run = timed(REELFUSE, "run", f"{column}s", cwd=folder)
            if timing:
                yield (
                    f"reelfuse {precision}, {state}",
                    run,
                    store.open(folder).matrix(f"{column}s", [film["imdb_id"] for film in films]),
                )


with bench(__doc__, ["bert", "minilm", "resnet", "vgg", "siglip", LARGE]) as b:
    report(
        "work", "command", "seconds", "ratio", "rows/s once loaded", "ratio", "mean / worst cosine", "peak MB"
    )
    for title in b.parts:
        films, first = b.repeated(b.rows or len(b.films), title not in ("bert", "minilm")), None
        films = list(enlarged(films, b.scratch / LARGE)) if title == LARGE else films
        for name, run, vectors in commands(b, title, films):
            rate = float(re.findall(r"\(([\d,.]+) rows/s", run.output)[-1].replace(",", ""))
            seconds, slowest, expected = first = first or (run.seconds, rate, vectors)
            similar = cosines(vectors, expected)
            times = (
                f"{run.seconds:.1f}",
                f"{seconds / run.seconds:.1f}×",
                f"{rate:,.1f}",
                f"{rate / slowest:.1f}×",
            )
            report(title, name, *times, f"{similar.mean():.4f} / {similar.min():.4f}", f"{run.peak_mb:,.0f}")
