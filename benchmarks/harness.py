"""What every benchmark needs: the films, a project over them, and whole commands timed from outside."""

import argparse
import csv
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from huggingface_hub.constants import HF_HOME

REELFUSE, DUCKDB = Path(sys.executable).parent / "reelfuse", Path(sys.executable).parent / "duckdb"
PEERS = Path(__file__).resolve().parent / "peers"
BERT, RESNET = "google-bert/bert-base-uncased", "timm/resnet50.a1_in1k"

MODELS = {
    "bert": ("text", "plot", BERT),
    "minilm": ("text", "plot", "sentence-transformers/all-MiniLM-L6-v2"),
    "resnet": ("image", "poster", RESNET),
    "vgg": ("image", "poster", "timm/vgg16.tv_in1k"),
    "dinov2": ("image", "poster", "facebook/dinov2-small"),
    "siglip": ("image", "poster", "google/siglip2-base-patch16-224"),
}
PROJECT = """
[datasets.movies]
path = "movies.csv"
id = "imdb_id"
labels = ["genres"]
split = "split"

[embeddings.plots]
dataset = "movies"
column = "plot"
encoder = "text"
model = "{text}"

[embeddings.posters]
dataset = "movies"
column = "poster"
encoder = "image"
model = "{image}"

[experiments.genres]
inputs = ["plots", "posters"]
target = "genres"
models = ["gmu", "concat"]
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    output: str


@dataclass(frozen=True)
class Bench:
    films: list[dict[str, str]]
    scratch: Path
    parts: list[str]
    rows: int | None
    only: list[str]

    def repeated(self, rows, posters=True) -> list[dict[str, str]]:
        """The films over and over. Equal inputs are encoded once, so each gets its round's number."""
        films = []
        for n in range(rows):
            turn, film = n // len(self.films), self.films[n % len(self.films)]
            films.append(film | {"imdb_id": n, "plot": film["plot"] + f" {turn}" * bool(turn)})
            if turn and posters:
                # Bytes after a JPEG's end change its hash and not its picture.
                (copy := self.scratch / f"{n}.jpg").write_bytes(Path(film["poster"]).read_bytes() + b"%d" % n)
                films[-1]["poster"] = str(copy)
        return films

    def project(self, name, films=None, text=BERT, image=RESNET) -> Path:
        folder, films = self.scratch / name, films or self.films
        folder.mkdir(exist_ok=True)
        (folder / "reelfuse.toml").write_text(PROJECT.format(text=text, image=image))
        with (folder / "movies.csv").open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, films[0])
            table.writeheader()
            table.writerows(films)
        return folder


@contextmanager
def bench(description, parts=()) -> Iterator[Bench]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("table", type=Path, help="a CSV with imdb_id, plot, poster, genres and split")
    parser.add_argument("--rows", type=int, help="take only the first rows, or repeat the table to this size")
    parser.add_argument("--only", nargs="+", default=[], metavar="COMMAND", help="of those that are compared")
    if parts:
        parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with arguments.table.open(encoding="utf-8", newline="") as file:
        films = list(csv.DictReader(file))[: arguments.rows]
    for film in films:
        film["poster"] = str(arguments.table.resolve().parent / film["poster"])
    with scratch() as folder:
        yield Bench(films, folder, getattr(arguments, "parts", []), arguments.rows, arguments.only)


@contextmanager
def data_bench(description) -> Iterator[tuple[Path, Path]]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of sample data")
    data = parser.parse_args().data.resolve()
    with scratch() as folder:
        yield data, folder


@contextmanager
def scratch() -> Iterator[Path]:
    """Downloaded models are shared with the user's cache. The cache of compiled graphs starts empty."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {
            "HF_HOME": HF_HOME,
            "XDG_CACHE_HOME": f"{scratch}/cache",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NNCF_CI": "1",
            "PIXELTABLE_HOME": f"{scratch}/pixeltable",
        }
        print(f"On {processor()}\n", flush=True)
        yield Path(scratch)


def peer_python() -> Path:
    """The peers' own environment, which is made at the first need."""
    folder = PEERS.parents[1] / ".venv" / "peers"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        # pip's resolver gets lost among these. They get our torch, so that it explains no difference.
        same = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "torchvision")]
        subprocess.run([folder / "bin/pip", "install", "uv"], check=True)
        install = [folder / "bin/uv", "pip", "install", "--python", folder / "bin/python"]
        subprocess.run([*install, "-r", PEERS / "requirements.txt", *same], check=True)
        (folder / "installed").touch()
    return folder / "bin/python"


def has_bfloat16() -> bool:
    return "bf16" in Path("/proc/cpuinfo").read_text()


def processor() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name, family = (re.search(rf"{field}\s*: (.*)", info) for field in ("model name", "cpu family"))
    bfloat16 = "with" if has_bfloat16() else "without"
    return (
        f"{os.cpu_count()} cores of {name and name[1]} (family {family and family[1]}), {bfloat16} bfloat16"
    )


def timed(*command, cwd) -> Run:
    """GNU time measures the memory: a child of this process would inherit this process's peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        started = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%M", "-o", peak.name, *command], cwd=cwd, capture_output=True, text=True
        )
        seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        return Run(seconds, int(peak.read()) / 1024, done.stdout + done.stderr)


def report(*cells) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
