"""The manifest: the one file that says what the store holds, and what each thing was made from."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from store.atomic import replacing
from store.entries import Asset, Dataset, Datasheet, Embedding, Experiment, Fit, StoredFile, Trial, VectorSet
from store.errors import ReelfuseError, Stale, choices

FORMAT = 1
FILE = "manifest.json"


class Assets(BaseModel):
    datasets: dict[str, Dataset] = {}
    datasheets: dict[str, Datasheet] = {}
    embeddings: dict[str, Embedding] = {}
    experiments: dict[str, Experiment] = {}

    @property
    def names(self) -> list[str]:
        return [name for section in Assets.model_fields for name in getattr(self, section)]

    def asset(self, name: str) -> Asset | None:
        return next(filter(None, (getattr(self, section).get(name) for section in Assets.model_fields)), None)

    def put(self, name: str, asset: Asset | None) -> None:
        """Replace whatever has this name. None removes it."""
        for section in Assets.model_fields:
            if asset and section == f"{type(asset).__name__.lower()}s":
                getattr(self, section)[name] = asset
            else:
                getattr(self, section).pop(name, None)


class Manifest(Assets):
    reelfuse_format: int = FORMAT
    shelved: Assets = Assets()
    """Assets that have left the project file. They come back with their name, until `gc`."""
    started: dict[str, list[str]] = {}
    """For each asset that has begun and not ended, the vector sets, fits and searches that `gc` keeps."""
    superseded: list[str] = []
    """Assets whose settings or files are known to have changed, and which no run has replaced yet."""
    vectors: dict[str, VectorSet] = {}
    states: dict[str, StoredFile] = {}
    """What fitted encoders learnt, by a hash of their settings and their train rows."""
    fits: dict[str, Fit] = {}
    searches: dict[str, list[Trial]] = {}
    pins: dict[str, str] = {}
    """Each hub model's revision when it was first used."""
    errors: dict[str, str] = {}
    """Why an asset's last build failed."""

    @classmethod
    def load(cls, root: Path) -> Self:
        path = root / FILE
        if not path.exists():
            return cls()
        manifest = cls.parse(text := path.read_bytes(), str(root))
        if lost := {file for file in manifest.files() if not (root / file).exists()}:
            if path.read_bytes() != text:  # A `gc` has replaced them meanwhile.
                return cls.load(root)
            manifest._forget(lost)
        return manifest

    @classmethod
    def parse(cls, text: bytes, where: str) -> Self:
        try:
            content = json.loads(text)
            if content["reelfuse_format"] > FORMAT:
                raise ReelfuseError(
                    f"{where} was written by a newer reelfuse (store format {content['reelfuse_format']}; "
                    f"this one reads up to {FORMAT}). Upgrade reelfuse to open it."
                )
            return cls.model_validate(content)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise ReelfuseError(
                f"{where}/{FILE} is damaged, or not a reelfuse manifest. Restore it, or move it away."
            ) from error

    def _forget(self, lost: set[str]) -> None:
        """Drop what rests on files that are gone, so that the next run makes just that again."""
        for key, vectors in list(self.vectors.items()):
            if vectors.encoder.get("state") in lost or any(part.file in lost for part in vectors.parts):
                lost.add(key)
                vectors.parts = [part for part in vectors.parts if part.file not in lost]
            if not vectors.parts:
                del self.vectors[key]
        lost |= {key for key, fit in self.fits.items() if lost.intersection(fit.files)}
        self.fits = {key: fit for key, fit in self.fits.items() if key not in lost}
        self.states = {key: file for key, file in self.states.items() if file not in lost}
        for assets in (self, self.shelved):
            for name in assets.names:
                asset = assets.asset(name)
                if asset and lost.intersection(asset.files + asset.keys):
                    assets.put(name, None)
                    self.started[name] = [*asset.keys, *getattr(asset, "searches", [])]
                    self.errors[name] = (
                        "Some of its files are missing from the store. A run makes them again."
                    )

    def save(self, root: Path) -> None:
        with replacing(root / FILE) as draft:
            draft.write_bytes(self.content())

    def content(self) -> bytes:
        return self.model_dump_json(indent=1).encode()

    def retain(self, names: Collection[str]) -> bool:
        """Show these assets and shelve all others. Returns whether anything changed."""
        leaving = [(name, self, self.shelved) for name in self.names if name not in names]
        returning = [(name, self.shelved, self) for name in self.shelved.names if name in names]
        for name, here, there in leaving + returning:
            there.put(name, here.asset(name))
            here.put(name, None)
        return bool(leaving or returning)

    def embedding(self, name: str) -> Embedding:
        if name not in self.embeddings:
            raise ReelfuseError(f"The store has no embedding '{name}'. {choices(name, self.embeddings)}")
        return self.embeddings[name]

    def encoder(self, name: str) -> dict[str, Any]:
        """The identity of what made an embedding."""
        return self.vectors[self.embedding(name).fingerprint].encoder

    def version_of(self, reference: str) -> str:
        """The present version of an asset or of a `dataset.column`; empty if there is none."""
        name, _, column = reference.partition(".")
        asset = self.asset(name)
        if column and isinstance(asset, Dataset):
            return next((h for c, h in asset.columns.items() if c.lower() == column.lower()), "")
        return asset.version if asset else ""

    def outdated(self, name: str) -> bool:
        """Whether anything that this asset was made from, directly or not, is known to have changed."""
        asset = self.asset(name)
        if asset is None or name in self.superseded:
            return True
        return any(
            self.version_of(reference) != version or self.outdated(reference.partition(".")[0])
            for reference, version in asset.origin.reads.items()
        )

    def require_current(self, name: str) -> None:
        if self.outdated(name):
            raise Stale(name)

    def files(self) -> set[str]:
        assets = [shelf.asset(name) for shelf in (self, self.shelved) for name in shelf.names]
        return (
            {file for asset in assets if asset for file in asset.files}
            | set(self.states.values())
            | {part.file for vectors in self.vectors.values() for part in vectors.parts}
            | {file for fit in self.fits.values() for file in fit.files}
        )
