"""The HDF5 file that MultiBench reads MM-IMDb from."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pipelines.concurrency import CORES, map_ahead
from pipelines.films.genres import GENRES
from pipelines.films.schema import require_films
from pipelines.media import BadInput
from pipelines.media.image import filling, pixels
from pipelines.media.library import content_of
from store import ReelfuseError, Store
from store.atomic import replacing
from store.quoting import identifier, literals

# MultiBench finds the splits by row numbers in its code, and its models take these widths.
SIZES = {"train": 15_552, "dev": 2_608, "test": 7_799}
WIDTHS = {"features": 300, "vgg_features": 4096}
POSTER = (160, 256)


def export(store: Store, name: str, embeddings: tuple[str, ...], path: Path) -> None:
    import h5py

    require_films(store.manifest, name, "The multibench layout")
    if path.exists():
        raise ReelfuseError(f"{path} exists. Choose another file with --output.")
    order = f"list_position({literals(SIZES)}, split)"
    films = store.sql(
        f"SELECT id, split, genres, poster FROM {identifier(name)} WHERE split NOT NULL ORDER BY {order}, id"
    ).fetchall()
    if (sizes := Counter(split for _, split, _, _ in films)) != SIZES:
        raise ReelfuseError(
            f"MultiBench cuts the file into {SIZES} films by row number, so it would silently mix up the "
            f"splits of '{name}', which has {dict(sizes)}. Export the dataset of the `mmimdb` recipe."
        )
    ids = [one for one, *_ in films]
    vectors = {
        key: store.matrix(_of_width(store, name, embeddings, width), ids) for key, width in WIDTHS.items()
    }
    for one in (one for one, *_, poster in films if not poster):
        raise ReelfuseError(f"Film {one} has no poster, and MultiBench has no way to leave one out.")
    # The published file's columns run from the commonest genre to the rarest.
    counts = Counter(genre for _, _, genres, _ in films for genre in genres)
    names = sorted(GENRES, key=lambda genre: -counts[genre])

    def poster(film: tuple[str, ...]) -> np.ndarray:
        try:
            return pixels(content_of(store.root, film[3]), filling(POSTER, crop=True), reduced=True)
        except BadInput as error:
            raise ReelfuseError(f"The poster of film {film[0]} is {error}.") from None

    with replacing(path) as draft, h5py.File(draft, "w") as file:
        file.update(vectors)
        file["imdb_ids"] = np.array(ids, "S")
        file["genres"] = np.array([[genre in film[2] for genre in names] for film in films], np.int32)
        file["genres"].attrs["target_names"] = json.dumps(names)
        images = file.create_dataset("images", (len(films), 3, *POSTER[::-1]), np.uint8)
        pictures = tqdm(map_ahead(poster, films, CORES), "posters", len(films), leave=False, disable=None)
        for row, picture in enumerate(pictures):
            images[row] = picture.transpose(2, 0, 1)


def _of_width(store: Store, dataset: str, named: tuple[str, ...], width: int) -> str:
    manifest = store.manifest
    entries = {name: manifest.embedding(name) for name in named or manifest.embeddings}
    forms = {
        name: manifest.vectors[one.fingerprint].form
        for name, one in entries.items()
        if one.dataset == dataset
    }
    fitting = [name for name, form in forms.items() if (form.kind, form.width) == ("dense", width)]
    if len(fitting) != 1:
        raise ReelfuseError(
            f"MultiBench takes one embedding of '{dataset}' with {width:,} values, not {len(fitting)}. "
            "It needs word2vec's 300 and VGG-16's 4,096. Choose among several with --embedding."
        )
    manifest.require_current(fitting[0])
    return fitting[0]
