"""The usual loop over gensim: word_means.py TABLE VECTORS OUT."""

import csv
import re
import sys

import numpy as np
from gensim.models import KeyedVectors

table, model, out = sys.argv[1:]
if model.endswith(".kv"):
    vectors = KeyedVectors.load(model, mmap="r")
else:
    vectors = KeyedVectors.load_word2vec_format(model, binary=True)
with open(table, encoding="utf-8", newline="") as file:  # noqa: PTH123
    means = [
        vectors[[word for word in re.findall(r"\w+", row["plot"].lower()) if word in vectors]].mean(0)
        for row in csv.DictReader(file)
    ]
np.save(out, np.stack(means))
