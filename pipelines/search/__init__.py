"""The rows that are nearest to a row, a text or a picture."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from pipelines import project
from pipelines.search import queries
from pipelines.search.spaces import Spaces
from store import ReelfuseError


def similar(
    folder: str | Path,
    item: str,
    by: Sequence[str] = (),
    k: int = 10,
    where: str | None = None,
    exact: bool = False,
) -> pa.Table:
    """`by` names embeddings, or experiments for their fused vectors. Left out, it is all that have `item`."""
    spaces = Spaces(project.load(Path(folder)))
    vectors = {name: spaces.vector(name, item) for name in spaces.checked(by or spaces.having(item))}
    return spaces.nearest(vectors, k, where, exact, item)


def search(
    folder: str | Path,
    text: str | None = None,
    image: str | Path | None = None,
    by: Sequence[str] = (),
    k: int = 10,
    where: str | None = None,
    exact: bool = False,
) -> pa.Table:
    """Left out, `by` is the first embedding of texts and the first of pictures that can take the query."""
    query = {"text": (text or "").strip(), "files": str(image or "")}
    if not any(query.values()):
        raise ReelfuseError("Give a text to search for, or a picture.")
    spaces = Spaces(project.load(Path(folder)))
    names = spaces.checked(by or queries.able(spaces, query))
    return spaces.nearest(
        {name: queries.encoded(spaces, name, query) for name in names}, k, where, exact, None
    )
