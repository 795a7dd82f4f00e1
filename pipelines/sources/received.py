"""Source `asset`: the table that another team's Dagster asset returns, by way of its IO manager.

Only that deployment can load the value. So it is kept as a file, which the commands read as any table.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines.sources.reading import Reading, numbered
from pipelines.sources.source import AssetName, Source
from store import ReelfuseError
from store.atomic import replacing
from store.hashing import hash_values
from store.quoting import parquet
from store.reader import FOLDER

if TYPE_CHECKING:
    import pyarrow as pa


class AssetSource(Source):
    asset: AssetName

    @property
    def description(self) -> str:
        return f"the asset {self.asset}"

    def files(self, folder: Path) -> list[Path]:
        return [folder / FOLDER / "received" / f"{hash_values(self.asset)}.parquet"]

    def watched(self, folder: Path) -> dict[str, Path]:
        return {f"the copy of {self.asset}": self.files(folder)[0]}

    def receive(self, folder: Path, value: Any) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            table = _as_table(value)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise ReelfuseError(
                f"The {type(value).__name__} from {self.asset} cannot be read as a table ({error}). Return a "
                "DataFrame, an Arrow table or a list of dicts. If the asset writes a file instead, keep "
                '`asset`, and name the file with source = "table" and `path`.'
            ) from error
        with replacing(*self.files(folder)) as draft:
            pq.write_table(table, draft, compression="zstd")

    def read(self, reading: Reading) -> str:
        [path] = self.files(reading.folder)
        if not path.exists():
            raise ReelfuseError(
                f"No rows have come from it yet. Materialize '{reading.name}' in the Dagster deployment that "
                "has that asset. From then on, the commands use the rows that came last."
            )
        return numbered(parquet(path))


def _as_table(value: Any) -> "pa.Table":
    import pyarrow as pa

    if isinstance(value, list):
        return pa.Table.from_struct_array(pa.array(value))
    if isinstance(value, dict) and value and all(map(_holds_rows, value.values())):
        # A partitioned asset, as its partitions by their keys.
        parts = [_as_table(value[key]) for key in sorted(value) if len(value[key])]
        return pa.concat_tables(parts, promote_options="permissive")
    table = pa.table(value)
    # What is left of pandas' row numbers after a filter or a sort.
    return table.select([name for name in table.column_names if not name.startswith("__index_level_")])


def _holds_rows(value: Any) -> bool:
    return hasattr(value, "columns") or (isinstance(value, list) and all(isinstance(v, dict) for v in value))
