"""`catalog.duckdb`: the views, for DuckDB clients that have nothing of ours installed."""

from contextlib import suppress
from pathlib import Path

import duckdb
from filelock import FileLock

from store import manifest, views
from store.atomic import replacing
from store.hashing import hash_values
from store.quoting import literal

FILE = "catalog.duckdb"


def refresh(root: Path) -> None:
    """Rewrite the catalog unless it already matches the manifest and the place that the store is in."""
    if not (root / manifest.FILE).exists():
        return
    path, stamp = root / FILE, root / ".cache" / "catalog.stamp"
    with FileLock(root / ".cache" / "catalog.lock"):
        statements = views.statements(root, manifest.Manifest.load(root), _still_at(path))
        version = hash_values(statements)
        if path.exists() and stamp.exists() and stamp.read_text() == version:
            return
        stamp.unlink(missing_ok=True)
        # An open reader locks a DuckDB file against writers, so a new file takes its place.
        with replacing(path) as draft, duckdb.connect() as db:
            db.execute(f"ATTACH {literal(draft)} AS draft (STORAGE_VERSION 'v1.0.0', BLOCK_SIZE 16384)")
            db.execute("; ".join(["USE draft", "BEGIN", *statements, "COMMIT"]))
            path.with_name(f"{FILE}.wal").unlink(missing_ok=True)
        stamp.write_text(version)


def refresh_if_possible(root: Path) -> None:
    """For a command that only reads, and so has to work on a read-only or a full disk."""
    with suppress(OSError, duckdb.Error):
        refresh(root)


def _still_at(path: Path) -> str:
    """Views hold absolute paths, so a copied catalog would answer from the original's files. It refuses."""
    message = "This project was moved or copied. Run `reelfuse status` in it, then open the catalog again."
    return (
        f"(SELECT CASE WHEN count(*) > 0 THEN true ELSE error({literal(message)}) END "
        f"FROM duckdb_databases() WHERE path = {literal(path)})"
    )
