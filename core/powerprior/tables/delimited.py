"""CSV and TSV files.

The cells are found with NumPy and stay in the file's bytes: the csv module makes an object of
each, which alone takes longer than all else for a million patients.
"""

from __future__ import annotations

import codecs
import csv
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from powerprior.errors import InputError
from powerprior.tables.cells import HEAD_ROWS, MOST_BYTES, Cells, Indices, Sheet, value_of

# In order of preference. A few accented letters cannot tell one code page from another, so only
# the usual one is here. The last has no byte-order mark, and comes first if a zero byte shows it.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1", "utf_16_le"]
_DELIMITERS = ",;\t|"
_NEWLINE, _RETURN, _SPACE, _QUOTE = b'\n\r "'
# Work that stays within the processor's cache goes about twice as fast.
_BLOCK_BYTES, _BLOCK_ROWS = 2**17, 2**13
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], "<u8")


def read_delimited(
    raw: bytes, encoding: str | None, header_score: Callable[[list[Any]], tuple[int, ...]]
) -> Sheet:
    """The cells of a text file, split at the delimiter that gives the best header."""
    data = _as_utf8(raw, encoding)
    head = data[: csv.field_size_limit()].splitlines()[:HEAD_ROWS]
    lines = [line.decode(errors="ignore") for line in head] or [""]

    def best_score(delimiter: str) -> tuple[int, ...]:
        return max(map(header_score, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))

    return Delimited(data, max(_DELIMITERS, key=best_score))


def _as_utf8(raw: bytes, encoding: str | None) -> bytes:
    import charset_normalizer

    try:
        allowed = [codecs.lookup(encoding).name.removesuffix("-sig")] if encoding else _ENCODINGS
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}; an example is cp1251") from None
    matches = charset_normalizer.from_bytes(raw, cp_isolation=allowed, threshold=np.inf)
    if not matches:
        raise InputError(f"it is neither a workbook nor text in {encoding}")
    # The library ranks by how much the text looks like prose, which a table does not.
    order = _ENCODINGS[::-1] if 0 in raw[:2] else _ENCODINGS
    match = next((m for name in order for m in matches if m.encoding == name), matches[0])
    return raw.removeprefix(codecs.BOM_UTF8) if match.encoding == "utf_8" else str(match).encode()


class Delimited(Sheet):
    """UTF-8 text, cut into cells."""

    def __init__(self, data: bytes, delimiter: str) -> None:
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        self.usual_mark = None if delimiter == ";" else "."
        # Each cell lies between two edges, and can be read eight bytes at a time.
        self._data = b"".join([b"\n", data, b"\n", bytes(8)])
        text = np.frombuffer(self._data, np.uint8)
        self._edges, ends_row = _find_edges(text, ord(delimiter))
        unclosed = False
        if _QUOTE in data:
            free = ~_inside_quotes(text, self._edges)
            breaks = np.flatnonzero(~free[ends_row])
            self.multiline = np.unique(breaks - np.arange(len(breaks)) - 1).tolist()
            self._edges, ends_row, unclosed = self._edges[free], ends_row[free], not free[-1]
        self._firsts = np.flatnonzero(ends_row)
        self.lengths = np.diff(self._firsts)
        if unclosed:
            raise InputError(f"row {len(self._firsts)} opens a quotation mark that never closes")

    def row(self, index: int) -> list[Any]:
        edges = self._edges[self._firsts[index] : self._firsts[index + 1] + 1].tolist()
        return [value_of(self._data[a + 1 : b]) for a, b in itertools.pairwise(edges)]

    def column(self, index: int, rows: Indices) -> Cells:
        words = np.ndarray((len(self._data) - 7,), "<u8", self._data, strides=(1,))
        blocks = []
        for block in np.array_split(rows, len(rows) // _BLOCK_ROWS + 1):
            places = self._firsts[block] + index
            starts = self._edges.take(places, mode="clip").astype(np.intp) + 1
            sizes = self._edges[1:].take(places, mode="clip") - starts
            sizes *= self.lengths[block] > index
            count = (int(sizes.max(initial=1)) + 7) // 8
            if 8 * count * len(rows) > 4 * MOST_BYTES:
                row = block[sizes.argmax()] + 1
                raise InputError(
                    f"row {row}, column {index + 1} is too long to be a name or number"
                )
            cells = np.empty((len(block), count), "<u8")
            for word in range(count):
                read = words[np.minimum(starts + 8 * word, len(words) - 1)]
                cells[:, word] = read & _FIRST_BYTES.take(sizes - 8 * word, mode="clip")
            blocks.append(cells.view(f"S{8 * count}")[:, 0])
        return np.concatenate(blocks)


def _find_edges(text: Cells, delimiter: int) -> tuple[Cells, Cells]:
    """Where the delimiters and line ends are, and which of them are line ends."""
    edges, ends_row = [], []
    for start in range(0, len(text) - 1, _BLOCK_BYTES):
        following = text[start + 1 : start + 1 + _BLOCK_BYTES]
        block = text[start : start + len(following)]
        is_end = (block == _NEWLINE) | ((block == _RETURN) & (following != _NEWLINE))
        found = np.flatnonzero(is_end | (block == delimiter))
        edges.append((found + start).astype(np.int32))
        ends_row.append(is_end[found])
    return np.concatenate(edges), np.concatenate(ends_row)


def _inside_quotes(text: Cells, edges: Cells) -> Cells:
    """Which delimiters and line ends belong to a quoted cell.

    Only a piece with an odd number of quotation marks changes that. If it starts with one, it
    opens or closes the quotation. If not, it closes it, or its mark is plain text, as in 5" tube.
    """
    is_quote = (text == _QUOTE).view(np.uint8)
    odd = np.flatnonzero(np.bitwise_xor.reduceat(is_quote, edges).view(bool))
    starts = edges[odd] + 1
    indented = np.flatnonzero(text[starts] == _SPACE)
    while len(indented):
        starts[indented] += 1
        indented = indented[text[starts[indented]] == _SPACE]
    flips = text[starts] == _QUOTE
    count = np.cumsum(flips)
    is_open = (count - np.maximum.accumulate(np.where(flips, 0, count))) % 2 == 1
    return np.repeat(np.append(False, is_open), np.diff(odd + 1, prepend=0, append=len(edges)))
