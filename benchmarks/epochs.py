"""An epoch of each end-to-end model on the films, beside a plain PyTorch loop over the same architecture."""

import itertools
import time

import numpy as np
import torch
from torch import nn

import fusion
import store
from benchmarks.harness import REELFUSE, bench, report, timed
from benchmarks.peers import training as plain
from fusion.stored import Examples
from fusion.training import MIN_STEPS_PER_EPOCH
from pipelines.encoders.words import words_of

EMBEDDINGS = """
[embeddings]
tokens = { dataset = "movies", column = "plot", encoder = "tokens" }
words = { dataset = "movies", column = "plot", encoder = "word2vec", model = "words.txt", sequence = true }
posters = { dataset = "movies", column = "poster", encoder = "pixels" }
squares = { dataset = "movies", column = "poster", encoder = "pixels", size = [227, 227], fit = "squeeze" }
"""


def ours(model, examples):
    """The second epoch's seconds. The first also builds kernels."""
    assert (examples.splits == "train").sum() >= MIN_STEPS_PER_EPOCH * model.batch_size, "Use more rows."
    ends = []
    rows = (examples.rows(split) for split in ("train", "dev"))
    model.changed(epochs=2).learn(examples.task, *rows, lambda _: ends.append(time.perf_counter()))
    return ends[1] - ends[0]


def cases(vocabulary):
    def learnt():
        return nn.Embedding(vocabulary, 128)

    yield "rnn", "words", fusion.RNN(), lambda: plain.Recurrent(nn.Identity(), 300, 128, False)
    yield "rnn", "tokens", fusion.RNN(), lambda: plain.Recurrent(learnt(), 128, 128, False)
    yield "lstm", "words", fusion.LSTM(step_noise=0.15), lambda: plain.Recurrent(nn.Identity(), 300, 75, True)
    yield "text_cnn", "tokens", fusion.TextCNN(), lambda: plain.Kim(learnt(), 128)
    yield "neutrosophic", "tokens", fusion.Neutrosophic(), lambda: plain.TextPaths(learnt(), 128, 0.25)
    yield "cnn", "posters", fusion.CNN(), lambda: plain.Pictures(plain.poster_cnn())
    yield "alexnet", "squares", fusion.AlexNet(), lambda: plain.Pictures(plain.alexnet(0.25))
    yield "googlenet", "squares", fusion.GoogLeNet(), lambda: plain.Pictures(plain.googlenet(0.25))
    paths = ((3, nn.Tanh), (1, nn.Tanh))
    yield (
        "neutrosophic",
        "squares",
        fusion.Neutrosophic(),
        lambda: plain.Pictures(*(plain.alexnet(0.25, *one) for one in paths)),
    )


def theirs(model, reader, examples, cells, read, workers):
    splits = (
        plain.Items(
            [cells[one] for one in examples.ids[examples.splits == split]], examples.rows(split).y, read
        )
        for split in ("train", "dev")
    )
    each = plain.epochs(
        reader(), lambda width: model.classifier(examples.task, width), *splits, model.batch_size, workers
    )
    return next(itertools.islice(each, 1, None))


with bench(__doc__, ["words", "tokens", "posters", "squares"]) as b:
    folder, chance = b.project("epochs"), np.random.default_rng(0)
    settings = (folder / "reelfuse.toml").read_text().partition("[embeddings")[0]
    (folder / "reelfuse.toml").write_text(settings + EMBEDDINGS)
    vectors = {
        word: chance.normal(size=300).round(3) for film in b.films for word in words_of(film["plot"].lower())
    }
    (folder / "words.txt").write_text(
        "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in vectors.items())
    )
    print(f"Storing the inputs once: {timed(REELFUSE, 'run', cwd=folder).seconds:.0f} s\n")
    films = store.open(folder)
    ids = {word: torch.tensor(n) for n, word in enumerate(films.features("tokens"))}
    reads = {
        "words": plain.words({word: torch.tensor(row, dtype=torch.float32) for word, row in vectors.items()}),
        "tokens": plain.words(dict.fromkeys(vectors, torch.tensor(1)) | ids),
        "posters": plain.pictures(160, 256),
        "squares": plain.pictures(227, 227),
    }
    report("model", "input", "plain, s", "reelfuse, s", "ratio")
    for name, source, model, reader in (case for case in cases(len(ids)) if case[1] in b.parts):
        examples = Examples.load(films, [source], ["genres"])
        cells = {
            film["imdb_id"]: film["plot" if source in ("words", "tokens") else "poster"] for film in b.films
        }
        slow = min(theirs(model, reader, examples, cells, reads[source], workers) for workers in (0, 2))
        fast = ours(model, examples)
        report(name, source, f"{slow:.2f}", f"{fast:.2f}", f"{slow / fast:.1f}×")
