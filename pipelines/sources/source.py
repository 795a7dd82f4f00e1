"""The contract of a source, and the settings that every dataset has."""

from abc import abstractmethod
from datetime import date
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    NonNegativeFloat,
    PositiveInt,
    field_validator,
)

from pipelines.media.hashes import hash_path
from pipelines.sources.reading import Reading
from store import ReelfuseError

DEFAULT_RATIOS = (0.6, 0.1, 0.3)
OR_ONE = BeforeValidator(
    lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str]
)
Names = Annotated[list[str], OR_ONE]
Splitting = Literal["given or drawn", "completed", "none"]
"""Where the split comes from. "completed" draws one only for the rows whose given split is null."""


def _not_in_the_future(day: date) -> date:
    if day > date.today():
        raise ValueError("it is in the future, so nothing that is fetched today would be new enough")
    return day


Since = Annotated[date, AfterValidator(_not_in_the_future)] | None
"""What was fetched before this day is fetched again."""


def _asset_name(key: object) -> object:
    if isinstance(key, list):
        key = "/".join(map(str, key))
    if isinstance(key, str) and not all(key.split("/")):
        raise ValueError('it must be the key of a Dagster asset, such as "warehouse/movies"')
    return key


AssetName = Annotated[str, BeforeValidator(_asset_name, json_schema_input_type=str | list[str])]


class Source(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    terms: ClassVar[str] = ""
    """On what terms the data may be used, for a datasheet."""

    keeps_media: ClassVar[bool] = False
    """Whether it brings posters into the store."""

    id: str = "id"
    labels: Names = []
    lists: Names = []
    """Columns that are split like `labels`, and play no part in drawing the split."""
    one_hot: dict[str, list[str]] = {}
    """Lists of labels to make, each from the yes-or-no columns that are named after its labels."""
    split: str | None = None
    group: str | None = None
    ratios: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = DEFAULT_RATIOS
    seed: int = 0
    limit: PositiveInt | None = None
    asset: AssetName | None = None
    """The asset, in the user's own Dagster deployment, that makes what this source reads."""

    @field_validator("ratios")
    @classmethod
    def _shares(cls, ratios: tuple[float, ...]) -> tuple[float, ...]:
        if not ratios[0]:
            raise ValueError("the first ratio, for train, must be above 0")
        return tuple(round(ratio / sum(ratios), 6) for ratio in ratios)

    @property
    @abstractmethod
    def description(self) -> str:
        """Where the rows come from, to complete "the rows of …"."""

    @property
    def label_columns(self) -> list[str]:
        return list({name.strip().lower(): name for name in [*self.labels, *self.one_hot]}.values())

    @property
    def id_column(self) -> str:
        return self.id

    @property
    def text_columns(self) -> list[str]:
        """The columns that stay text in a CSV, even if they look like numbers."""
        return [self.id, *self.labels, *self.lists, *filter(None, [self.group, self.split])]

    @property
    def upstream(self) -> list[str]:
        """The datasets that this one reads."""
        return []

    @property
    def splitting(self) -> Splitting:
        return "given or drawn"

    def files(self, folder: Path) -> list[Path]:
        """The user's files and folders that this source reads."""
        return []

    def watched(self, folder: Path) -> dict[str, Path]:
        """Those files, each under a name fit for "… changed"."""
        return {path.name: path for path in self.files(folder)}

    def version(self, folder: Path, path: Path) -> str | None:
        """A hash of what its rows take from one of them, or None if that is gone."""
        return hash_path(path)

    def existing_files(self, folder: Path) -> list[Path]:
        for path in (files := self.files(folder)):
            if not path.exists():
                raise ReelfuseError(f"There is no file {path}. A `path` starts from the project's folder.")
        return files

    def environment(self) -> dict[str, str]:
        """Anything else outside the store that its rows depend on. It is stored, so it holds no secret."""
        return {}

    def media_folders(self, folder: Path) -> list[Path]:
        """Where its relative media paths start. By default, it keeps its media in the project's store."""
        return [folder]

    @abstractmethod
    def read(self, reading: Reading) -> str:
        """Return an SQL table expression: the source's columns as it has them, and `ROW`."""
