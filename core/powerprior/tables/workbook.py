"""Excel workbooks."""

from __future__ import annotations

import io
import zipfile
import zlib
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import pandas as pd
import python_calamine as calamine

from powerprior.errors import InputError, unknown, within
from powerprior.tables.cells import (
    HEAD_ROWS,
    MOST_BYTES,
    MOST_CELLS,
    Cells,
    Sheet,
    Unusable,
    key_of,
    value_of,
)
from powerprior.tables.vocabulary import Vocabulary

_DAMAGED = calamine.CalamineError, zipfile.BadZipFile, zlib.error, expat.ExpatError, SyntaxError


def read_workbook(raw: bytes, name: str | None, vocabulary: Vocabulary) -> tuple[str, Sheet]:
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
    except InputError:
        raise
    except (*_DAMAGED, KeyError, ValueError) as error:
        raise InputError(f"it is not an xlsx workbook that can be read: {error}") from None
    heads = {k: [list(map(value_of, row)) for row in v[:HEAD_ROWS]] for k, v in sheets.items()}
    tables = [each for each in names if any(map(vocabulary.is_header, heads[each]))]
    tables = tables or [each for each in names if heads[each]] or names[:1]
    if len(tables) > 1:
        raise InputError(f"it has the sheets {tables}; choose one with --sheet (sheet= in Python)")
    (name,) = tables
    with within(f"sheet {name!r}"):
        top = vocabulary.find_header(heads[name])
    return name, Sheet.of(heads[name][top], pd.DataFrame(sheets[name], dtype=object)[top + 1 :])


def _read_sheet(book: calamine.CalamineWorkbook, archive: zipfile.ZipFile, name: str) -> Cells:
    index = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    entry = {sheet.get("name"): sheet.attrib for sheet in index.iterfind("{*}sheets/*")}[name]
    (link,) = (value for key, value in entry.items() if key.endswith("}id"))
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
    with archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as xml:
        shape, formulas = _survey(xml)
    if shape[0] * shape[1] > MOST_CELLS:  # the library makes room for all of them
        raise InputError(f"sheet {name!r} spans more than the limit of {MOST_CELLS:,} cells")
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    cells = np.full(shape, None, object)
    for row, found in zip(cells, values, strict=False):
        row[: len(found)] = [
            Unusable(f"a spreadsheet error, {v.value}") if isinstance(v, calamine.CellError) else v
            for v in found[: len(row)]
        ]
    # Programs that write formulas without computing them leave no value, or 0 and this flag.
    is_stale = index.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    for place, is_text in formulas.items():
        if (cells[place] is None and not is_text) or (is_stale and cells[place] == 0):
            cause = "a formula without a saved value; open the file in Excel and save it"
            cells[place] = Unusable(cause)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top < shape[0] and left < shape[1]:
            # A label that spans rows holds for each of them. A number could be their total.
            value = cells[top, left]
            if isinstance(value, int | float):
                value = Unusable("a number that is merged over several rows", label=value)
            cells[top + 1 : bottom + 1, left] = value
    return cells


def _survey(xml: IO[bytes]) -> tuple[tuple[int, int], dict[tuple[int, int], bool]]:
    """What calamine does not tell in time: the shape, and which cells are formulas (of text)."""
    row = column = height = width = 0
    formulas, is_text = {}, False

    def meet(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, height, width, is_text
        tag = tag.rpartition(":")[2]
        if tag == "row":
            row, column = int(attributes.get("r", row + 1)), 0
        elif tag == "c":
            column, is_text = column + 1, attributes.get("t") == "str"
            if place := attributes.get("r"):
                letters = place.rstrip("0123456789")
                row, column = int(place[len(letters) :]), 0
                for letter in letters.upper():
                    column = 26 * column + ord(letter) - ord("A") + 1
        elif tag in ("v", "is", "f") and column:
            height, width = max(height, row), max(width, column)
            if tag == "f":
                formulas[row - 1, column - 1] = is_text

    def leave(tag: str) -> None:
        if tag.endswith("sheetData"):  # later parts, such as rules for a cell, have formulas too
            parser.StartElementHandler = None

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = meet, leave
    parser.ParseFile(xml)
    return (height, width), formulas
