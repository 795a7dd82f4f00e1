"""What the UI shows about a materialization."""

from typing import Any

import dagster as dg

from fusion.study import results
from pipelines.markdown import markdown_table, plain
from pipelines.steps.step import Outcome, Step
from store import Store
from store.entries import Dataset, Datasheet, Embedding
from store.quoting import identifier, literal, parquet
from store.reader import records

PREVIEW_ROWS = 5
PREVIEWS = {
    "dense": "[round(x, 3) FOR x IN vector[:6]]",
    "sequence": "len(vector) || ' steps'",
    "sparse": "cardinality(vector) || ' values'",
    "tokens": "vector[:12]",
    "pixels": "octet_length(vector) || ' bytes'",
}


def metadata_of(step: Step, outcome: Outcome, store: Store) -> dict[str, Any]:
    metadata: dict[str, Any] = dict(outcome.figures)
    match outcome.asset:
        case Dataset() as dataset:
            view = store.sql(f"FROM {identifier(step.name)}")
            columns = [
                dg.TableColumn(name, str(kind)) for name, kind in zip(view.columns, view.types, strict=True)
            ]
            return metadata | {
                "dagster/row_count": dataset.rows,
                "dagster/column_schema": dg.TableSchema(columns),
                "splits": _table(
                    store,
                    f"SELECT split, count(*) AS rows FROM {identifier(step.name)} GROUP BY 1 ORDER BY 2 DESC",
                ),
                "preview": _table(store, f"SELECT COLUMNS(*)::VARCHAR FROM {identifier(step.name)}"),
            }
        case Datasheet() as sheet:
            return {"datasheet": dg.MetadataValue.md((store.root / sheet.file).read_text(encoding="utf-8"))}
        case Embedding() as embedding:
            vectors = store.manifest.vectors[embedding.fingerprint]
            # From one part, since the view would join them all to show five rows.
            few = f"(FROM {parquet(store.root / vectors.parts[-1].file)} LIMIT 20)"
            index = f"(FROM {parquet(store.root / embedding.file)} WHERE reason IS NULL)"
            first_values = f"({PREVIEWS[vectors.form.kind]})::VARCHAR AS vector"
            metadata |= {
                "dagster/row_count": embedding.rows,
                "form": vectors.form.kind,
                "dimensions": vectors.form.width,
                "encoder": dg.MetadataValue.json(vectors.encoder),
                "preview": _table(store, f"SELECT id, {first_values} FROM {few} JOIN {index} USING (hash)"),
            }
            if embedding.failed:
                metadata["failures"] = _table(
                    store, f"SELECT id, reason FROM failures WHERE asset = {literal(step.name)}"
                )
            return metadata
        case _:
            rows = results.comparisons(store, step.name)
            advice, best = plain(" ".join(results.recommendation(rows))), rows[0]
            ranking = f"{plain(results.caption(rows))}\n\n{markdown_table(results.ranking(rows))}"
            return metadata | {
                f"{best['split']}_{best['metric']}": best["mean"],
                "recommendation": dg.MetadataValue.md(advice),
                "ranking": dg.MetadataValue.md(ranking),
            }


def _table(store: Store, query: str) -> dg.MarkdownMetadataValue:
    rows = records(store.sql(f"{query} LIMIT {PREVIEW_ROWS}"))
    return dg.MetadataValue.md(markdown_table(rows))
