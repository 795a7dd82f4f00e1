"""Pixeltable's computed columns, which it wants in a module of their own."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import PIL.Image
import pixeltable as pxt
from pixeltable.func import Batch


@pxt.udf(batch_size=32)
def picture_vectors(pictures: Batch[PIL.Image.Image], *, name: str) -> Batch[pxt.Array[(None,), pxt.Float]]:
    import torch
    from posters import loaded

    transform, run = loaded(name, True)
    return list(run(torch.stack([transform(picture.convert("RGB")) for picture in pictures])))


@cache
def _words():
    lines = map(str.split, Path("words.txt").read_text(encoding="utf-8").splitlines())
    return {word: np.array(values, np.float32) for word, *values in lines}


@pxt.udf(batch_size=1024)
def word_means(texts: Batch[str]) -> Batch[pxt.Array[(None,), pxt.Float]]:
    known = _words()
    return [
        np.mean([known[word] for word in re.findall(r"\w+", text.lower()) if word in known], 0)
        for text in texts
    ]
