"""Content hashes: the first 128 bits of SHA-256, in hex, wherever they are computed."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

LENGTH = 32


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:LENGTH]


def hash_file(path: Path | str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]


def hash_values(*values: object) -> str:
    """Hash anything that JSON can hold. The order of a dictionary's keys does not matter."""
    return hash_bytes(json.dumps(values, sort_keys=True).encode())


def hash_set(hashes: Iterable[str]) -> str:
    """Hash a stream of hashes in constant memory, whatever their order."""
    return f"{sum(int(one, 16) for one in hashes) % 16**LENGTH:0{LENGTH}x}"


def hash_text_sql(expression: str) -> str:
    """SQL for `hash_bytes` of a text's UTF-8."""
    return f"left(sha256({expression}), {LENGTH})"


def hash_rows_sql(*columns: str) -> str:
    """An SQL aggregate that hashes distinct rows, whatever their order."""
    return f"md5(coalesce(bit_xor(md5_number(json_array({', '.join(columns)})::VARCHAR)), 0)::VARCHAR)"
