"""Some of the painted pictures that an experiment's models read."""

import base64
import io

from PIL import Image

from pipelines.encoders.paint import Paint
from pipelines.report.findings import Findings
from pipelines.report.items import SHOWN, Card
from store.quoting import identifier


def painted(findings: Findings) -> dict[str, list[Card]]:
    """For each painted input, the same few scored rows."""
    store, study, found = findings.store, findings.study, {}
    for name in study.inputs:
        if isinstance(findings.project.embeddings[name].encoder, Paint):
            target, table = identifier(study.targets[0]), identifier(study.dataset)
            query = f"SELECT id, {target}::VARCHAR FROM {table} WHERE split = ? ORDER BY hash(id)"
            have = set(store.ids(name))
            rows = [row for row in store.sql(query, [findings.best["split"]]).fetchall() if row[0] in have][
                :SHOWN
            ]
            pictures = store.matrix(name, [one for one, _ in rows])
            found[name] = [
                Card(one, "", _as_url(picture), [(study.targets[0], truth or "")])
                for (one, truth), picture in zip(rows, pictures, strict=True)
            ]
    return found


def _as_url(pixels: object) -> str:
    """As PNG, since JPEG would smear the squares."""
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")  # type: ignore[arg-type]
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
