"""TABLE MODEL OUT: plots to vectors with sentence-transformers, as it comes."""

import csv
import sys
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

table, model, out = sys.argv[1:]
with Path(table).open(encoding="utf-8", newline="") as file:
    plots = [row["plot"] for row in csv.DictReader(file)]
np.save(out, SentenceTransformer(model).encode(plots))
