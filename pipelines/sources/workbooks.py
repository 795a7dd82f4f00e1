"""A workbook's sheet as CSV, which is then read like any other."""

import csv
import zipfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from pipelines.media import BadInput
from pipelines.media.archives import refuse_expansion
from pipelines.media.isolation import isolated
from store import ReelfuseError
from store.errors import choices


def to_csv(path: Path, copy: Path, sheet: str | None, keys: list[str], header_within: int) -> Path:
    """Without `sheet`: the only one, or the only one whose first rows name one of `keys`."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            refuse_expansion(path, sum(entry.file_size for entry in archive.infolist()))
    # calamine allocates the whole rectangle around a sheet's cells, and ends the process if it cannot.
    _isolated(_write, path, copy, sheet, keys, header_within)
    return copy


def largest_sheet(path: Path) -> str:
    return _isolated(_largest, path)[0]


def _isolated(function: Any, path: Path, *arguments: Any) -> list[Any]:
    try:
        return list(isolated(function, path, *arguments, size=100 * path.stat().st_size))
    except BadInput as error:
        raise ReelfuseError(
            str(error) if isinstance(error, _Unclear) else _UNREADABLE.format(error)
        ) from None


_UNREADABLE = (
    "It cannot be read as a workbook ({}). It may be damaged, locked, or have a cell far from the rest."
)


class _Unclear(BadInput):
    pass


def _sheets(path: Path, named: str | None = None) -> dict[str, Any]:
    """The named sheet, or all that are shown and filled."""
    try:
        book = CalamineWorkbook.from_path(path)
        shown = [
            one.name
            for one in book.sheets_metadata
            if one.typ == SheetTypeEnum.WorkSheet and one.visible == SheetVisibleEnum.Visible
        ]
        if named and not (shown := [one for one in book.sheet_names if one.lower() == named.lower()]):
            raise _Unclear(f"There is no sheet '{named}'. {choices(named, book.sheet_names)}")
        if filled := {name: sheet for name in shown if (sheet := book.get_sheet_by_name(name)).start}:
            return filled
    except CalamineError as error:
        raise BadInput(str(error)) from None
    raise _Unclear("The sheet is empty.")


def _largest(path: Path) -> Iterator[str]:
    yield max((sheet.height, name) for name, sheet in _sheets(path).items())[1]


def _write(path: Path, copy: Path, named: str | None, keys: list[str], header_within: int) -> list[None]:
    sheets, wanted = _sheets(path, named), {key.strip().lower() for key in keys if key}
    keyed = [
        sheet
        for sheet in sheets.values()
        if wanted & {str(cell).strip().lower() for cell in chain(*sheet.to_python(nrows=header_within))}
    ]
    sheet, *others = keyed or sheets.values()
    if others:
        raise _Unclear(f"It has several sheets. Name one as `sheet`. {choices('', sheets)}")
    with copy.open("w", encoding="utf-8", newline="") as file:
        # The blank rows above it keep the rows' numbers those that the spreadsheet shows.
        file.write("\n" * sheet.start[0])
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(_text, row) for row in sheet.to_python())
    return []


def _text(cell: object) -> str:
    """A workbook keeps every number as a float."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
