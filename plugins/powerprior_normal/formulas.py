"""The linear model's studies when a formula gives its columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.plugin import Coding, Formula, PatientRows, fields
from powerprior_normal.regression_data import INTERCEPT, Regression, as_coefficients


@attrs.frozen(kw_only=True, repr=False)
class UncodedRegression(Regression):
    """It has no X until all the studies have said how their columns are to be coded."""

    patients: PatientRows

    @classmethod
    def of(cls, formula: Formula, data: Mapping[str, Any], *, drop: bool) -> UncodedRegression:
        def check(rows: PatientRows) -> None:
            fields.column({formula.response[0].text: rows.response[0]}, formula.response[0].text)

        rows = PatientRows.read(formula, data, drop=drop, check=check)
        weights, blank = rows.row_weights, np.zeros((rows.count, 0))
        own: dict[str, Any] = {"y": rows.response[0], "n": weights, "sd": 0 * weights}
        return cls(names=None, X=blank, **own, weighted=bool((weights % 1).any()), patients=rows)

    def coded(self, coding: Coding) -> Regression:
        known = self.patients.memory.get("regression")
        if not (known and known[0] is self and known[1] == coding):
            names = names_of(coding)
            matrix = np.column_stack([coding.matrix(self.patients), np.ones(len(self.y))])
            own = {"y": self.y, "n": self.n, "sd": self.sd, "weighted": self.weighted}
            plain = Regression(study=self.study, names=names, X=matrix[:, : len(names)], **own)  # type: ignore[arg-type]
            known = self.patients.memory["regression"] = self, coding, plain
        found: Regression = known[2]
        return found


def names_of(coding: Coding) -> tuple[str, ...]:
    return as_coefficients("the formula", [*coding.names, *[INTERCEPT] * coding.has_intercept])
