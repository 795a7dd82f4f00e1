"""AutoGluon's tabular predictor, one for each label: autogluon_labels.py ROWS.npz SECONDS OUT"""

import sys
import tempfile
from contextlib import suppress

import numpy as np
import pandas as pd
from autogluon.features.generators import IdentityFeatureGenerator
from autogluon.tabular import TabularPredictor

# The families that suit embeddings. Its default list starts with trees, and would get no further.
MODELS = {
    "LR": {"C": 0.001, "ag_args": {"priority": 200}},
    "NN_TORCH": {"ag_args": {"priority": 150}},
    "GBM": {},
}

rows, seconds = np.load(sys.argv[1]), float(sys.argv[2])
tables = {split: pd.DataFrame(rows[f"{split}_x"]).add_prefix("x") for split in ("train", "dev", "test")}
labels = rows["train_y"].shape[1]
outputs = {split: np.full((len(tables[split]), labels), np.nan) for split in ("dev", "test")}
for label in range(labels):
    train, dev = (
        tables[split].assign(y=rows[f"{split}_y"][:, label].astype(int)) for split in ("train", "dev")
    )
    # It raises either of these when the time is up before it has a model.
    with tempfile.TemporaryDirectory() as scratch, suppress(AssertionError, RuntimeError):
        predictor = TabularPredictor("y", eval_metric="average_precision", path=scratch, verbosity=0)
        untouched = IdentityFeatureGenerator()  # Its own preprocessing would use up a short limit.
        predictor.fit(
            train, dev, time_limit=seconds / labels, hyperparameters=MODELS, feature_generator=untouched
        )
        for split, found in outputs.items():
            found[:, label] = predictor.predict_proba(tables[split])[1]
np.savez(sys.argv[3], **outputs)
