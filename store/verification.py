"""Finding damage. Every file of a store is named after its content, so its name is its checksum."""

import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from store import flat
from store.atomic import move_into_place
from store.hashing import hash_file

SET_ASIDE = "damaged"
MISSING = "missing"


def faults(root: Path, files: Collection[str]) -> dict[str, str]:
    """What is wrong with each of these files, if anything."""

    def fault(file: str) -> tuple[str, str]:
        try:
            return file, "cut short or altered" * (hash_file(root / file) != Path(file).stem)
        except FileNotFoundError:
            return file, MISSING

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(fault, sorted(files))
        bar = tqdm(found, "verifying", len(files), False, unit=" files", disable=None)
        return {file: why for file, why in bar if why}


def set_aside(root: Path, found: dict[str, str]) -> None:
    """A file that is gone is made again by the next run. The flat cache has no checksum, so it goes too."""
    for file in (file for file, why in found.items() if why != MISSING):
        move_into_place(root / file, root / SET_ASIDE / file)
    shutil.rmtree(root / flat.FOLDER, ignore_errors=True)
