"""Garbage collection: free what nothing refers to, and merge small parts."""

import re
from collections.abc import Collection
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from store import flat, parts
from store.atomic import remove_abandoned_drafts
from store.entries import STORED_FILE, VectorSet
from store.manifest import Assets
from store.writer import Writer

PART_BYTES = 128 * 2**20


def collect(writer: Writer, names: Collection[str]) -> int:
    """Keep what these assets use, and return the bytes freed. Only the store's own files are ever deleted."""
    manifest = writer.manifest
    manifest.retain(names)
    before = sum(_stored_sizes(writer).values())
    manifest.shelved = Assets()
    manifest.started = {name: keys for name, keys in manifest.started.items() if name in names}
    begun = {key for keys in manifest.started.values() for key in keys}
    kept = begun | {key for one in manifest.experiments.values() for key in one.fits + one.searches}
    kept |= {fit.clean for key, fit in manifest.fits.items() if key in kept and fit.clean}
    manifest.fits = {key: fit for key, fit in manifest.fits.items() if key in kept}
    manifest.searches = {key: trials for key, trials in manifest.searches.items() if key in kept}
    every_index = [index for entry in manifest.embeddings.values() for index in entry.indexes]
    sets, manifest.vectors = manifest.vectors, {}
    for key, vectors in sets.items():
        indexes = [writer.root / index.file for index in every_index if index.fingerprint == key]
        if key in begun:
            manifest.vectors[key] = vectors
        elif indexes:
            used = pa.concat_tables(pq.ParquetFile(index).read(["hash"]) for index in indexes)["hash"]
            _compact(writer, vectors, used.combine_chunks())
    states = {vectors.encoder.get("state") for vectors in manifest.vectors.values()}
    manifest.states = {key: file for key, file in manifest.states.items() if file in states}
    writer.commit()

    sizes, named = _stored_sizes(writer), manifest.files()
    for file in sizes.keys() - named:
        (writer.root / file).unlink()
    flat.collect(writer.root, manifest)
    remove_abandoned_drafts(writer.root)
    if writer.remote:
        writer.remote.collect(named)
    return max(0, before - sum(size for file, size in sizes.items() if file in named))


def _stored_sizes(writer: Writer) -> dict[str, int]:
    paths = {path.relative_to(writer.root).as_posix(): path for path in writer.root.glob("*/*/*")}
    return {file: path.stat().st_size for file, path in paths.items() if re.match(STORED_FILE, file)}


def _compact(writer: Writer, vectors: VectorSet, used: pa.Array) -> None:
    """Rewrite the used rows into few parts. Rows from different processors stay apart, as recorded."""
    ordered = sorted(vectors.parts, key=lambda part: (part.device, part.precision))
    for (device, precision), alike in groupby(ordered, key=lambda part: (part.device, part.precision)):
        group = vectors.model_copy(update={"parts": list(alike)})
        hashes = parts.hashes(writer.root, group)
        kept = np.flatnonzero(pc.is_in(hashes, value_set=used).to_numpy())
        names, held = [], []
        for here, column in parts.blocks(writer.root, group, kept):
            names += hashes.take(here).to_pylist()
            held.append(column)
            if sum(one.nbytes for one in held) >= PART_BYTES or here[-1] == kept[-1]:
                writer.add_part(vectors, names, pa.concat_arrays(held), device, precision)
                names, held = [], []
