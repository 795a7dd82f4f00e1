"""Classes by name: ours, and those that other packages add through entry points."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

from store import ReelfuseError

T = TypeVar("T")


class Registry(Mapping[str, type[T]]):
    """Other packages are looked for only when a name is not ours, and imported only when theirs is used."""

    def __init__(self, group: str, contract: Any, ours: dict[str, type[T]]) -> None:
        self._group, self._contract, self._known = f"reelfuse.{group}", contract, ours

    def __getitem__(self, name: str) -> type[T]:
        if name not in self._known:
            point = self._theirs[name]
            try:
                loaded = point.load()
            except Exception as error:  # Importing someone's module can raise anything.
                raise ReelfuseError(
                    f"The plug-in '{name}' ({point.value}) cannot be loaded: {error}"
                ) from error
            if (
                not (isinstance(loaded, type) and issubclass(loaded, self._contract))
                or getattr(loaded, "name", name) != name
            ):
                raise ReelfuseError(
                    f"{point.value} must be a subclass of {self._contract.__name__} named '{name}'."
                )
            self._known[name] = loaded
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter({**self._known, **self._theirs})

    def __len__(self) -> int:
        return len(list(iter(self)))

    @cached_property
    def _theirs(self) -> dict[str, Any]:
        from importlib.metadata import entry_points

        return {point.name: point for point in entry_points(group=self._group)}
