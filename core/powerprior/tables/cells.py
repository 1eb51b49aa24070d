"""Cells of a file or a frame, a column at a time."""

from __future__ import annotations

import abc
import collections
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

#: A column: UTF-8 bytes as they stand in a text file, numbers, or Python objects.
Cells = NDArray[Any]
Indices = NDArray[np.intp]
#: The values that occur in a column, and each cell's place among them.
Distinct = tuple[list[Any], Indices]

#: The largest file, and the largest content of a workbook, that is read.
MOST_BYTES = 500_000_000
#: How far down the header can be.
HEAD_ROWS = 100

_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f]")


class Sheet(abc.ABC):
    """Rows of cells, before anything is known of their meaning."""

    #: The decimal mark of a number that can be read both ways, if the format has one.
    usual_mark: str | None = "."
    #: The number of cells in each row.
    lengths: Indices

    @abc.abstractmethod
    def column(self, index: int, rows: Indices) -> Cells:
        """One column's cells in these rows."""


class CellGrid(Sheet):
    """A file's cells, among which the header has yet to be found."""

    #: The rows that quotation marks carry over more than one line of a text file.
    multiline: Sequence[int] = ()

    @abc.abstractmethod
    def row(self, index: int) -> list[Any]:
        """One row's values."""

    def head(self) -> list[list[Any]]:
        return [self.row(index) for index in range(min(HEAD_ROWS, len(self.lengths)))]


@attrs.frozen
class Unusable:
    """A cell that is not empty, and has no value."""

    cause: str
    #: What it stands for in a column of labels, if anything.
    label: Any = None

    def __str__(self) -> str:
        return self.cause


def value_of(cell: Any) -> Any:
    """A cell without its quotes and outer spaces, or None if it is empty."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace").strip()
        if len(cell) > 1 and cell[0] == cell[-1] == '"':
            cell = cell[1:-1].replace('""', '"')
    if isinstance(cell, str):
        return cell.strip().strip("\0\x1a\ufeff\u200b") or None
    if isinstance(cell, np.generic):
        cell = cell.item()
    # NaN and NaT differ from themselves, and a comparison with pandas' NA gives NA.
    same = cell == cell
    return None if same is False or (same is cell and same is not True) else cell


def text_of(value: Any) -> str:
    """A value as a label. Workbooks and frames hold the label 2019 as 2019.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else unicodedata.normalize("NFC", str(value))
    return " ".join(_CONTROLS.sub(" ", text).split())


def key_of(value: Any) -> str:
    """What labels share if they differ only in letter case, spacing or Unicode form."""
    return unicodedata.normalize("NFKC", text_of(value)).casefold()


def distinct(cells: Cells) -> Distinct:
    if cells.dtype.kind == "O":
        return _distinct_objects(cells.tolist())
    # A sample nearly always has every label, and looking up is much faster than sorting.
    known = np.unique(cells[:: len(cells) // 5000 + 1])
    codes = np.searchsorted(known, cells)
    missed = np.flatnonzero(known.take(codes, mode="clip") != cells)
    more, places = np.unique(cells[missed], return_inverse=True)
    codes[missed] = len(known) + places
    return [value_of(cell) for cell in known.tolist() + more.tolist()], codes


def _distinct_objects(cells: list[Any]) -> Distinct:
    # Objects other than text go by their printed form: True equals 1, and a list has no hash.
    is_text = set(map(type, cells)) == {str}
    keys = cells if is_text else [cell if type(cell) is str else (repr(cell),) for cell in cells]
    places: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(places.__getitem__, keys), np.intp, len(keys))
    return [value_of(cells[row]) for row in first_rows(codes, len(places))], codes


def first_rows(codes: Indices, count: int) -> Indices:
    """Where each of `count` codes first occurs, or past the end if it never does."""
    firsts = np.full(count, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return firsts


def are_empty(cells: Distinct) -> NDArray[np.bool_]:
    values, codes = cells
    return np.array([value is None for value in values], bool)[codes]
