"""Logistic regression, on patients or on groups of them."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np
from scipy import special

from powerprior.plugin import Array, Example, InputError, Parameters, PatientRows, fields
from powerprior_regression.regression import INTERCEPT, RegressionModel, versions
from powerprior_regression.sums import BinomialSums, RowSums


@attrs.frozen(kw_only=True)
class Logistic(RegressionModel):
    """Binary outcomes whose log odds is linear in covariates."""

    name = "logistic"
    meaning = "log odds ratio"
    ratio = "odds ratio"
    quantities = versions("risk")
    assumptions = (
        "Patients are independent, and their log odds is linear in the formula's terms.",
        "All studies define the outcome, and code and scale each covariate, in the same way.",
    )
    _measure_range = 0.0, 1.0

    #: The column of group sizes, if a row's response counts the events in a group.
    trials: str | None = fields.checked(fields.as_label, None)

    @property
    def _also(self) -> tuple[str, ...]:
        return (self.trials,) if self.trials else ()

    @property
    def _coding_keys(self) -> dict[str, Any]:
        return super()._coding_keys | {"sizes": self.trials}

    def on_scale(self, scale: str, parameter: str | None) -> str | None:
        is_risk = scale in ("difference", "ratio") and parameter is None
        return (
            f"risk_{scale}"
            if is_risk
            else None
            if scale == "ratio"
            else super().on_scale(scale, parameter)
        )

    def _sizes(self, study: PatientRows) -> Array:
        return study.by_column[self.trials] if self.trials else np.ones(study.count)

    def _check(self, study: PatientRows) -> None:
        events, name = self._column(study, 0, "count"), self._formula.response[0].text
        sizes = fields.column(study.by_column, self.trials, "count") if self.trials else 1
        for row in np.flatnonzero(events > sizes):
            most = f"at most {self.trials}" if self.trials else "0 or 1 (for groups, set trials=)"
            raise InputError(f"must be {most}, got {events[row]:g}", field=name, row=int(row) + 1)

    def _sums(self, study: PatientRows, matrix: Array) -> RowSums:
        (events,), sizes, weights = study.response, self._sizes(study), study.row_weights
        constant = 0.0
        if self.trials:
            constant = -weights @ (np.log1p(sizes) + special.betaln(events + 1, sizes - events + 1))
        picking = self._picking(*self._coding.names, INTERCEPT)
        amounts = (weights * sizes)[:, None], (weights * events)[:, None]
        return BinomialSums.of(matrix, *amounts, constant, picking)

    def _measure(self, name: str, eta: Array, parameters: Parameters, *arguments: float) -> Array:
        return np.asarray(1 / (1 + np.exp(-eta)))

    def _outcomes(
        self,
        rows: PatientRows,
        eta: Array,
        parameters: Parameters,
        plan: Any,
        rng: np.random.Generator,
    ) -> tuple[Array, ...]:
        if self.trials:
            return (rng.binomial(self._sizes(rows).astype(int), special.expit(eta)),)
        return (rng.random(rows.count) < special.expit(eta),)

    @classmethod
    def examples(cls) -> list[Example]:
        from powerprior_regression import examples

        return examples.LOGISTIC
