"""What the names of folders say about the files in them: a split, and a class."""

import re
from collections import defaultdict
from collections.abc import Iterable

from pipelines.sources.columns import SPLIT_OF


def columns_by_folder(folders: Iterable[str]) -> dict[str, dict[str, str | None]]:
    """Each folder's `split` and `label`. A column that no level of the tree gives is left out."""
    paths = {folder: folder.split("/") if folder else [] for folder in folders}
    levels: dict[int, set[str]] = defaultdict(set)
    for parts in paths.values():
        for depth, name in enumerate(parts):
            levels[depth].add(name)
    # A level with one name, such as images/ or a lone train/, tells no file from another.
    telling = [depth for depth, names in sorted(levels.items()) if len(names) > 1]
    splits = [depth for depth in telling if _are_splits(levels[depth])]
    classes = [depth for depth in telling if depth not in splits]

    def columns(parts: list[str]) -> dict[str, str | None]:
        names = dict(enumerate(parts))
        split = {"split": _split_named(names.get(splits[0], ""))} if splits else {}
        return split | ({"label": names.get(classes[0])} if classes else {})

    return {folder: columns(parts) for folder, parts in paths.items()}


def _are_splits(names: set[str]) -> bool:
    """Beside bus/ and car/, train/ is a class."""
    splits = list(filter(None, map(_split_named, names)))
    return len(set(splits)) > 1 and 2 * len(splits) >= len(names)


def _split_named(name: str) -> str | None:
    """As in Train, val2017 or seg_test."""
    return next(filter(None, map(SPLIT_OF.get, re.findall("[a-z]+", name.lower()))), None)
