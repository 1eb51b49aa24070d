"""A trial's table: its studies by source and arm."""

from __future__ import annotations

import csv
import os
from typing import Any

import attrs

from powerprior import registry
from powerprior.inputs import read_studies
from powerprior.likelihood import Model, Study
from powerprior.power_prior import Fit, PowerPrior


class Trial:
    """The table `study, source, arm` and a model's own columns, from a file or a data frame."""

    def __init__(self, table: Any) -> None:
        if isinstance(table, str | os.PathLike):
            with open(table, newline="", encoding="utf-8") as file:
                self._rows = list(csv.DictReader(file))
        else:
            columns = [list(table[name]) for name in table.columns]
            rows = zip(*columns, strict=True)
            self._rows = [dict(zip(table.columns, row, strict=True)) for row in rows]

    @property
    def has_treatment(self) -> bool:
        """Whether any row is of the treatment arm."""
        return any(row.get("arm") == "treatment" for row in self._rows)

    def matches(self, model: str | Model) -> bool:
        """Whether the table has the model's own columns."""
        return set(_columns(registry.model(model))) <= set(self._rows[0])

    def studies(self, model: str | Model, source: str, arm: str = "control") -> tuple[Study, ...]:
        """The "historical" or "current" studies of one arm."""
        model = registry.model(model)
        records = [
            {"study": row.get("study")} | {name: float(row[name]) for name in _columns(model)}
            for row in self._rows
            if (row["source"], row.get("arm") or "control") == (source, arm)
        ]
        return read_studies(model, records, source)

    def prior(self, model: str | Model, arm: str = "control", **options: Any) -> PowerPrior:
        """One arm's power prior. The options are those of `PowerPrior`."""
        return PowerPrior(model, historical=self.studies(model, "historical", arm), **options)

    def fit(self, model: str | Model, arm: str = "control", **options: Any) -> Fit:
        """One arm's fit. The options are those of `PowerPrior`."""
        return self.prior(model, arm, **options).update(self.studies(model, "current", arm))


def _columns(model: Model) -> list[str]:
    return [field.name for field in attrs.fields(model.study_type) if field.name != "study"]
