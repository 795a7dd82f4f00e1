"""`reelfuse export`."""

import shutil
from pathlib import Path

import click

from pipelines.cli.opening import open_store
from store import ReelfuseError, views
from store.atomic import replacing
from store.errors import choices
from store.quoting import identifier, literal


def export_asset(
    folder: Path,
    name: str,
    output: Path | None,
    layout: str | None,
    embeddings: tuple[str, ...],
    model: str | None,
    inputs: tuple[str, ...],
) -> Path:
    store = open_store(folder, name)
    manifest = store.manifest
    if name not in (
        names := [*views.queries(store.root, manifest), *manifest.datasheets, *manifest.experiments]
    ):
        raise ReelfuseError(
            f"The store has no view, datasheet or experiment '{name}'. {choices(name, names)}"
        )
    if name in manifest.experiments:
        from pipelines import prediction

        pipeline = prediction.load(folder, name, model, inputs)
        if not pipeline.save(path := output or Path(f"{name}-model")):
            click.echo(f"`{pipeline.model.name}` is not one network over vectors, so it has no ONNX file.")
        return path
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
