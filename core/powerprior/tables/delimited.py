"""CSV and TSV files.

The cells are found with NumPy and stay in the file's bytes. The csv module makes an object of
each, and `numpy.loadtxt` copies them all and takes no rows of unequal length; with either, a
million patients take more than twice as long as in pandas. Tests hold the cells to csv's.
"""

from __future__ import annotations

import csv
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from powerprior.errors import InputError
from powerprior.tables.cells import HEAD_ROWS, MOST_BYTES, CellGrid, Cells, Indices, value_of

# A few accented letters cannot tell one code page from another, so only the usual one is here.
_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"
_EXAMINED = 5_000_000
_DELIMITERS = ",;\t|"
_NEWLINE, _RETURN, _SPACE, _QUOTE = b'\n\r "'
# Work that stays within the processor's cache goes about twice as fast.
_BLOCK_BYTES, _BLOCK_ROWS = 2**17, 2**13


def read_delimited(
    raw: bytes, encoding: str | None, header_score: Callable[[list[Any]], tuple[int, ...]]
) -> CellGrid:
    """The cells of a text file, split at the delimiter that gives the best header."""
    data = _as_utf8(raw, encoding)
    head = data[: csv.field_size_limit()].splitlines()[:HEAD_ROWS]
    lines = [line.decode(errors="ignore") for line in head] or [""]

    def best_score(delimiter: str) -> tuple[int, ...]:
        return max(map(header_score, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))

    return Delimited(data, max(_DELIMITERS, key=best_score))


def _as_utf8(raw: bytes, encoding: str | None) -> bytes:
    import chardet

    found = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=_EXAMINED)
    name = encoding or found["encoding"]
    if name is None:
        raise InputError("it is neither text nor an xlsx workbook; if it is text, give --encoding")
    if not encoding and name in ("ascii", "utf-8"):
        return raw
    try:
        # An escape keeps apart the names that differ in a byte of another code page.
        text = raw.decode(str(name), "strict" if encoding else "backslashreplace")
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}; an example is cp1251") from None
    except UnicodeError:
        raise InputError(f"it is neither a workbook nor text in {encoding}") from None
    return text.removeprefix("\ufeff").encode(errors="replace")


class Delimited(CellGrid):
    """UTF-8 text, cut into cells. Each lies between two edges: delimiters or line ends."""

    def __init__(self, data: bytes, delimiter: str) -> None:
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        self.usual_mark = None if delimiter == ";" else "."
        self._data = data
        text = np.frombuffer(data, np.uint8)
        self._edges, ends_row = _find_edges(text, ord(delimiter))
        if _QUOTE in data:
            quoted = _inside_quotes(text, self._edges)
            breaks = np.flatnonzero(quoted[ends_row])
            self.multiline = np.unique(breaks - np.arange(len(breaks)) - 1).tolist()
            if quoted[-1]:
                row = self.multiline[-1] + 1
                raise InputError(f"row {row} opens a quotation mark that never closes")
            self._edges, ends_row = self._edges[~quoted], ends_row[~quoted]
        self._firsts = np.flatnonzero(ends_row)
        self.lengths = np.diff(self._firsts)

    def row(self, index: int) -> list[Any]:
        edges = self._edges[self._firsts[index] : self._firsts[index + 1] + 1].tolist()
        return [value_of(self._data[a + 1 : b]) for a, b in itertools.pairwise(edges)]

    def column(self, index: int, rows: Indices) -> Cells:
        blocks = []
        for block in np.array_split(rows, len(rows) // _BLOCK_ROWS + 1):
            places = self._firsts[block] + index
            starts = self._edges.take(places, mode="clip") + 1
            sizes = self._edges[1:].take(places, mode="clip") - starts
            sizes *= self.lengths[block] > index
            if int(sizes.max(initial=0)) * len(rows) > 4 * MOST_BYTES:
                row = block[sizes.argmax()] + 1
                raise InputError(f"row {row}, column {index + 1} is too long for a name or number")
            blocks.append(_pieces(self._data, starts, sizes))
        return np.concatenate(blocks)


def _pieces(data: bytes, starts: Cells, sizes: Cells) -> Cells:
    """Pieces of `data` as an array of byte strings."""
    width = int(sizes.max(initial=1))
    if starts.max(initial=0) + width > len(data):
        first = starts.min(initial=len(data))
        data, starts = data[first:] + bytes(width + 1), starts - first
    windows = np.ndarray((len(data) - width + 1,), f"S{width}", data, strides=(1,))
    pieces = windows[starts]
    if sizes.min(initial=width) < width:
        # Each window ends in the start of other cells, which a window on this pattern blanks.
        pattern = b"\xff" * width + bytes(width)
        masks = np.ndarray((width + 1,), f"S{width}", pattern, strides=(1,))[width - sizes]
        pieces.view(np.uint8)[:] &= masks.view(np.uint8)
    return pieces


def _find_edges(text: Cells, delimiter: int) -> tuple[Cells, Cells]:
    """Where the edges are, with one before the text and one after, and which end a row."""
    edges, ends_row = [np.array([-1], np.int32)], [np.array([True])]
    for start in range(0, len(text), _BLOCK_BYTES):
        block = text[start : start + _BLOCK_BYTES]
        following = text[start + 1 : start + 1 + _BLOCK_BYTES]
        is_end = block == _RETURN
        is_end[: len(following)] &= following != _NEWLINE
        is_end |= block == _NEWLINE
        found = np.flatnonzero(is_end | (block == delimiter))
        edges.append((found + start).astype(np.int32))
        ends_row.append(is_end[found])
    return np.concatenate([*edges, [len(text)]], dtype=np.int32), np.concatenate(
        [*ends_row, [True]]
    )


def _inside_quotes(text: Cells, edges: Cells) -> Cells:
    """Which delimiters and line ends belong to a quoted cell.

    Only a piece with an odd number of quotation marks changes that. If it starts with one, it
    opens or closes the quotation. If not, it closes it, or its mark is plain text, as in 5" tube.
    """
    parities = []
    for first in range(0, len(edges) - 1, _BLOCK_ROWS):
        bounds = edges[first : first + _BLOCK_ROWS + 1] + 1
        is_quote = np.append(text[bounds[0] : bounds[-1]] == _QUOTE, False)
        parities.append(np.bitwise_xor.reduceat(is_quote.view(np.uint8), bounds[:-1] - bounds[0]))
    odd = np.flatnonzero(np.concatenate(parities).view(bool))
    starts = edges[odd] + 1
    indented = np.flatnonzero(text[starts] == _SPACE)
    while len(indented):
        starts[indented] += 1
        indented = indented[text[starts[indented]] == _SPACE]
    flips = text[starts] == _QUOTE
    count = np.cumsum(flips)
    is_open = (count - np.maximum.accumulate(np.where(flips, 0, count))) % 2 == 1
    return np.repeat(np.append(False, is_open), np.diff(odd + 1, prepend=0, append=len(edges)))
