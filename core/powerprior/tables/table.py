"""A sheet with its header found: columns of labels and of numbers, by name."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from powerprior.errors import InputError, unknown
from powerprior.tables.cells import (
    CellGrid,
    Cells,
    Distinct,
    Indices,
    Unusable,
    are_empty,
    distinct,
    first_rows,
    key_of,
    text_of,
)
from powerprior.tables.frames import Frame
from powerprior.tables.numerals import Notation
from powerprior.tables.vocabulary import KEYS, Vocabulary


class DataTable:
    """The rows below a header that are not empty. A row's place counts only those."""

    def __init__(
        self, sheet: CellGrid | Frame, vocabulary: Vocabulary, decimal: str | None = None
    ) -> None:
        self._sheet, self._vocabulary, self._decimal = sheet, vocabulary, decimal
        header, start = (sheet.names, 0) if isinstance(sheet, Frame) else _header(sheet, vocabulary)
        self._header = [text_of(name) for name in header]
        #: Our name for each column, spelled as in the file where the user gave none.
        self.names = vocabulary.renamed(header)
        self._keys = [key_of(name) for name in self.names]
        known = set(map(key_of, self._header))
        for name in [*vocabulary.columns, *(c for c in vocabulary.labels if not self.has(c))]:
            if key_of(name) not in known:
                raise unknown("column", name, filter(None, self._header))
        self._rows = np.arange(start, len(sheet.lengths))
        self._sources: Distinct | None = None
        self._skip_empty_rows()

    def __len__(self) -> int:
        return len(self._rows)

    def has(self, name: str) -> bool:
        return key_of(name) in self._keys

    def where(self, place: int | np.integer, name: str | None = None) -> str:
        """A row as a spreadsheet numbers it, and a column as the user named it."""
        column = "" if name is None else f", column {self._header[self._index(name)]!r}"
        return f"row {self._rows[place] + 1}{column}"

    def labels(self, name: str, read: Callable[[str], str]) -> tuple[tuple[str, ...], Indices]:
        """A column's labels after `read`, each as first spelled, and each row's place in them."""
        known = self._sources if name == "source" else None
        found, codes = known or distinct(self._sheet.column(self._index(name), self._rows))
        cells = (
            [v.label if isinstance(v, Unusable) and v.label is not None else v for v in found],
            codes,
        )
        values, codes = self._read(
            name, lambda value: read(text_of(value)), cells, range(len(self))
        )
        spelled: dict[str, tuple[int, str]] = {}
        places = np.zeros(max(values) + 1, np.intp)
        for code, label in values.items():
            places[code] = spelled.setdefault(key_of(label), (len(spelled), label))[0]
        return tuple(label for _, label in spelled.values()), places[codes]

    def numbers(self, names: Sequence[str]) -> dict[str, Cells]:
        """Columns of numbers or of flags, all under one decimal mark."""
        columns = {name: self._sheet.column(self._index(name), self._rows) for name in names}
        if self._decimal:
            notation = Notation(self._decimal, groups=True)
        else:
            notation = Notation.of(list(columns.values()), self._sheet.usual_mark)
        return {name: self._numbers(name, cells, notation) for name, cells in columns.items()}

    def _numbers(self, name: str, cells: Cells, notation: Notation) -> Cells:
        # Very short cells have few distinct values, and reading those alone is faster.
        by_value = self._meanings(name) or cells.itemsize <= 2
        numbers = np.full(len(cells), np.nan) if by_value else notation.read_plain(cells)
        rest = np.flatnonzero(np.isnan(numbers))
        if len(rest):
            values, codes = self._read(name, notation.read, distinct(cells[rest]), rest)
            kinds = set(map(type, values.values()))
            if bool in kinds:
                numbers = numbers.astype(
                    bool if kinds == {bool} and len(rest) == len(self) else object
                )
            in_order = [values[code] for code in sorted(values)]
            numbers[rest] = np.array(in_order, numbers.dtype)[codes]
        return numbers

    def sample(self, name: str) -> set[str]:
        """The values, as keys, in a few hundred evenly spaced rows of a column."""
        return self._sample(self._index(name))

    def _sample(self, index: int) -> set[str]:
        cells = self._sheet.column(index, self._rows[:: len(self) // 300 + 1])
        return set(map(key_of, distinct(cells)[0]))

    def check_not_misnamed(self, name: str, headings: str, label: str | None = None) -> None:
        """Refuse to go without an optional column that seems to be there under another heading."""
        for index, key in enumerate(() if self.has(name) else self._keys):
            if key in (*KEYS, "unused"):
                continue
            values = self._sample(index)
            theirs = self._header[index]
            if key != key_of(theirs) and difflib.get_close_matches(key, [key_of(name)], 1, 0.75):
                raise InputError(
                    f"the column {theirs!r} is given as {key!r}; did you mean {name!r}?"
                )
            if label in values or (re.fullmatch(headings, key) and len(values) > 1):
                raise InputError(
                    f"the column {theirs!r} looks like {name!r}; say so with --column "
                    f"'{theirs}={name}', or use --column '{theirs}=unused' (columns= in Python)"
                )

    def check_row_lengths(self) -> None:
        """Refuse a row whose cells may have moved to other columns."""
        lengths, width = self._sheet.lengths[self._rows], len(self._header)
        last = max(index for index, name in enumerate(self._header) if name)
        ends = self._sample(last)
        long = np.flatnonzero(lengths > width)
        # Empty cells past the header do no harm, unless a split number can have pushed one there.
        spare = (
            long
            if (all(ends) and last == width - 1) or lengths.min() == lengths.max()
            else long[:0]
        )
        faulty = np.setdiff1d(long, self._empty(spare, range(width, lengths.max(initial=0))), True)
        # Editors drop empty cells from a row's end. That can be a lost number only if numbers
        # are what stands there.
        if any(end[-1:].isdigit() for end in ends):
            faulty = np.append(faulty, np.flatnonzero(lengths <= last))
        if len(faulty):
            place = faulty.min()
            hint = "quote a cell that holds the separator" if place in long else "remove any notes"
            raise InputError(
                f"{self.where(place)} has {lengths[place]} cell(s), and the header has {width}; "
                f"fill each column once, and {hint}"
            )

    def _skip_empty_rows(self) -> None:
        places = np.arange(len(self))
        if self.has("source"):  # read in any case, and seldom empty
            self._sources = distinct(self._sheet.column(self._index("source"), self._rows))
            places = places[are_empty(self._sources)]
        empty = self._empty(places, range(self._sheet.lengths.max(initial=0)))
        self._rows = np.delete(self._rows, empty)
        self._sources = self._sources and (self._sources[0], np.delete(self._sources[1], empty))

    def _empty(self, places: Indices, columns: range) -> Indices:
        """Those of `places` that have nothing in these columns."""
        for index in columns:
            if not len(places):
                break
            places = places[are_empty(distinct(self._sheet.column(index, self._rows[places])))]
        return places

    def _read(
        self, name: str, read: Callable[[Any], Any], cells: Distinct, places: Indices | range
    ) -> tuple[dict[int, Any], Indices]:
        """`read` of each value in these cells, by its code and in order of first occurrence."""
        meanings = self._meanings(name)
        values, codes = cells
        firsts = first_rows(codes, len(values))
        results = {}
        for code in np.argsort(firsts)[: np.count_nonzero(firsts < len(codes))].tolist():
            value = values[code]
            try:
                if isinstance(value, Unusable):
                    raise InputError(f"it holds {value}")
                results[code] = read(meanings.get(key_of(value), value) if meanings else value)
            except InputError as error:
                raise InputError(f"{self.where(places[firsts[code]], name)}: {error}") from None
        return results, codes

    def _meanings(self, name: str) -> dict[str, Any]:
        return self._vocabulary.meanings(name, self._header[self._index(name)])

    def _index(self, name: str) -> int:
        places = [index for index, key in enumerate(self._keys) if key == key_of(name)]
        if len(places) > 1:
            raise InputError(f"columns {places[0] + 1} and {places[1] + 1} are both {name!r}")
        return places[0]


def _header(sheet: CellGrid, vocabulary: Vocabulary) -> tuple[list[Any], int]:
    """The header and the row below it. No row of data may hide above it, or inside a cell."""
    head = sheet.head()
    scores = [vocabulary.header_score(row) for row in head]
    if not any(count for _, count in scores):
        raise InputError("it is empty")
    index = scores.index(max(scores))
    for above, row in enumerate(head[:index]):
        if scores[above][1] >= scores[index][1] - 1 and vocabulary.has_source(row):
            raise InputError(f"row {above + 1} has data, but the header is in row {index + 1}")
    # Two stray quotation marks, such as ditto marks, would hide the rows between them.
    for number in sheet.multiline:
        for cell in sheet.row(number):
            pieces = re.split(r'[,;\t|"\r\n]', str(cell))
            if len(pieces) >= len(head[index]) and vocabulary.has_source(pieces):
                raise InputError(f"row {number + 1} has a quotation mark that takes in other rows")
    # R's write.table numbers the rows under no heading, so each heading stands one too early.
    header, first = head[index], next(iter(head[index + 1 :]), [])
    if len(first) == len(header) + 1 and str(first[0]).isdigit():
        cells = dict(zip(map(key_of, vocabulary.renamed(header)), first[1:], strict=True))
        header = [None, *header] if vocabulary.has_source([cells.get("source")]) else header
    return header, index + 1
