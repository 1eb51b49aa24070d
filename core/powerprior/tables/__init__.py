"""Reads tables of studies or of patients, from files and data frames."""

from __future__ import annotations

from typing import Any

from powerprior.interfaces.likelihood import Model
from powerprior.tables.frames import Frame
from powerprior.tables.groups import group_rows
from powerprior.tables.records import read_records
from powerprior.tables.table import DataTable
from powerprior.tables.vocabulary import Vocabulary


def frame_records(model: Model, frame: Any) -> list[dict[str, Any]]:
    """One mapping for each study in a pandas or polars frame, with its arm and any source."""
    table = DataTable(Frame(frame), Vocabulary())
    if not len(table):
        return []
    return [
        record.data | {"arm": record.arm} | ({"source": record.source} if record.source else {})
        for record in read_records(model, table, group_rows(table))
    ]
