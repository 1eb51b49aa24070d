"""The one tidy table that results come in."""

from __future__ import annotations

import csv
import html
import io
import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, overload

import attrs
import numpy as np

from powerprior.basics import output, text
from powerprior.basics.text import Printable
from powerprior.errors import UnsupportedError, unknown

if TYPE_CHECKING:
    import pandas

Cell = str | float | bool | None
#: A longer table shows only its first and last rows as a prompt's or a notebook's echo.
_MOST_ECHOED = 60
_FORMULA_STARTS = ("=", "+", "-", "@")


@attrs.frozen(repr=False, kw_only=True)
class ResultTable(Printable, Sequence[dict[str, Cell]]):
    """Named columns of text, numbers and booleans. None is a cell without a value.

    `table["estimate"]` is a column, `table[0]` is a row as a dictionary, and a loop goes over the
    rows. Printing rounds; every other way out keeps full precision.
    """

    #: What the table holds, as its JSON names it.
    kind: str
    #: The columns' names.
    columns: tuple[str, ...]
    _cells: tuple[tuple[Cell, ...], ...]
    #: A line above the table, and sentences below it.
    title: str = ""
    notes: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    #: Columns that are saved, but not printed.
    hidden: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])

    @classmethod
    def of(cls, kind: str, rows: Iterable[Mapping[str, Any]], **others: Any) -> Self:
        """A table from one mapping for each row. `others` are the remaining fields."""
        rows = list(rows)
        columns = tuple(dict.fromkeys(name for row in rows for name in row))
        cells = tuple(tuple(_plain(row.get(name)) for name in columns) for row in rows)
        return cls(kind=kind, columns=columns, cells=cells, **others)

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
        """The table as a data frame."""
        try:
            import pandas
        except ImportError:
            raise UnsupportedError("to_pandas needs pandas: pip install pandas") from None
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
        """The table as JSON text, which is also saved at `path` if one is given."""
        return _saved(output.to_json(self.kind, self.to_dict()) + "\n", path)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """The table as CSV text, which is also saved at `path` if one is given.

        Text that a spreadsheet would run as a formula gets an apostrophe in front.
        """
        buffer = io.StringIO()
        csv.writer(buffer).writerows(map(_inert, row) for row in (self.columns, *self._cells))
        return _saved(buffer.getvalue(), path)

    def to_html(self, most_rows: int | None = None) -> str:
        """The printed table as an HTML fragment, with all text escaped."""

        def tagged(tag: str, content: str, attributes: str = "") -> str:
            return (
                f"<{tag}{attributes}>{html.escape(content)}</{tag}>"
                if content
                else f"<{tag}></{tag}>"
            )

        def line(tag: str, cells: list[str]) -> str:
            return f"<tr>{''.join(map(tagged, [tag] * len(cells), cells, sides))}</tr>"

        (headings, *rows), is_text = self._printed(most_rows)
        sides = [f' style="text-align: {"left" if left else "right"}"' for left in is_text]
        caption = tagged("caption", self.title) if self.title else ""
        body = "\n".join(line("td", row) for row in rows)
        table = (
            f"<table>{caption}<thead>{line('th', headings)}</thead><tbody>{body}</tbody></table>"
        )
        return "\n".join([table, *(tagged("p", note) for note in self.notes)])

    def _repr_html_(self) -> str:
        return self.to_html(_MOST_ECHOED)

    def __str__(self) -> str:
        return self._text(None)

    def __repr__(self) -> str:
        return self._text(_MOST_ECHOED)

    def _text(self, most_rows: int | None) -> str:
        rows, is_text = self._printed(most_rows)
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        padded = [
            [c.ljust(w) if left else c for c, w, left in zip(row, widths, is_text, strict=True)]
            for row in rows
        ]
        notes = (textwrap.fill(note, 100, subsequent_indent="  ") for note in self.notes)
        table = text.table(padded, left=0) if widths else "(no rows)"
        return "\n\n".join(filter(None, [self.title, table, "\n".join(notes)]))

    def _printed(self, most_rows: int | None) -> tuple[list[list[str]], list[bool]]:
        """The headings and rows as text, without empty columns, and which columns hold text."""
        names = [n for n in self.columns if n not in self.hidden and set(self[n]) - {None, ""}]
        rows = [[self.shown(name, row) for name in names] for row in self]
        if most_rows is not None and len(rows) > most_rows:
            rows[most_rows // 2 : len(rows) - most_rows // 2] = [["..."] * len(names)]
        is_text = [any(isinstance(cell, str | bool) for cell in self[name]) for name in names]
        return [[name.replace("_", " ") for name in names], *rows], is_text

    def shown(self, column: str, row: Mapping[str, Cell]) -> str:
        """One cell as it is printed."""
        cell = row[column]
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        if isinstance(cell, float):
            return f"{cell:.0e}" if cell and column == "numerical_error" else text.number(cell)
        return "" if cell is None else " ".join(str(cell).split())


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _inert(cell: Cell) -> Cell:
    runs = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if runs else cell


def _saved(content: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        output.write_whole(path, content)
    return content
