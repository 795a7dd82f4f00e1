"""Synthetic inputs with a known signal."""

import numpy as np

SMALL = {"hidden": 32, "epochs": 12, "learning_rate": 0.01, "input_dropout": 0.1, "dropout": 0.1}


def planted(rows, seed, inputs=2):
    """Label i can be read from input i alone."""
    chance = np.random.default_rng(seed)
    x = {f"in{i}": chance.normal(size=(rows, 4 + i)).astype(np.float32) for i in range(inputs)}
    return x, np.stack([matrix[:, 0] > 0 for matrix in x.values()], 1).astype(int)


def study(folder, experiment, rows=400, columns=None, vectors=None, more=""):
    """A project whose embeddings `a` and `b` each hold one label of `y`, and whose `c` is noise."""
    x, y = planted(rows, 0, inputs=3)
    x = dict(zip("abc", x.values(), strict=True)) | (vectors or {})
    # Blurred, so that no input is perfect.
    blurred = y[:, :2] ^ (np.random.default_rng(1).random((rows, 2)) < 0.08)
    np.savez(folder.path / "v.npz", ids=np.arange(rows), **x)
    table = {
        "id": range(rows),
        "split": ["train" if n < rows / 2 else "dev" if n < 0.7 * rows else "test" for n in range(rows)],
        "y": [str([name for name, has in zip("AB", row, strict=True) if has]) for row in blurred],
    } | (columns or {})
    folder.rows([dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)])
    imports = [
        f'[embeddings.{name}]\ndataset = "items"\nencoder = "import"\npath = "v.npz"\nvectors = "{name}"'
        for name in x
    ]
    small = ", ".join(f"{key} = {value}" for key, value in (SMALL | {"epochs": 4}).items())
    defaults = "" if "defaults" in experiment else f"defaults = {{{small}}}"
    settings = ['labels = ["y"]', *imports, more, f'[experiments.e]\ntarget = "y"\n{defaults}\n{experiment}']
    return folder.table(None, "\n".join(settings))
