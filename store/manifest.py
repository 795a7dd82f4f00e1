"""The manifest: the one file that says what the store holds, and what each thing was made from."""

import json
import math
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, StringConstraints

from store.atomic import replacing
from store.errors import ReelfuseError, Stale, choices

FORMAT = 1
FILE = "manifest.json"

# Relative to the store and named after its content, so a manifest cannot point outside its folder.
_FOLDERS = "datasets|datasheets|embeddings|experiments|indexes|vectors|states|fits"
STORED_FILE = rf"^({_FOLDERS})/\w+/[0-9a-f]{{32}}\.(parquet|json|md|safetensors|usearch)$"
StoredFile = Annotated[str, StringConstraints(pattern=STORED_FILE)]


class Origin(BaseModel):
    """What an asset was made from. It is stale once any of the three hashes otherwise."""

    recipe: str
    """Its settings, and the revision of the code that made it."""
    reads: dict[str, str]
    """What it read from the store: an asset's name, or `dataset.column`."""
    files: dict[str, str]
    """What it read from outside the store."""


class Asset(BaseModel):
    origin: Origin
    version: str
    """Changes only if the content does."""
    waiting: str = ""
    """What is still to be fetched. While there is any, each run tries again."""

    @property
    def files(self) -> list[str]:
        return []

    @property
    def keys(self) -> list[str]:
        """The vector sets and the fits that it rests on."""
        return []


class _InOneFile(Asset):
    file: StoredFile

    @property
    def files(self) -> list[str]:
        return [self.file]


class Dataset(_InOneFile):
    rows: int
    columns: dict[str, str]
    """A hash of each column's (id, value) pairs."""
    dropped: str = ""
    """How many of its source's rows were left out, and why."""


class Datasheet(_InOneFile):
    pass


class Index(BaseModel):
    """Which vector each row has."""

    fingerprint: Annotated[str, StringConstraints(pattern="^[0-9a-f]{32}$")]
    file: StoredFile
    """(id, hash, reason) for each row that has an input. A row with a reason failed."""


class Approximate(BaseModel):
    """An approximate index."""

    file: StoredFile
    effort: int
    """How many candidates a search keeps."""
    recall: float


class Embedding(Asset, Index):
    dataset: str
    rows: int
    failed: int
    withheld: int = 0
    """Train rows that have no vector because the network that makes the vectors has learnt their labels."""
    raw: Index | None = None
    """Of an encoder in two stages, the first one's output, from which the second is fitted again."""
    approximate: Approximate | None = None

    @property
    def indexes(self) -> list[Index]:
        return [self, self.raw] if self.raw else [self]

    @property
    def files(self) -> list[str]:
        return [one.file for one in (*self.indexes, self.approximate) if one]

    @property
    def keys(self) -> list[str]:
        return [index.fingerprint for index in self.indexes]


class Experiment(_InOneFile):
    """Its file is the comparison of its models."""

    fits: list[str]
    searches: list[str] = []

    @property
    def keys(self) -> list[str]:
        return self.fits


class Trial(BaseModel):
    options: dict[str, int | float]
    history: list[float] = []
    score: float | None = None
    """None if it was stopped early."""


class Form(BaseModel):
    kind: Literal["dense", "sequence", "sparse", "tokens", "pixels"]
    shape: list[int]
    """Of a row, or of one step of it."""

    @property
    def width(self) -> int:
        return math.prod(self.shape)


class Part(BaseModel):
    file: StoredFile
    rows: int
    device: str
    precision: str


class VectorSet(BaseModel):
    """Every vector that one encoder has made. No hash is in two parts."""

    encoder: dict[str, Any]
    form: Form
    parts: list[Part] = []


class Fit(BaseModel):
    """One trained model and its scores."""

    model: str
    inputs: list[str]
    seed: int
    fold: int | None
    seconds: float
    config: StoredFile
    weights: StoredFile
    metrics: StoredFile
    predictions: StoredFile
    shares: StoredFile | None = None
    clean: str | None = None
    """The fit that this one is, but for its scores with noise."""

    @property
    def files(self) -> list[str]:
        return [self.config, self.weights, self.metrics, self.predictions, *filter(None, [self.shares])]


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
