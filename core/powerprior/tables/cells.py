"""Cells of a file or a frame, before anything is known of their meaning."""

from __future__ import annotations

import re
import unicodedata
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Cells = NDArray[Any]
Indices = NDArray[np.intp]

#: The largest file, and the largest content of a workbook, that is read.
MOST_BYTES = 500_000_000
MOST_CELLS = 50_000_000
#: How far down the header can be.
HEAD_ROWS = 100

_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f]")


@attrs.frozen(eq=False)
class Sheet:
    """A header, and the rows below it that are not empty."""

    header: list[str]
    #: Its columns count from 0, and its index is each row's number in the file, less 1.
    rows: pd.DataFrame
    #: The decimal mark of a number that can be read both ways, if the format has one.
    usual_mark: str | None = "."

    @classmethod
    def of(cls, header: list[Any], rows: pd.DataFrame, mark: str | None = ".") -> Sheet:
        empty = are_empty(rows)
        return cls(list(map(text_of, header)), rows[~empty] if empty.any() else rows, mark)


@attrs.frozen
class Unusable:
    """A cell that is not empty, and has no value."""

    cause: str
    #: What it stands for in a column of labels, if anything.
    label: Any = None

    def __str__(self) -> str:
        return self.cause


def value_of(cell: Any) -> Any:
    """A cell without its outer spaces, or None if it is empty."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        return cell.strip().strip("\0\ufeff\u200b") or None
    if isinstance(cell, np.number | np.bool_) and not isinstance(cell, np.timedelta64):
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


def code_of(value: Any) -> str:
    """The same for a label. Some programs write the code 8 as 8.0. The code 008 is another one."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", key_of(value))


def is_text(cells: pd.Series) -> bool:
    import pandas as pd

    return cells.dtype == object and pd.api.types.infer_dtype(cells, skipna=False) == "string"


def distinct(cells: pd.Series) -> tuple[list[Any], Indices]:
    """The values in a column, in order of first occurrence, and each cell's place among them."""
    has_only_text = is_text(cells)
    if cells.dtype == object and not has_only_text:
        # These go by their printed form: True equals 1, and a list has no hash.
        codes = cells.map(repr).factorize()[0]
        found = cells.iloc[np.unique(codes, return_index=True)[1]].tolist()
    else:
        codes, index = cells.factorize(use_na_sentinel=has_only_text)
        found = index.tolist()
    return list(map(value_of, found)), codes


def are_empty(rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows have nothing in any column."""
    empty = np.ones(len(rows), bool)
    for name in rows:
        values, codes = distinct(rows[name] if empty.all() else rows[name][empty])
        empty[empty] = np.array([value is None for value in values], bool)[codes]
        if not empty.any():
            break
    return empty
