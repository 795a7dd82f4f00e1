"""Which columns of a CSV hold numbers, booleans or dates. Anything doubtful stays text."""

import re
from typing import NamedTuple

import duckdb

from store.quoting import literals

MISSING = literals(["", "na", "n/a", "nan", "null", "none", "\\n", "#n/a", "-"])
# Leading zeros and runs too long for a BIGINT mark a code, not an amount.
WHOLE = r"[-+]?(0|[1-9]\d{0,17})"
FIXED_SPACES = "\xa0\u202f"


class Spelling(NamedTuple):
    value: str
    """SQL, with @ for the cell."""
    every: str
    """What every cell matches."""
    some: str = ".*"
    """What some cell must match, for no other reading to be possible."""


def _grouped(marks: str, point: str, proof: str) -> list[Spelling]:
    """With thousands set apart. 1,234 could be either kind of comma, but 1,234,567 and 1,234.5 cannot."""
    whole = rf"({WHOLE}|[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}}){{1,5}})"
    digits = f"replace(regexp_replace(@, '[{marks}]', '', 'g'), '{point}', '.')"
    return [
        Spelling(f"try_cast({digits} AS BIGINT)", whole, proof),
        Spelling(f"try_cast({digits} AS DOUBLE)", rf"{whole}([{point}]\d+)?", proof),
    ]


def _dated(every: str, *forms: str, some: str = ".*") -> Spelling:
    return Spelling(
        f"try_strptime(regexp_replace(@, '[-/., ]+', ' ', 'g'), {literals(forms)})::DATE", every, some
    )


_ANY, _PAST_12 = r"\d\d?", r"(1[3-9]|[23]\d)"
_YEAR_LAST = rf"{_ANY}[-/.]{_ANY}[-/.]\d{{4}}"
SPELLINGS = [
    Spelling("try_cast(@ AS BIGINT)", WHOLE),
    # An amount of 1.200 beside one of 1.200.000 fails here, and so is read by a later spelling.
    Spelling("try_cast(@ AS DOUBLE)", rf"({WHOLE}(\.\d*)?|[-+]?\.\d+)([eE][-+]\d+)?"),
    Spelling("try_cast(replace(@, ',', '.') AS DOUBLE)", rf"{WHOLE}(,\d+)?", r".*,(\d{1,2}|\d{4,})|-?0,\d+"),
    *_grouped(",", ".", r".*,.*[,.].*"),
    # Four groups may be an IP address.
    *_grouped(".", ",", r"[^.]*\.[^.]*[.,][^.]*"),
    *_grouped(FIXED_SPACES, ",", f".*[{FIXED_SPACES}].*"),
    Spelling("try_cast(@ AS BOOLEAN)", "(?i)true|false"),
    _dated(rf"\d{{4}}[-/.]{_ANY}[-/.]{_ANY}", "%Y %m %d"),
    _dated(_YEAR_LAST, "%d %m %Y", some=rf"{_PAST_12}\D.*"),
    _dated(_YEAR_LAST, "%m %d %Y", some=rf"{_ANY}\D{_PAST_12}\D.*"),
    _dated(
        rf"({_ANY}\W+[A-Za-z]+|[A-Za-z]+\W+{_ANY})\W+\d{{4}}", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"
    ),
]


def typed(db: duckdb.DuckDBPyConnection, table: str, column: str) -> str:
    """SQL for a column of text, converted only if that loses nothing."""
    cell = f"CASE WHEN lower({column}) NOT IN {MISSING} THEN {column} END"
    for (example,) in db.sql(f"SELECT {cell} FROM {table} WHERE {cell} NOT NULL LIMIT 1").fetchall():
        # Most spellings are ruled out by one cell, without a query.
        for value, every, some in (one for one in SPELLINGS if re.fullmatch(one.every, example)):
            value = value.replace("@", cell)
            misfit = f"{cell} NOT NULL AND (NOT regexp_full_match({cell}, '{every}') OR {value} IS NULL)"
            proof = f"SELECT 1 FROM {table} WHERE regexp_full_match({cell}, '{some}') LIMIT 1"
            if (
                not db.sql(f"SELECT 1 FROM {table} WHERE {misfit} LIMIT 1").fetchall()
                and db.sql(proof).fetchall()
            ):
                return value
    return column
