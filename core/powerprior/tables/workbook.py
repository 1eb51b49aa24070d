"""Excel workbooks."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

import numpy as np
import python_calamine as calamine

from powerprior.errors import InputError, unknown
from powerprior.tables.cells import MOST_BYTES, CellGrid, Cells, Indices, Unusable, key_of, value_of

MOST_CELLS = 50_000_000

_CELL = rb'<c r="([A-Z]+)(\d+)"[^>]*'
_FAR_COLUMN = rb'<c r="([A-Z]{2,})\d+"[^>/]*>'
# The library reads these cells as empty, which could drop a row or move it to the default arm.
# Programs that write formulas without computing them leave no value, or 0 and a flag.
_ERROR = _CELL + rb' t="e"'
_FORMULA = _CELL + rb"(?<! t=\"str\")><f[^<]*(?:</f>)?(?:<v ?/>|<v>%b</v>)?</c>"


class Worksheet(CellGrid):
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self.lengths = np.full(len(cells), cells.shape[1])

    def row(self, index: int) -> list[Any]:
        return [value_of(cell) for cell in self._cells[index]]

    def column(self, index: int, rows: Indices) -> Cells:
        return self._cells[:, index].take(rows)


def read_workbook(
    raw: bytes, name: str | None, is_header: Callable[[list[Any]], bool]
) -> tuple[str, CellGrid]:
    """The sheet of this name, or else the only one that has a header."""
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise InputError(f"it unpacks to more than the limit of {MOST_BYTES // 10**6} MB")
            book = calamine.load_workbook(io.BytesIO(raw))
            names = [each for each in book.sheet_names if key_of(name or each) == key_of(each)]
            if not names:
                raise unknown("sheet", name, book.sheet_names)
            sheets = {each: _read_sheet(book, archive, each) for each in names}
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, SyntaxError, KeyError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"it is not an xlsx workbook that can be read: {error}") from None
    tables = [each for each in names if any(map(is_header, sheets[each].head()))]
    tables = tables or [each for each in names if len(sheets[each].lengths)] or names[:1]
    if len(tables) > 1:
        raise InputError(f"it has the sheets {tables}; choose one with --sheet (sheet= in Python)")
    return tables[0], sheets[tables[0]]


def _read_sheet(book: calamine.CalamineWorkbook, archive: zipfile.ZipFile, name: str) -> CellGrid:
    xml, is_stale = _sheet_xml(archive, name)
    # The library makes room for every cell up to the furthest one.
    last = re.compile(_CELL).match(xml, xml.rfind(b"<c ", 0, max(0, xml.rfind(b"</c>"))))
    far = max(map(_column_number, set(re.findall(_FAR_COLUMN, xml))), default=0)
    if last and int(last[2]) * far > MOST_CELLS:
        raise InputError(f"sheet {name!r} spans more than the limit of {MOST_CELLS:,} cells")
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    unusable = _unusable_cells(xml, is_stale)
    end = sheet.end or (-1, -1)
    height, width = (max(places) + 1 for places in zip(end, *unusable, strict=True))
    cells = np.full((height, width), "", object)
    cells[: end[0] + 1, : end[1] + 1] = sheet.to_python(skip_empty_area=False)
    for place, cause in unusable.items():
        cells[place] = Unusable(cause)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top < height and left < width:
            # A label that spans rows holds for each of them. A number could be their total.
            value = cells[top, left]
            if isinstance(value, int | float):
                value = Unusable("a number that is merged over several rows", label=value)
            cells[top + 1 : bottom + 1, left] = value
    return Worksheet(cells)


def _sheet_xml(archive: zipfile.ZipFile, name: str) -> tuple[bytes, bool]:
    """A sheet's part of the archive, and whether its formulas have yet to be computed."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    entries = {sheet.get("name"): sheet.attrib for sheet in book.iterfind("{*}sheets/*")}
    link = next(value for key, value in entries[name].items() if key.endswith("}id"))
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    return xml, book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None


def _unusable_cells(xml: bytes, is_stale: bool) -> dict[tuple[int, int], str]:
    formula = _FORMULA % (b"0?" if is_stale else b"")
    searches = [
        (b' t="e"', _ERROR, "a spreadsheet error"),
        (b"<f", formula, "a formula without a saved value; open the file in Excel and save it"),
    ]
    return {
        (int(row) - 1, _column_number(letters) - 1): cause
        for sign, pattern, cause in searches
        if sign in xml
        for letters, row in re.findall(pattern, xml)
    }


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
