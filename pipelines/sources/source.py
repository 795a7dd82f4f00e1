"""The contract of a source, and the settings that every dataset has."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated

import duckdb
from pydantic import BaseModel, BeforeValidator, ConfigDict, NonNegativeFloat, field_validator

from store.writer import Writer

ROW = "__row"
"""The column in which a source numbers its rows, as its user would look for them."""

DEFAULT_RATIOS = (0.6, 0.1, 0.3)
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Source(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    id: str = "id"
    labels: Names = []
    split: str | None = None
    group: str | None = None
    ratios: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = DEFAULT_RATIOS
    seed: int = 0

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
    def upstream(self) -> list[str]:
        """The datasets that this one reads."""
        return []

    def files(self, folder: Path) -> list[Path]:
        """The files that this source reads. Relative media paths start from their folders."""
        return []

    @abstractmethod
    def read(self, folder: Path, db: duckdb.DuckDBPyConnection, writer: Writer) -> str:
        """Return an SQL table expression for `db`: the source's columns as it has them, and `ROW`."""
