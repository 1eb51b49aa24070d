"""pandas and polars frames, through what the two have in common."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from powerprior.errors import InputError
from powerprior.tables.cells import Cells, Indices, Sheet


class Frame(Sheet):
    """A copy of a data frame. Its column names are not among its rows."""

    def __init__(self, frame: Any) -> None:
        if not (hasattr(frame, "to_numpy") and hasattr(frame, "columns")):
            raise InputError(
                f"a table must be a file's path or a data frame, got a {type(frame).__name__}"
            )
        levels = frame.index.names if hasattr(frame, "reset_index") else ()
        named = [name for name in levels if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(named) if named else copy.copy(frame)
        self.names = list(self._frame.columns)
        self.lengths = np.full(len(frame), len(self.names))

    def column(self, index: int, rows: Indices) -> Cells:
        cells = getattr(self._frame, "iloc", self._frame)[:, index].to_numpy()[rows]
        if cells.ndim == 1 and cells.dtype.kind in "fiubO":
            return np.asarray(cells)
        return np.array([None if str(cell) == "NaT" else str(cell) for cell in cells], object)
