"""From a source's columns to a dataset's: text ids, label lists, and one spelling of each split."""

import logging
from collections.abc import Iterable

import duckdb

from pipelines.sources import one_hot
from pipelines.sources.cells import as_text, first, first_repeat, trimmed
from pipelines.sources.reading import ROW
from pipelines.sources.source import Source
from store import ReelfuseError
from store.errors import choices
from store.quoting import identifier, literal

log = logging.getLogger(__name__)

SPLITS = {
    "train": ("train", "training"),
    "dev": ("dev", "development", "val", "valid", "validate", "validation"),
    "test": ("test", "testing"),
}
SPLIT_OF = {spelling: split for split, spellings in SPLITS.items() for spelling in spellings}
SEPARATORS = "|;,"
SIGNED_URL = r"(?i)^\w+://([^/]*:[^/]*@|.*[?&][\w-]*(token|sig|key|secret|credential|auth)[\w-]*=)"


def find(wanted: str, columns: Iterable[str], setting: str) -> str:
    """The column that a setting names, in whatever letter case."""
    names = list(columns)
    for name in names:
        if name.lower() == wanted.strip().lower():
            return name
    raise ReelfuseError(
        f"`{setting}` names a column '{wanted}', which is not there. {choices(wanted, names)}"
    )


def standardize(db: duckdb.DuckDBPyConnection, raw: str, source: Source) -> str:
    """A query for `ROW`, `id`, `split` if the source gives it, and the source's other columns."""
    relation = db.sql(f"SELECT * EXCLUDE ({ROW}) FROM {raw}")
    types, values = {}, {}
    for column, kind in zip(relation.columns, map(str, relation.types), strict=True):
        # A JSON field of mixed types, such as ids with and without quotes, is read as text.
        value = f"({identifier(column)} ->> '$')" if kind == "JSON" else identifier(column)
        types[column.strip()], values[column.strip()] = kind, value

    id_column = find(source.id_column, values, "id")
    values[id_column] = as_text(values[id_column], types[id_column])
    _check_ids(db, raw, values[id_column], id_column)
    for name, labels in _one_hot(db, raw, values, source).items():
        for taken in labels.keys() - values.keys():
            raise ReelfuseError(f"Column '{taken}' is in two of the `one_hot` lists.")
        gathered = one_hot.gathered(db, raw, values, labels)
        values = dict((name, gathered) if key in labels else (key, value) for key, value in values.items())
        types[name] = "VARCHAR[]"
    listed = [find(one, values, "labels") for one in source.label_columns]
    for name in dict.fromkeys(listed + [find(one, values, "lists") for one in source.lists]):
        values[name] = as_list(db, raw, values[name], types[name], name)

    selected = {ROW: ROW, "id": values[id_column]}
    split_column = None
    if source.split or "split" in map(str.lower, values):
        split_column = find(source.split or "split", values, "split")
        selected["split"] = _as_split(db, raw, values[split_column], split_column)
    for name, value in values.items():
        if name.lower() not in ("id", "split"):
            selected[name] = value
        elif name not in (id_column, split_column):
            selected[f"source_{name}"] = value
    return (
        f"SELECT {', '.join(f'{value} AS {identifier(name)}' for name, value in selected.items())} FROM {raw}"
    )


def _one_hot(
    db: duckdb.DuckDBPyConnection, raw: str, values: dict[str, str], source: Source
) -> dict[str, dict[str, str]]:
    """For each list of labels that is spread over columns, the label in each of those."""
    found, known = {}, set(map(str.lower, values))
    for name, given in source.one_hot.items():
        if name.lower() in known or not given:
            raise ReelfuseError(f"`one_hot` needs a new name, and some columns, for '{name}'.")
        columns = [find(one, values, "one_hot") for one in given]
        stripped = one_hot.prefixed(name, columns)
        found[name] = {column: stripped.get(column, column) for column in columns}
    for name in source.labels:
        if name.strip().lower() not in known | set(map(str.lower, found)):
            if len(labels := one_hot.prefixed(name, values)) > 1:
                found[name] = labels
            elif len(flags := one_hot.flags(db, raw, values)) > 1:
                raise ReelfuseError(
                    f"There is no column '{name}' for `labels`. {one_hot.advice(name, flags)}"
                )
    named = {name: values[name] for name in values if name.lower() in map(str.lower, source.labels)}
    if len(named) > 1 and len(flags := one_hot.flags(db, raw, named)) > 1:
        raise ReelfuseError(f"`labels` names columns of yes and no. {one_hot.advice('labels', flags)}")
    return found


def _check_ids(db: duckdb.DuckDBPyConnection, raw: str, value: str, name: str) -> None:
    if not first(db, raw, value, "true"):
        raise ReelfuseError("There are no rows. What the store already holds is kept.")
    if blank := first(db, raw, value, f"{value} IS NULL"):
        raise ReelfuseError(f"Row {blank[0]} has no id in column '{name}'. Give it one, or remove the row.")
    # Ids go into splits/, messages and the history.
    if signed := first(db, raw, value, f"regexp_matches({value}, '{SIGNED_URL}')"):
        raise ReelfuseError(
            f"The id in row {signed[0]} is a URL with a password or a token. Add an id column."
        )
    last = f"{ROW} = (SELECT max({ROW}) FROM {raw})"
    if total := first(db, raw, value, f"lower({value}) IN ('total', 'totals', 'grand total') AND {last}"):
        raise ReelfuseError(
            f"Row {total[0]}, the last, looks like a total. Remove it or, if it is an item, move it up."
        )
    if repeat := first_repeat(db, raw, value):
        raise ReelfuseError(
            f"The id '{repeat[0]}' in column '{name}' {repeat[1]}. Each row needs an id of its own."
        )


def _as_split(db: duckdb.DuckDBPyConnection, raw: str, value: str, name: str) -> str:
    text = trimmed(value)
    cases = " ".join(
        f"WHEN lower({text}) IN {spellings} THEN '{split}'" for split, spellings in SPLITS.items()
    )
    split = f"CASE {cases} END"
    if unknown := first(db, raw, text, f"{text} NOT NULL AND {split} IS NULL"):
        raise ReelfuseError(
            f"Row {unknown[0]} has '{unknown[1]}' in the split column '{name}'. "
            "A split is train, dev (or val, validation), test, or blank for none."
        )
    return split


def as_list(
    db: duckdb.DuckDBPyConnection, raw: str, value: str, kind: str, name: str, separators: str = SEPARATORS
) -> str:
    if kind.endswith("]"):
        items = f"{value}::VARCHAR[]"
    else:
        text = trimmed(value)
        bracketed = f"({text} LIKE '[%]')"
        # One separator for the whole column, so that "Food, Drink|Travel" and "Food, Drink" agree.
        used = (
            s
            for s in separators
            if first(db, raw, text, f"NOT {bracketed} AND contains({text}, {literal(s)})")
        )
        separator = literal(next(used, separators[:1] or "\n"))
        items = (
            f"CASE WHEN NOT {bracketed} THEN string_split({text}, {separator}) "
            f"ELSE coalesce(try(from_json({text}, '[\"VARCHAR\"]')), try_cast({text} AS VARCHAR[])) END"
        )
        if broken := first(db, raw, text, f"{text} NOT NULL AND {items} IS NULL"):
            raise ReelfuseError(f"Row {broken[0]} of column '{name}' is not a list of labels: {broken[1]}")
    return _one_spelling(db, raw, f"[trim(label) FOR label IN ({items}) IF trim(label) <> '']", name)


def _one_spelling(db: duckdb.DuckDBPyConnection, raw: str, labels: str, name: str) -> str:
    """Labels that differ only in letter case are one label, under the spelling that is used most."""
    counts = f"SELECT label, count(*) AS uses FROM (SELECT unnest({labels}) AS label FROM {raw}) GROUP BY 1"
    spellings = (
        f"SELECT list(label ORDER BY -uses, label) FROM ({counts}) GROUP BY lower(label) HAVING count(*) > 1"
    )
    usual = {other: first for ((first, *others),) in db.sql(spellings).fetchall() for other in others}
    if not usual:
        return labels
    other = min(usual)
    log.warning(f"Labels in '{name}' that differ only in case are merged, as '{other}' into '{usual[other]}'")
    pairs = ", ".join(f"{literal(other)}: {literal(first)}" for other, first in usual.items())
    return f"[coalesce((MAP {{{pairs}}})[label], label) FOR label IN {labels}]"
