"""Every timing of docs/benchmarks.md that needs only the sample data, one after the other."""

import argparse
import subprocess
import sys
from pathlib import Path

BEST = ["onnx", "openvino", "faithful"]
FAITHFUL = ["torch", "torch, tuned", "fastembed", "Pixeltable", *BEST]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("data", type=Path, help="the folder of sample data")
parser.add_argument("--texts", type=int, default=1500, help="how many plots the peers and reelfuse encode")
parser.add_argument("--pictures", type=int, default=300, help="and how many posters")
arguments = parser.parse_args()
films = arguments.data / "movies/movies.csv"
for name, *options in [
    ["extraction", films, "--rows", arguments.texts, "--parts", "bert", "minilm"],
    ["extraction", films, "--rows", arguments.pictures, "--parts", "resnet", "vgg", "siglip", "large"],
    ["extraction", films, "--rows", 100, "--parts", "bert", "minilm", "resnet", "--only", *FAITHFUL],
    ["extraction", films, "--rows", 25_959, "--parts", "minilm", "--only", "torch", "fastembed", *BEST],
    ["extraction", films, "--rows", 25_959, "--parts", "bert", "--only", *BEST],
    ["extraction", films, "--rows", 25_959, "--parts", "resnet", "--only", "torch, tuned", "faithful"],
    ["extraction", films, "--rows", 259_590, "--parts", "minilm", "--only", "openvino", "faithful"],
    ["overhead", films],
    ["interfaces", films],
    ["vectors"],
    ["vectors", "--rows", 100_000, "--index"],
    ["scale"],
    ["epochs", films, "--parts", "words", "tokens"],
    ["epochs", films, "--rows", 2000, "--parts", "posters", "squares"],
    ["words", arguments.data],
    ["recordings", arguments.data],
    ["reruns", films],
    ["memory", films],
]:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *map(str, options)], check=True)
