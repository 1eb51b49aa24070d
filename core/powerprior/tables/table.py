"""A sheet with its header found: columns of labels and of numbers, by name."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from powerprior.errors import InputError, unknown
from powerprior.tables.cells import (
    Cells,
    Indices,
    Sheet,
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


class Table:
    """The rows below a header that are not empty. A row's place counts only those."""

    def __init__(self, sheet: Sheet, vocabulary: Vocabulary, decimal: str | None = None) -> None:
        self._sheet, self._vocabulary, self._decimal = sheet, vocabulary, decimal
        header, start = (sheet.names, 0) if isinstance(sheet, Frame) else self._find_header()
        self._header = [text_of(name) for name in header]
        #: Our name for each column, spelled as in the file where the user gave none.
        self.names = vocabulary.renamed(header)
        self._keys = [key_of(name) for name in self.names]
        known = set(map(key_of, self._header))
        for name in [*vocabulary.columns, *(c for c in vocabulary.labels if not self.has(c))]:
            if key_of(name) not in known:
                raise unknown("column", name, filter(None, self._header))
        self._rows = np.arange(start, len(sheet.lengths))
        self._distinct: dict[int, tuple[list[Any], Indices]] = {}
        self._skip_empty_rows()
        self._check_quotations()

    def __len__(self) -> int:
        return len(self._rows)

    def has(self, name: str) -> bool:
        return key_of(name) in self._keys

    def where(self, place: int | np.integer, name: str | None = None) -> str:
        """A row as a spreadsheet numbers it, and a column as the user named it."""
        column = "" if name is None else f", column {self._header[self._index(name)]!r}"
        return f"row {self._rows[place] + 1}{column}"

    def labels(
        self, name: str, read: Callable[[str], str] = str
    ) -> tuple[tuple[str, ...], Indices]:
        """A column's labels after `read`, each as first spelled, and each row's place in them."""
        values, codes = self._read(name, lambda value: read(text_of(value)))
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
        for name, cells in columns.items():
            # Very short cells have few distinct values, and reading those alone is faster.
            by_value = self._meanings(name) or cells.itemsize <= 2
            numbers = None if by_value else notation.read_plain(cells)
            if numbers is None:
                values, codes = self._read(name, notation.read, cells)
                kinds = set(map(type, values.values()))
                dtype = bool if kinds == {bool} else object if bool in kinds else float
                numbers = np.array(list(values.values()), dtype)[np.argsort(list(values))][codes]
            columns[name] = numbers
        return columns

    def _sample(self, index: int) -> list[Any]:
        """The values in a few hundred evenly spaced rows of a column."""
        return distinct(self._sheet.column(index, self._rows[:: len(self) // 300 + 1]))[0]

    def check_not_misnamed(self, name: str, headings: str, label: str | None = None) -> None:
        """Refuse to go without an optional column that seems to be there under another heading."""
        for index, key in enumerate(() if self.has(name) else self._keys):
            if key in (*KEYS, "unused"):
                continue
            values = set(map(key_of, self._sample(index)))
            if label in values or (re.fullmatch(headings, key) and len(values) > 1):
                theirs = self._header[index]
                raise InputError(
                    f"the column {theirs!r} looks like {name!r}; say so with --column "
                    f"'{theirs}={name}', or use --column '{theirs}=unused' (columns= in Python)"
                )

    def check_row_lengths(self) -> None:
        """Refuse a row whose cells may have moved to other columns."""
        lengths, width = self._sheet.lengths[self._rows], len(self._header)
        long = np.flatnonzero(lengths > width)
        faulty = np.setdiff1d(long, self._empty(long, range(width, lengths.max(initial=0))), True)
        # Editors drop empty cells from a row's end. That can be a lost number only if numbers
        # are what stands there.
        last = max(index for index, name in enumerate(self._header) if name)
        short = np.flatnonzero(lengths <= last)
        if len(short) and any(text_of(value)[-1:].isdigit() for value in self._sample(last)):
            faulty = np.append(faulty, short)
        if len(faulty):
            place = faulty.min()
            hint = "quote a cell that holds the separator" if place in long else "remove any notes"
            raise InputError(
                f"{self.where(place)} has {lengths[place]} cell(s), and the header has {width}; "
                f"fill each column once, and {hint}"
            )

    def _find_header(self) -> tuple[list[Any], int]:
        head = self._sheet.head()
        scores = [self._vocabulary.header_score(row) for row in head]
        if not any(count for _, count in scores):
            raise InputError("it is empty")
        index = scores.index(max(scores))
        for above, row in enumerate(head[:index]):
            if scores[above][1] >= scores[index][1] - 1 and self._vocabulary.has_source(row):
                raise InputError(f"row {above + 1} has data, but the header is in row {index + 1}")
        return head[index], index + 1

    def _check_quotations(self) -> None:
        """Two stray quotation marks, such as ditto marks, would hide the rows between them."""
        for row in self._sheet.multiline:
            for cell in self._sheet.row(row):
                pieces = re.split(r'[,;\t|"\r\n]', str(cell))
                if len(pieces) >= len(self.names) and self._vocabulary.has_source(pieces):
                    raise InputError(f"row {row + 1} has a quotation mark that takes in other rows")

    def _skip_empty_rows(self) -> None:
        places = np.arange(len(self))
        if self.has("source"):  # read in any case, and seldom empty
            index = self._index("source")
            values, codes = self._distinct[index] = distinct(self._sheet.column(index, self._rows))
            places = places[np.array([value is None for value in values], bool)[codes]]
        empty = self._empty(places, range(self._sheet.lengths.max(initial=0)))
        self._rows = np.delete(self._rows, empty)
        self._distinct = {
            k: (v, np.delete(codes, empty)) for k, (v, codes) in self._distinct.items()
        }

    def _empty(self, places: Indices, columns: range) -> Indices:
        """Those of `places` that have nothing in these columns."""
        for index in columns:
            if not len(places):
                break
            places = places[are_empty(self._sheet.column(index, self._rows[places]))]
        return places

    def _read(
        self, name: str, read: Callable[[Any], Any], cells: Cells | None = None
    ) -> tuple[dict[int, Any], Indices]:
        """`read` of each value in a column, by its code and in order of first occurrence."""
        index, meanings = self._index(name), self._meanings(name)
        values, codes = self._distinct.get(index) or distinct(
            self._sheet.column(index, self._rows) if cells is None else cells
        )
        firsts = first_rows(codes, len(values))
        results = {}
        for code in np.argsort(firsts)[: np.count_nonzero(firsts < len(codes))].tolist():
            value = values[code]
            try:
                if isinstance(value, Unusable):
                    raise InputError(f"it holds {value}")
                results[code] = read(meanings.get(key_of(value), value) if meanings else value)
            except InputError as error:
                raise InputError(f"{self.where(firsts[code], name)}: {error}") from None
        return results, codes

    def _meanings(self, name: str) -> dict[str, Any]:
        return self._vocabulary.meanings(name, self._header[self._index(name)])

    def _index(self, name: str) -> int:
        places = [index for index, key in enumerate(self._keys) if key == key_of(name)]
        if len(places) > 1:
            raise InputError(f"columns {places[0] + 1} and {places[1] + 1} are both {name!r}")
        return places[0]
