"""A film dataset, written in the layouts that others' code reads."""

import json
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from more_itertools import chunked
from tqdm import tqdm

from pipelines.films.genres import GENRES
from pipelines.films.schema import COLUMNS, imdb_id, require_films
from pipelines.media.library import content_of
from store import ReelfuseError, Store
from store.atomic import replacing_folder
from store.quoting import identifier, literal

SPLITS = {"train": "train", "dev": "validation", "test": "test"}
"""Ours, and Hugging Face's."""
BATCH = 100
SHARD_BYTES = 500 * 10**6


def export(store: Store, name: str, layout: str, folder: Path) -> None:
    """The folder appears whole or not at all."""
    require_films(store.manifest, name, f"The {layout} layout")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ReelfuseError(f"{folder} exists and is not an empty folder. Choose another with --output.")
    with replacing_folder(folder.resolve()) as draft:
        LAYOUTS[layout](store, name, draft)


def _films(store: Store, name: str, split: str) -> Iterator[dict[str, Any]]:
    """Each film, with its poster's bytes in place of the path."""
    columns = ", ".join(map(identifier, COLUMNS))
    rows = store.sql(f"SELECT {columns} FROM {identifier(name)} WHERE split = {literal(split)}")
    films = (film for batch in rows.to_arrow_reader(BATCH) for film in batch.to_pylist())
    for film in tqdm(films, split, unit=" films", leave=False, disable=None):
        if imdb_id(film["id"]) != film["id"]:
            raise ReelfuseError(f"'{film['id']}' is not an IMDb id, and so cannot name a film's files.")
        yield film | {"poster": film["poster"] and content_of(store.root, film["poster"])}


def _write_poster(folder: Path, film: dict[str, Any]) -> str | None:
    (folder / "dataset").mkdir(exist_ok=True)
    if not film["poster"]:
        return None
    file = f"dataset/{film['id']}.jpeg"
    (folder / file).write_bytes(film["poster"])
    return file


def _original(store: Store, name: str, folder: Path) -> None:
    splits: dict[str, list[str]] = {split: [] for split in SPLITS}
    for split, ids in splits.items():
        for film in _films(store, name, split):
            ids.append(film["id"])
            _write_poster(folder, film)
            # As ASCII, since its readers open it without naming an encoding.
            (folder / "dataset" / f"{film['id']}.json").write_text(json.dumps(json.loads(film["metadata"])))
    (folder / "split.json").write_text(json.dumps(splits, indent=4))


def _mmbt(store: Store, name: str, folder: Path) -> None:
    for split in SPLITS:
        with (folder / f"{split}.jsonl").open("w") as file:
            for film in _films(store, name, split):
                line = {"id": film["id"], "text": film["plot"] or "", "label": film["genres"]}
                print(json.dumps(line | {"img": _write_poster(folder, film)}), file=file)


def _hugging_face(store: Store, name: str, folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = (
        store.sql(f"SELECT {', '.join(map(identifier, COLUMNS))} FROM {identifier(name)} LIMIT 0")
        .to_arrow_table()
        .schema
    )
    picture = pa.field("poster", pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    schema = schema.set(schema.get_field_index("poster"), picture)
    schema = schema.set(schema.get_field_index("genres"), pa.field("genres", pa.list_(pa.int64())))
    features = {
        "poster": {"_type": "Image"},
        "genres": {"_type": "List", "feature": {"_type": "ClassLabel", "names": GENRES}},
    }
    schema = schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})

    def converted(film: dict[str, Any]) -> dict[str, Any]:
        poster = film["poster"] and {"bytes": film["poster"], "path": f"{film['id']}.jpeg"}
        return film | {"poster": poster, "genres": [GENRES.index(genre) for genre in film["genres"]]}

    (folder / "data").mkdir()
    for split, theirs in SPLITS.items():
        batches = chunked(map(converted, _films(store, name, split)), BATCH)
        for shard, first in enumerate(batches):
            path = folder / "data" / f"{theirs}-{shard:05}.parquet"
            with pq.ParquetWriter(path, schema) as file:
                for batch in chain([first], batches):
                    file.write_table(pa.Table.from_pylist(batch, schema))
                    if path.stat().st_size > SHARD_BYTES:
                        break


LAYOUTS: dict[str, Callable[[Store, str, Path], None]] = {
    "mmimdb": _original,
    "mmbt": _mmbt,
    "huggingface": _hugging_face,
}
