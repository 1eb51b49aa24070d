"""The one tidy table that results come in."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, overload

import attrs
import numpy as np

from powerprior.basics import output, text
from powerprior.basics.content import Block, Printable, Text, TextTable, as_html, as_text
from powerprior.errors import unknown

if TYPE_CHECKING:
    import pandas

Cell = str | float | bool | None
#: A longer table shows only its first and last rows as a prompt's or a notebook's echo.
_MOST_ECHOED = 60
_WORDS = {"estimate": "mean", "lower": "2.5%", "upper": "97.5%", "max": "maximum"}
_WORDS |= {"ess": "ESS", "mse": "MSE", "one": "I"}
_FORMULA_STARTS = ("=", "+", "-", "@")


@attrs.frozen(repr=False, kw_only=True)
class ResultTable(Printable, Sequence[dict[str, Cell]]):
    """Named columns of text, numbers and booleans. None is a cell without a value.

    `table["estimate"]` is a column, `table[0]` is a row as a dictionary, and a loop goes over the
    rows. Printing rounds; every other way out keeps full precision.

    Attributes:
        kind: What the table holds, as its JSON names it.
        columns: The columns' names.
        title: A line above the table.
        notes: Sentences below it.
        labels: The columns that say which row is which. A row with a `reason` shows only those and
            that.
        hidden: Columns that are saved, but not printed.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> table = pp.compare({"none": fit.given(0), "full": fit.given(1)})
        >>> table["fit"], round(table[1]["estimate"], 3)
        (('none', 'full'), 0.328)
    """

    kind: str
    columns: tuple[str, ...]
    _cells: tuple[tuple[Cell, ...], ...]
    title: str = ""
    notes: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    labels: tuple[str, ...] = ()
    hidden: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])

    @classmethod
    def of(cls, kind: str, rows: Iterable[Mapping[str, Any]], **others: object) -> Self:
        """A table from its rows.

        Args:
            kind: What the table holds.
            rows: A mapping for each row. A column that a row lacks is None there.
            **others: Any of `title`, `notes`, `labels` and `hidden`.

        Returns:
            The table, with its columns in the order in which they first appear.

        Examples:
            >>> pp.ResultTable.of("power", [{"n": 50, "power": 0.8125}, {"n": 60, "power": 0.87}])
             n   power
            50  0.8125
            60    0.87
        """
        rows = list(rows)
        columns = tuple(dict.fromkeys(name for row in rows for name in row))
        cells = tuple(tuple(_plain(row.get(name)) for name in columns) for row in rows)
        fields: dict[str, Any] = others
        return cls(kind=kind, columns=columns, cells=cells, **fields)

    @property
    def rows(self) -> list[dict[str, Cell]]:
        """Each row as a dictionary."""
        return list(self)

    @overload
    def __getitem__(self, key: int) -> dict[str, Cell]: ...
    @overload
    def __getitem__(self, key: slice) -> list[dict[str, Cell]]: ...
    @overload
    def __getitem__(self, key: str) -> tuple[Cell, ...]: ...
    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, str):
            if key not in self.columns:
                raise unknown("column", key, self.columns)
            place = self.columns.index(key)
            return tuple(row[place] for row in self._cells)
        if isinstance(key, slice):
            return self.rows[key]
        return dict(zip(self.columns, self._cells[key], strict=True))

    def __iter__(self) -> Iterator[dict[str, Cell]]:
        return (self[place] for place in range(len(self)))

    def __len__(self) -> int:
        return len(self._cells)

    def to_pandas(self) -> pandas.DataFrame:
        """The table as a data frame, with every column."""
        import pandas

        return pandas.DataFrame(list(self._cells), columns=list(self.columns))

    def to_dict(self) -> dict[str, Any]:
        """The title, columns, rows and notes as plain dictionaries and lists."""
        return {
            "title": self.title,
            "columns": list(self.columns),
            "rows": self.rows,
            "notes": list(self.notes),
        }

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """The table as JSON, at full precision.

        Args:
            path: A file to save it in as well.

        Returns:
            The text: one object with the content of `to_dict`, the `kind` and the versions.

        Raises:
            InputError: The file cannot be written.

        Examples:
            >>> import json
            >>> table = pp.ResultTable.of("power", [{"n": 50, "power": 0.8125}])
            >>> json.loads(table.to_json())["rows"]
            [{'n': 50, 'power': 0.8125}]
        """
        return _saved(output.to_json(self.kind, self.to_dict()) + "\n", path)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """The table as CSV, with every column at full precision.

        Text that a spreadsheet would run as a formula gets an apostrophe in front.

        Args:
            path: A file to save it in as well.

        Returns:
            The text.

        Raises:
            InputError: The file cannot be written.

        Examples:
            >>> table = pp.ResultTable.of("power", [{"n": 50, "power": 0.8125}])
            >>> table.to_csv().splitlines()
            ['n,power', '50,0.8125']
        """
        buffer = io.StringIO()
        csv.writer(buffer).writerows(map(_inert, row) for row in (self.columns, *self._cells))
        return _saved(buffer.getvalue(), path)

    def to_html(self, most_rows: int | None = None) -> str:
        """The printed table as HTML.

        Args:
            most_rows: A longer table loses its middle rows. The default keeps all.

        Returns:
            A fragment, with all text escaped.

        Examples:
            >>> table = pp.ResultTable.of("power", [{"n": 50, "power": 0.8125}])
            >>> "<table" in table.to_html()
            True
        """
        return as_html(self.blocks(most_rows))

    def _repr_html_(self) -> str:
        return self.to_html(_MOST_ECHOED)

    def __repr__(self) -> str:
        return as_text(self.blocks(_MOST_ECHOED))

    def blocks(self, most_rows: int | None = None) -> Iterator[Block]:
        """The content, for a terminal, a notebook or a report.

        Args:
            most_rows: A longer table loses its middle rows. The default keeps all.

        Returns:
            The table without its hidden and empty columns, and then each note.

        Examples:
            >>> table = pp.ResultTable.of("power", [{"n": 50, "power": 0.8125}])
            >>> [type(block).__name__ for block in table.blocks()]
            ['TextTable']
        """
        left_out = *self.hidden, "reason"
        names = [n for n in self.columns if n not in left_out and set(self[n]) - {None, ""}]
        rows = [
            [*(self.shown(name, row) for name in (*self.labels, "reason"))]
            if row.get("reason")
            else [self.shown(name, row) for name in names]
            for row in self
        ]
        if most_rows is not None and len(rows) > most_rows:
            rows[most_rows // 2 : len(rows) - most_rows // 2] = [["..."] * len(names)]
        if rows and all(row.get("reason") for row in self):
            names = [*self.labels, "reason"]
        words = {i for i, n in enumerate(names) if any(isinstance(c, str | bool) for c in self[n])}
        headings = [name.replace("_", " ") for name in names]
        # A boundary's columns are named after a model's outcome, which must stay as it is.
        full = list(map(heading, names)) if words else ()
        table = TextTable(headings, rows, words, self.title, full)
        yield table if names else Text(" ".join(filter(None, [self.title, "(no rows)"])))
        yield from (Text(note, "note") for note in self.notes)

    def shown(self, column: str, row: Mapping[str, Cell]) -> str:
        """One cell as it is printed.

        Args:
            column: The column's name.
            row: The row, as a dictionary.

        Returns:
            The rounded text, which is empty for None.

        Examples:
            >>> table = pp.ResultTable.of("power", [{"n": 50, "power": 0.812345}])
            >>> table.shown("power", table[0])
            '0.8123'
        """
        cell = row[column]
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        if isinstance(cell, float):
            return text.error_text(cell) if column == "numerical_error" else text.number(cell)
        return "" if cell is None else " ".join(str(cell).split())


def heading(column: str) -> str:
    """A column's name as a page shows it."""
    words = " ".join(_WORDS.get(word, word) for word in column.split("_"))
    return words[:1].upper() + words[1:]


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _inert(cell: Cell) -> Cell:
    runs = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if runs else cell


def _saved(content: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        output.write_whole(path, content)
    return content
