"""An experiment's headline scores, as a small table."""

from store import Store

ORDER = ["f1_macro", "f1_micro", "f1_weighted", "f1_samples", "spearman", "pearson", "mse"]


def headline(store: Store, experiment: str) -> tuple[str, list[dict[str, str | float]]]:
    """The split that is shown, test if there is one, and a row for each model.

    Rows are in the order of the dev scores: a ranking by test would be a choice made on test rows.
    """
    query = "SELECT model, inputs, split, metric, value FROM metrics WHERE experiment = ? AND label IS NULL"
    scores: dict[tuple[str, str], dict[tuple[str, str], float]] = {}
    for model, inputs, split, metric, value in store.sql(query, [experiment]).fetchall():
        scores.setdefault((model, inputs), {})[split, metric] = value
    known = {key for one in scores.values() for key in one}
    split = "test" if any(where == "test" for where, _ in known) else "dev"
    metrics = [metric for metric in ORDER if (split, metric) in known]
    ranked = sorted(
        scores.items(), key=lambda item: item[1].get(("dev", "mse"), -item[1].get(("dev", ORDER[0]), 0))
    )
    return split, [
        {
            "model": model,
            "inputs": inputs,
            **{metric: one.get((split, metric), float("nan")) for metric in metrics},
        }
        for (model, inputs), one in ranked
    ]
