"""Finding damage. Every file in a manifest is named after its content, so its name is its checksum."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from store import flat
from store.hashing import hash_file
from store.manifest import Manifest

SET_ASIDE = "damaged"
MISSING = "missing"


def faults(root: Path, files: Collection[str]) -> dict[str, str]:
    """What is wrong with each of these files, if anything."""

    def fault(file: str) -> tuple[str, str]:
        try:
            return file, "cut short or altered" * (hash_file(root / file) != Path(file).stem)
        except FileNotFoundError:
            return file, MISSING
        except PermissionError:
            raise
        except OSError as error:
            return file, f"unreadable ({error.strerror})"

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(fault, sorted(files))
        bar = tqdm(found, "verifying", len(files), False, unit=" files", disable=None)
        return {file: why for file, why in bar if why}


def set_aside(root: Path, found: dict[str, str]) -> None:
    """A file that is gone is made again by the next run. The flat cache has no checksum, so it goes too."""
    for file in (file for file, why in found.items() if why != MISSING):
        (root / SET_ASIDE / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).replace(root / SET_ASIDE / file)
    flat.collect(root, Manifest())
