"""Text files. pandas splits them; here we find the header, and refuse rows that are out of line."""

from __future__ import annotations

import csv
import io
import itertools
import re
from typing import Any

import numpy as np

from powerprior.errors import InputError
from powerprior.tables.cells import (
    HEAD_ROWS,
    MOST_CELLS,
    Indices,
    Sheet,
    are_empty,
    distinct,
    key_of,
    value_of,
)
from powerprior.tables.vocabulary import Vocabulary

# A few accented letters cannot tell one code page from another, so only the usual one is here.
_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"
_EXAMINED = 5_000_000
_SEPARATORS = ",;\t|"


def read_delimited(raw: bytes, encoding: str | None, vocabulary: Vocabulary) -> Sheet:
    """The cells of a text file."""
    import pandas as pd

    text = _decoded(raw, encoding)
    start = text[: csv.field_size_limit()]
    separator = _separator(start, vocabulary)
    stream = io.StringIO(start)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    head, ends = [], []
    for cells in itertools.islice(reader, HEAD_ROWS):
        head.append(list(map(value_of, cells)))
        ends.append(stream.tell())
    top = vocabulary.find_header(head)
    header, below = head[top], [row for row in head[top + 1 :] if any(row)]
    if _has_row_names(header, below, separator, start, vocabulary):
        header = [None, *header]
    width, lines = max(map(len, [header, *head[top:]])), text.count("\n", ends[top])
    if width * lines > len(text) + MOST_CELLS:
        raise InputError(f"it spans more than the limit of {MOST_CELLS:,} cells")
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    usual = None if separator == ";" else "."
    try:
        rows = pd.read_csv(
            io.BytesIO(text[ends[top] :].encode(errors="replace")),
            sep=separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError:
        lengths = _lengths(text, separator)
        for row in np.flatnonzero(lengths[top:] > width).tolist():
            raise _out_of_line(top + row, lengths[top + row], len(header)) from None
        raise InputError(f"row {len(lengths)} opens a quotation mark that never closes") from None
    rows.index += top + 1
    sheet = Sheet.of(header, rows, usual)
    if len(rows) < lines:
        _check_quotes(sheet, separator, vocabulary)
    _check_lengths(sheet, text, separator)
    return sheet


def _decoded(raw: bytes, encoding: str | None) -> str:
    import chardet

    found = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=_EXAMINED)
    name = encoding or found["encoding"]
    if name is None:
        raise InputError("it is neither text nor an xlsx, SAS or Parquet file; save it as CSV")
    try:
        # An escape keeps apart the names that differ in a byte of another code page.
        errors = "strict" if encoding else "backslashreplace"
        text = io.TextIOWrapper(io.BytesIO(raw), str(name), errors).read()
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}; an example is cp1251") from None
    except UnicodeError:
        raise InputError(f"it is neither a workbook nor text in {encoding}") from None
    text = text.removeprefix("\ufeff").rstrip("\0\x1a")
    if "\0" in text:  # pandas would end the cell there
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"line {line} has a zero byte, so the file is damaged or is not text")
    return text if text.endswith("\n") else text + "\n"


def _separator(text: str, vocabulary: Vocabulary) -> str:
    """The one that gives the best header."""

    def score(separator: str) -> tuple[Any, ...]:
        lines = text.splitlines()[:HEAD_ROWS]
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        if separator == " ":  # also in any title, but that is not as wide as the row below it
            pairs = itertools.pairwise(rows)
            rows = [a for a, b in pairs if len(b) >= len(a) and not {*"".join(a)} & {*_SEPARATORS}]
        best = max(map(vocabulary.header_score, rows), default=(0, 0))
        # These settle it for a single column, after R's row names or with decimal commas.
        follows_quotes = any(re.match(f'"[^"]*"{re.escape(separator)}', line) for line in lines)
        is_plausible = separator != " " or best[0] > 0 or follows_quotes
        return is_plausible, *best, follows_quotes, separator != vocabulary.decimal

    return max(_SEPARATORS + " ", key=score)


def _has_row_names(
    header: list[Any], below: list[list[Any]], separator: str, text: str, vocabulary: Vocabulary
) -> bool:
    """R's write.table gives its row names no heading, so each heading stands one too early."""
    if not below or len(below[0]) != len(header) + 1:
        return False
    names, keys = [row[0] for row in below], list(map(key_of, vocabulary.renamed(header)))
    is_quoted = f'\n"{names[0]}"{separator}' in text
    if "source" in keys:
        is_shifted = vocabulary.has_source([below[0][keys.index("source") + 1]])
        return is_shifted and (is_quoted or str(names[0]).isdigit())
    # Between commas, 1,5 and 2,5 can as well be numbers.
    counts_up = separator != "," and names == [str(k + 1) for k in range(len(names))]
    return below[0][-1] is not None and (counts_up or (is_quoted and len({*names}) == len(names)))


def _lengths(text: str, separator: str) -> Indices:
    """The number of cells in each row, which pandas hides by filling the short ones."""
    lengths: list[int] = []
    try:
        lengths += map(
            len, csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        )
    except csv.Error:
        raise InputError(
            f"row {len(lengths) + 1} has a cell of over {csv.field_size_limit():,} characters, or "
            "opens a quotation mark that never closes"
        ) from None
    return np.array(lengths)


def _check_lengths(sheet: Sheet, text: str, separator: str) -> None:
    """Refuse a row whose cells may have moved to other columns."""
    rows, width = sheet.rows, len(sheet.header)
    last = max(index for index, name in enumerate(sheet.header) if name)
    ends = rows[last]
    has_gaps = not all(ends.tolist())
    # Editors drop empty cells from a row's end. That can be a lost number only if numbers are
    # what stands there.
    may_be_short = has_gaps and any(str(end)[-1].isdigit() for end in distinct(ends)[0])
    if not len(rows) or (rows.shape[1] == width and not may_be_short):
        return
    lengths = _lengths(text, separator)[rows.index]
    faulty = lengths > width
    # Empty cells past the header do no harm, unless a split number can have pushed one there.
    if (not has_gaps and last == width - 1) or lengths.min() == lengths.max():
        faulty &= ~are_empty(rows.iloc[:, width:])
    for place in np.flatnonzero(faulty | (may_be_short & (lengths <= last))).tolist():
        raise _out_of_line(rows.index[place], lengths[place], width)


def _out_of_line(row: int, length: int, width: int) -> InputError:
    hint = "quote a cell that holds the separator" if length > width else "remove any notes"
    hint += ", or leave out R's row names" * bool(length == width + 1)
    if width == 1:
        hint = "give --decimal , if the commas are decimal marks"
    return InputError(
        f"row {row + 1} has {length} cell(s), and the header has {width}; fill each column once, "
        f"and {hint}"
    )


def _check_quotes(sheet: Sheet, separator: str, vocabulary: Vocabulary) -> None:
    """Two stray quotation marks, such as ditto marks, would hide the rows between them."""
    has_sources = "source" in map(key_of, vocabulary.renamed(sheet.header))
    for _, cells in sheet.rows.items():
        for row, cell in cells[cells.str.contains("\n", regex=False)].items():
            pieces = cell.replace("\n", separator).split(separator)
            if len(pieces) > len(sheet.header) and (
                not has_sources or vocabulary.has_source(pieces)
            ):
                raise InputError(f"row {row + 1} has a quotation mark that takes in other rows")  # type: ignore[operator]
