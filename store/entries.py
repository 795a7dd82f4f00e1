"""What the manifest records of each asset, set of vectors and trained model."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, StringConstraints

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
