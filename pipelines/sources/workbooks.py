"""A workbook's sheet as CSV, which is then read like any other."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import python_calamine as calamine

from pipelines.media import BadInput
from pipelines.media.archives import refuse_zip_expansion
from pipelines.media.isolation import isolated
from store import ReelfuseError
from store.errors import choices

USUAL_EXPANSION = 20


class _Unclear(BadInput):
    """The file is sound, and the message is whole."""


def to_csv(path: Path, copy: Path, sheet: str | None, keys: list[str], header_within: int) -> Path:
    """Without `sheet`: the only one, or the only one whose first rows name one of `keys`."""
    return _isolated(_write, path, copy, sheet, {key.strip().lower() for key in keys if key}, header_within)


def largest_sheet(path: Path) -> str:
    return _isolated(_largest, path)


def _isolated(function: Any, path: Path, *arguments: Any) -> Any:
    """calamine allocates the whole rectangle around a sheet's cells, and ends the process if it cannot."""
    refuse_zip_expansion(path)
    try:
        [result] = isolated(function, path.absolute(), *arguments, size=USUAL_EXPANSION * path.stat().st_size)
    except _Unclear as error:
        raise ReelfuseError(str(error)) from None
    except BadInput as error:
        raise ReelfuseError(
            f"It cannot be read as a workbook ({error}). It may be damaged, or have a cell far from the rest."
        ) from None
    return result


def _sheets(path: Path, named: str | None = None) -> dict[str, Any]:
    """The named sheet, or all that are shown and filled."""
    try:
        book = calamine.CalamineWorkbook.from_path(path)
        usual = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
        shown = [one.name for one in book.sheets_metadata if (one.typ, one.visible) == usual]
        if named and not (shown := [one for one in book.sheet_names if one.lower() == named.lower()]):
            raise _Unclear(f"There is no sheet '{named}'. {choices(named, book.sheet_names)}")
        if filled := {name: sheet for name in shown if (sheet := book.get_sheet_by_name(name)).start}:
            return filled
    except calamine.CalamineError as error:
        raise BadInput(str(error)) from None
    raise _Unclear("The sheet is empty.")


def _largest(path: Path) -> Iterator[str]:
    yield max((sheet.height, name) for name, sheet in _sheets(path).items())[1]


def _write(path: Path, copy: Path, named: str | None, keys: set[str], header_within: int) -> Iterator[Path]:
    sheets = _sheets(path, named)
    keyed = [
        sheet
        for sheet in sheets.values()
        if keys & {str(cell).strip().lower() for cell in chain(*sheet.to_python(nrows=header_within))}
    ]
    sheet, *others = keyed or sheets.values()
    if others:
        raise _Unclear(f"It has several sheets. Name one as `sheet`. {choices('', sheets)}")
    # From the first row on, so that the rows' numbers are those that the spreadsheet shows.
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    with suppress(calamine.MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            # A cell that is merged down is in each of its rows. A header's is not, since those are not data.
            if top < len(rows) and left < len(rows[top]) and str(rows[top][left]).strip().lower() not in keys:
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = rows[top][left]
    with copy.open("w", encoding="utf-8", newline="") as file:
        texts = ([_text(cell, n) for cell in row[sheet.start[1] :]] for n, row in enumerate(rows, 1))
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(texts)
    yield copy


def _text(cell: object, row: int) -> str:
    """A workbook keeps every number as a float."""
    if isinstance(cell, calamine.CellError):
        if cell.type == calamine.CellErrorType.NA:
            return ""
        raise _Unclear(f"Row {row} has a formula that gives {cell.value}. Mend it, or clear the cell.")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
