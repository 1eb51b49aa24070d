"""Rows of a table as records."""

from __future__ import annotations

from typing import Any

import attrs

from powerprior.likelihood import Model


def frame_records(model: Model, frame: Any) -> list[dict[str, Any]]:
    """One mapping for each study in a pandas or polars frame."""
    wanted = {"source", "arm", *(field.name for field in attrs.fields(model.study_type))}
    columns = {name: list(frame[name]) for name in frame.columns if name in wanted}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
