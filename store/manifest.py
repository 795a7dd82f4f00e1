"""The manifest: the one file that says what the store holds, and what each thing was made from."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, StringConstraints, ValidationError

from store.atomic import replacing
from store.errors import ReelfuseError, choices

FORMAT = 1
FILE = "manifest.json"

# Relative to the store and named after its content, so a manifest cannot point outside its folder.
STORED_FILE = r"^(datasets|embeddings|vectors|fits)/\w+/[0-9a-f]{32}\.(parquet|json|safetensors)$"
StoredFile = Annotated[str, StringConstraints(pattern=STORED_FILE)]


class Origin(BaseModel):
    """What an asset was made from. It is fresh while all three still hash the same."""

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


class Dataset(Asset):
    file: StoredFile
    rows: int
    columns: dict[str, str]
    """A hash of each column's (id, value) pairs."""


class Embedding(Asset):
    dataset: str
    fingerprint: str
    file: StoredFile
    """(id, hash, reason) for each row that has an input. A row with a reason failed."""
    rows: int
    failed: int
    retry: int = 0
    """Failed rows that the next run tries again."""


class Experiment(Asset):
    fits: list[str]


class Part(BaseModel):
    file: StoredFile
    rows: int
    device: str
    precision: str


class VectorSet(BaseModel):
    """Every vector that one encoder has made. No hash is in two parts."""

    encoder: dict[str, Any]
    width: int
    parts: list[Part] = []


class Fit(BaseModel):
    """One trained model and its scores."""

    model: str
    inputs: list[str]
    seed: int
    config: StoredFile
    weights: StoredFile
    metrics: StoredFile
    predictions: StoredFile


class Manifest(BaseModel):
    reelfuse_format: int = FORMAT
    datasets: dict[str, Dataset] = {}
    embeddings: dict[str, Embedding] = {}
    experiments: dict[str, Experiment] = {}
    vectors: dict[str, VectorSet] = {}
    fits: dict[str, Fit] = {}
    pins: dict[str, str] = {}
    """Each hub model's revision when it was first used."""
    errors: dict[str, str] = {}
    """Why an asset's last build failed."""

    @classmethod
    def load(cls, root: Path) -> Self:
        path = root / FILE
        if not path.exists():
            return cls()
        try:
            content = json.loads(path.read_bytes())
            if content["reelfuse_format"] > FORMAT:
                raise ReelfuseError(
                    f"{root} was written by a newer reelfuse (store format {content['reelfuse_format']}; "
                    f"this one reads up to {FORMAT}). Upgrade reelfuse to open it."
                )
            return cls.model_validate(content)
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise ReelfuseError(
                f"{path} is damaged, or not a reelfuse manifest. Restore it, or move it away to start anew."
            ) from error

    def save(self, root: Path) -> None:
        with replacing(root / FILE) as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")

    def asset(self, name: str) -> Asset | None:
        return self.datasets.get(name) or self.embeddings.get(name) or self.experiments.get(name)

    def embedding(self, name: str) -> Embedding:
        if name not in self.embeddings:
            raise ReelfuseError(f"The store has no embedding '{name}'. {choices(name, self.embeddings)}")
        return self.embeddings[name]

    def version_of(self, reference: str) -> str:
        """The present version of an asset or of a `dataset.column`; empty if there is none."""
        name, _, column = reference.partition(".")
        asset = self.asset(name)
        if column and isinstance(asset, Dataset):
            return next((h for c, h in asset.columns.items() if c.lower() == column.lower()), "")
        return asset.version if asset else ""

    def outdated(self, name: str) -> bool:
        """Whether anything in the store that this asset was made from, directly or not, has changed."""
        asset = self.asset(name)
        return asset is None or any(
            self.version_of(reference) != version or self.outdated(reference.partition(".")[0])
            for reference, version in asset.origin.reads.items()
        )

    def files(self) -> set[str]:
        return (
            {dataset.file for dataset in self.datasets.values()}
            | {embedding.file for embedding in self.embeddings.values()}
            | {part.file for vectors in self.vectors.values() for part in vectors.parts}
            | {file for f in self.fits.values() for file in (f.config, f.weights, f.metrics, f.predictions)}
        )
