"""`reelfuse export`."""

import shutil
from pathlib import Path

from pipelines.cli.queries import open_store
from store import ReelfuseError, views
from store.atomic import replacing
from store.errors import choices
from store.quoting import identifier, literal


def export_asset(
    folder: Path, name: str, output: Path | None, layout: str | None, embeddings: tuple[str, ...]
) -> Path:
    store = open_store(folder)
    manifest = store.manifest
    if name not in (names := [*views.queries(store.root, manifest), *manifest.datasheets]):
        raise ReelfuseError(f"The store has no view or datasheet '{name}'. {choices(name, names)}")
    if layout == "multibench":
        from pipelines.films import multibench

        multibench.export(store, name, embeddings, path := output or Path(f"{name}-multibench.hdf5"))
        return path
    if layout:
        from pipelines.films import layouts

        layouts.export(store, name, layout, path := output or Path(f"{name}-{layout}"))
        return path

    sheet = manifest.datasheets.get(name)
    path = output or Path(f"{name}.md" if sheet else f"{name}.parquet")
    # The table that a dataset was read from may well have this very name.
    if output is None and path.exists():
        raise ReelfuseError(f"{path} exists. To replace it, name it: --output {path}")
    with replacing(path) as draft:
        if sheet:
            shutil.copyfile(store.root / sheet.file, draft)
        else:
            store.sql(f"COPY {identifier(name)} TO {literal(draft)} (FORMAT parquet, ROW_GROUP_SIZE 8192)")
    return path
