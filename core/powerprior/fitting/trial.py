"""A trial's table: its studies by source and arm."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from powerprior import registry
from powerprior.basics.content import Block, Printable, Text, TextTable
from powerprior.errors import InputError, unknown, within
from powerprior.fitting.inputs import read_studies
from powerprior.fitting.power_prior import Fit, PowerPrior
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import Study
from powerprior.tables.cells import MOST_BYTES, CellGrid
from powerprior.tables.delimited import read_delimited
from powerprior.tables.frames import Frame
from powerprior.tables.groups import Group, group_rows
from powerprior.tables.numerals import MARKS
from powerprior.tables.records import (
    Record,
    data_columns,
    find_layout,
    missing_columns,
    read_records,
)
from powerprior.tables.table import DataTable
from powerprior.tables.vocabulary import ARMS, SOURCES, Vocabulary


@attrs.frozen(eq=False, repr=False, init=False)
class Trial(Printable):
    """The table `study, source, arm` and a model's own columns, with a row per study or patient.

    Args:
        table: The path of a CSV, TSV or xlsx file, or a pandas or polars frame.
        columns: Our name for each of your columns, such as `{"Responders": "events"}`.
        labels: What your labels mean, by column, such as `{"arm": {"Placebo": "control"}}`.
        sheet: A workbook's sheet, if several have a table.
        decimal: The decimal mark, "." or ",", if a number such as 1,236 leaves it open.
        encoding: A text file's encoding, if it is not Unicode or Western Windows.
    """

    #: The file that was read, or None for a frame.
    file: Path | None
    #: The sheet that was read, if the file is a workbook.
    sheet: str | None
    _content: bytes | None
    _table: DataTable
    _groups: tuple[Group, ...]
    _records: list[tuple[Model, list[Record]]] = attrs.field(init=False, factory=list)

    def __init__(
        self,
        table: Any,
        *,
        columns: Mapping[str, str] | None = None,
        labels: Mapping[str, Mapping[Any, Any]] | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> None:
        if decimal not in (None, *MARKS):
            raise InputError(f"decimal must be '.' or ',', got {decimal!r}")
        vocabulary = Vocabulary(columns or {}, labels or {})
        file = Path(table) if isinstance(table, str | os.PathLike) else None
        cells: CellGrid | Frame
        if file is None:
            content, sheet, cells = None, None, Frame(table)
        else:
            with within(_origin(file, None)):
                content = _read_bytes(file)
                sheet, cells = _read_cells(content, sheet, encoding, vocabulary)
        with within(_origin(file, sheet)):
            read = DataTable(cells, vocabulary, decimal)
            if not read.has("source"):
                raise missing_columns(read, [["source"]])
            self.__attrs_init__(file, sheet, content, read, group_rows(read))

    @property
    def sha256(self) -> str | None:
        """The SHA-256 hash of the file as it was read, or None for a frame."""
        return None if self._content is None else hashlib.sha256(self._content).hexdigest()

    @property
    def has_treatment(self) -> bool:
        """Whether any row is of the treatment arm."""
        return any(group.arm == "treatment" for group in self._groups)

    def matches(self, model: str | Model) -> bool:
        """Whether the table has the model's own columns."""
        return bool(self.columns(model))

    def columns(self, model: str | Model) -> frozenset[str]:
        """The columns of data that the model would read; none if the table lacks them."""
        layout = find_layout(registry.model(model), self._table)
        return frozenset(data_columns(layout, self._table) if layout else ())

    def studies(self, model: str | Model, source: str, arm: str = "control") -> tuple[Study, ...]:
        """The "historical" or "current" studies of one arm. A fault in any row is refused."""
        for kind, name, choices in ("source", source, SOURCES), ("arm", arm, ARMS):
            if name not in choices:
                raise unknown(kind, name, choices)
        model = registry.model(model)
        with within(_origin(self.file, self.sheet)):
            chosen = [each.study for each in self._read(model) if each[:2] == (source, arm)]
            return read_studies(model, chosen, source)

    def shaped(self, model: str | Model) -> Model:
        """The model in the shape of the whole table, so that both arms have its parameters."""
        model = registry.model(model)
        with within(_origin(self.file, self.sheet)):
            # In the order in which the control's fit meets them, whatever that of the rows.
            records = sorted(self._read(model), key=lambda r: (r.arm, SOURCES.index(r.source)))
            return model.for_studies([record.study for record in records])

    def prior(self, model: str | Model, arm: str = "control", **options: Any) -> PowerPrior:
        """One arm's power prior. The options are those of `PowerPrior`."""
        history = self.studies(model, "historical", arm)
        return PowerPrior(self.shaped(model), historical=history, **options)

    def fit(self, model: str | Model, arm: str = "control", **options: Any) -> Fit:
        """One arm's fit. The options are those of `PowerPrior`."""
        current = self.studies(model, "current", arm)
        if not current:
            with within(_origin(self.file, self.sheet)):
                raise InputError(f"it has no row whose source is current and whose arm is {arm}")
        return self.prior(model, arm, **options).update(current)

    def _read(self, model: Model) -> list[Record]:
        for known, records in self._records:
            if known == model:
                return records
        records = read_records(model, self._table, self._groups)
        self._records[:] = [*self._records[-7:], (model, records)]
        return records

    def blocks(self) -> list[Block]:
        rows = [
            (group.study, group.source, group.arm or ARMS[0], f"{len(group.places):,}")
            for group in self._groups
        ]
        columns = ", ".join(filter(None, self._table.names))
        origin = Text(f"Trial from {_origin(self.file, self.sheet)}")
        table = TextTable(("Study", "Source", "Arm", "Rows"), rows, 3)
        return [origin, Text(f"Columns: {columns}"), table]


def _read_bytes(file: Path) -> bytes:
    try:
        size = file.stat().st_size
        with file.open("rb") as stream:  # a pipe does not know its size
            raw = stream.read(MOST_BYTES + 1) if size <= MOST_BYTES else b""
    except OSError as error:
        raise InputError(error.strerror) from None
    if max(size, len(raw)) > MOST_BYTES:
        raise InputError(f"it is larger than the limit of {MOST_BYTES // 10**6} MB")
    return raw


def _read_cells(
    raw: bytes, sheet: str | None, encoding: str | None, vocabulary: Vocabulary
) -> tuple[str | None, CellGrid]:
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an xls workbook or has a password; save it as plain xlsx or CSV")
    if raw.startswith(b"PK\x03\x04"):
        from powerprior.tables.workbook import read_workbook

        return read_workbook(raw, sheet, vocabulary.is_header)
    return None, read_delimited(raw, encoding, vocabulary.header_score)


def _origin(file: Path | None, sheet: str | None) -> str:
    return "the data frame" if file is None else f"{file}" + f", sheet {sheet!r}" * bool(sheet)
