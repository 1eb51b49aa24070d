"""The files and frames of one trial, and what is said of how each was read."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs

from powerprior.basics.content import Printable
from powerprior.errors import InputError, within
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import WEIGHT
from powerprior.tables.cells import key_of
from powerprior.tables.files import read_bytes, read_file, read_frame
from powerprior.tables.groups import Group, group_rows
from powerprior.tables.lookalikes import check_one_arm, check_spelling, stray_arms
from powerprior.tables.records import Record, data_columns, find_layout, read_records
from powerprior.tables.selection import check_values, select, selecting_column, split_arms
from powerprior.tables.table import DataTable
from powerprior.tables.vocabulary import KEYS, Vocabulary


@attrs.frozen(kw_only=True, repr=False)
class TableUse(Printable):
    """How much of one file or frame an analysis used."""

    table: str
    rows_used: int
    rows_left_out: int
    #: The values that rows were selected by, and the columns of the selection that it lacks.
    where: dict[str, list[str]]
    where_absent: list[str]
    unused_columns: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain lists, numbers and text."""
        return attrs.asdict(self)

    def __str__(self) -> str:
        said = [f"{self.table}: {self.rows_used:,} row{'s' * (self.rows_used != 1)} used"]
        if self.where:
            rules = (f"{k} is {' or '.join(map(repr, v))}" for k, v in self.where.items())
            said[0] += f", where {' and '.join(rules)}; {self.rows_left_out:,} left out"
        said += [f"It has no column {name} to select on" for name in self.where_absent]
        if self.unused_columns:
            said.append(f"Columns not used: {', '.join(self.unused_columns)}")
        return ". ".join(said) + "."


def omissions(uses: Iterable[TableUse]) -> list[str]:
    """What an output says of its tables: nothing of one that was used whole."""
    return [str(use) for use in uses if use.where or use.where_absent or use.unused_columns]


@attrs.frozen(eq=False)
class InputTable:
    """One file or frame."""

    #: The file, and the sheet if it is a workbook.
    file: Path | None
    sheet: str | None
    _content: bytes | None
    #: All its rows.
    whole: DataTable
    #: The selected rows with their groups: once, or for each arm if a row holds both.
    parts: tuple[tuple[DataTable, tuple[Group, ...]], ...] = ()

    @property
    def name(self) -> str:
        if self.file is None:
            return " ".join(["the", *self.whole.given.values(), "data frame"])
        return f"{self.file}" + f", sheet {self.sheet!r}" * bool(self.sheet)

    @property
    def sha256(self) -> str | None:
        """The hash of the file as it was read, or None for a frame."""
        return None if self._content is None else hashlib.sha256(self._content).hexdigest()

    def use(self, models: Iterable[Model]) -> TableUse:
        """The rows that were left out, and the columns that none of `models` reads."""
        whole, where = self.whole, self.whole.vocabulary.where
        selectors = {name: selecting_column(whole, name) for name in where}
        used = {*selectors.values(), *map(whole.find, set(KEYS) - {"arm"})}
        for model in models:
            used.update([whole.find("arm")] * (not model.holds_both_arms))
            for part, _ in self.parts:
                layout = find_layout(model, part)
                used.update(map(part.index, data_columns(layout, part) if layout else ()))
        first, *others = (part.sheet.rows.index for part, _ in self.parts)
        rows = len(first.union(others[0]) if others else first)
        return TableUse(
            table=self.name,
            rows_used=rows,
            rows_left_out=len(whole) - rows,
            where={name: list(where[name]) for name in where if selectors[name] is not None},
            where_absent=[name for name in where if selectors[name] is None],
            unused_columns=[c for k, c in enumerate(whole.sheet.header) if c and k not in used],
        )


def read_tables(
    given: Sequence[tuple[Any, str | None]],
    vocabulary: Vocabulary,
    sheet: str | None,
    encoding: str | None,
) -> tuple[InputTable, ...]:
    """Each path or frame, as the source that it is given with or else by its column `source`."""
    tables = [_opened(table, source, vocabulary, sheet, encoding) for table, source in given]
    _check_no_copies(tables)
    seen: dict[str, dict[str, str]] = {}
    selected = []
    with within(", ".join(table.name for table in tables)):
        vocabulary.check_columns([table.whole.sheet.header for table in tables])
    for table, title in zip(tables, _titles(tables), strict=True):
        with within(table.name):
            _check_has_data(table.whole)
            check_spelling(table.whole, [], ["arm", "censored", WEIGHT])
            selected.append(attrs.evolve(select(table.whole, seen), title=title))
    check_values(dict(vocabulary.where), seen)
    for place, (table, rows) in enumerate(zip(tables, selected, strict=True)):
        with within(table.name):
            if not len(rows):
                raise InputError(f"no row meets all of the selection {dict(vocabulary.where)}")
            parts = tuple((part, group_rows(part)) for part in split_arms(rows))
        tables[place] = attrs.evolve(table, parts=parts)
    return tuple(tables)


def read_all(model: Model, tables: Sequence[InputTable]) -> list[Record]:
    """Every table's studies, with the checks that no table can make alone."""
    records, strays = [], []
    holders: dict[tuple[str, str], InputTable] = {}
    for table in tables:
        for part, groups in table.parts:
            with within(table.name):
                own = read_records(model, part, groups)
            records += own
            for record in own:
                name = record.source == "historical" and record.study.study
                if name and holders.setdefault((record.arm, key_of(name)), table) is not table:
                    other = holders[record.arm, key_of(name)].name
                    raise InputError(
                        f"two historical studies are named {name!r}, in {other} and {table.name}"
                    )
            layout = find_layout(model, part)
            used = list(map(part.index, data_columns(layout, part))) if layout else []
            strays.append((table.name, list(stray_arms(part, used))))
    if not model.holds_both_arms:
        check_one_arm(
            strays, len(tables) > 1 and any(p.has_arms for t in tables for p, _ in t.parts)
        )
    return records


def _opened(
    table: Any, source: str | None, vocabulary: Vocabulary, sheet: str | None, encoding: str | None
) -> InputTable:
    file, content = None, None
    if isinstance(table, str | os.PathLike):
        file = Path(table)
        with within(str(file)):
            content = read_bytes(file)
            sheet, cells = read_file(content, vocabulary, sheet, encoding)
    else:
        sheet, cells = None, read_frame(table)
    given = {"source": source} if source else {}
    return InputTable(file, sheet, content, DataTable(cells, vocabulary, given=given))


def _check_has_data(table: DataTable) -> None:
    if not (table.given or table.has("source")):
        headings = ", ".join(map(repr, [name for name in table.names if name][:30]))
        raise InputError(
            f"it needs a column for 'source', which says historical or current, and has "
            f"{headings}; give the files with --historical and --current, or use --column "
            "YOURS=source (historical=, current= and columns= in Python)"
        )
    if not len(table):
        raise InputError("it has no rows of data")


def _check_no_copies(tables: Sequence[InputTable]) -> None:
    firsts: dict[Path | str | None, InputTable] = {}
    for table in tables:
        # A few rows can be equal by chance.
        digests = [table.sha256] if len(tables) > 1 and len(table.whole) >= 10 else []
        for key in [table.file.resolve(), *digests] if table.file else ():
            if (first := firsts.setdefault(key, table)) is not table:
                how = "given twice" if isinstance(key, Path) else f"a copy of {first.name}"
                raise InputError(f"{table.name} is {how}, so its patients would count twice")


def _titles(tables: Sequence[InputTable]) -> list[str]:
    """The name of each historical file, with as much of its path as tells it from the others."""
    files = [t.file if t.whole.given.get("source") == "historical" else None for t in tables]
    stems = [file.stem if file else "" for file in files]
    folders = [f"{file.parent.name}/{file.stem}".lstrip("/") if file else "" for file in files]
    paths = [str(file or "") for file in files]
    return [
        next((names[k] for names in (stems, folders) if names.count(names[k]) == 1), paths[k])
        for k in range(len(files))
    ]
