"""AutoGluon's tabular predictor, one for each label: autogluon_labels.py ROWS.npz SECONDS OUT"""

import sys
import tempfile

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

rows, seconds = np.load(sys.argv[1]), float(sys.argv[2])
tables = {split: pd.DataFrame(rows[f"{split}_x"]).add_prefix("x") for split in ("train", "dev", "test")}
labels, outputs = rows["train_y"].shape[1], {"dev": [], "test": []}
for label in range(labels):
    train, dev = (
        tables[split].assign(y=rows[f"{split}_y"][:, label].astype(int)) for split in ("train", "dev")
    )
    with tempfile.TemporaryDirectory() as scratch:
        predictor = TabularPredictor("y", eval_metric="average_precision", path=scratch, verbosity=0)
        # The families that suit embeddings. Its default list starts with trees, and would get no further.
        predictor.fit(
            train,
            dev,
            time_limit=seconds / labels,
            hyperparameters={"LR": {"C": 0.001}, "NN_TORCH": {}, "GBM": {}},
            raise_on_no_models_fitted=False,
        )
        for split, found in outputs.items():
            fitted = predictor.model_names()
            found.append(
                predictor.predict_proba(tables[split])[1] if fitted else np.full(len(tables[split]), np.nan)
            )
np.savez(sys.argv[3], **{split: np.stack(found, 1) for split, found in outputs.items()})
