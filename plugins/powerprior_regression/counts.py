"""Regression for counts of events in an exposure."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np
from scipy import special

from powerprior.plugin import (
    Array,
    Check,
    Example,
    InputError,
    Parameters,
    PatientRows,
    Values,
    fields,
)
from powerprior_regression.regression import INTERCEPT, RegressionModel, versions
from powerprior_regression.sums import NegativeBinomialSums, PoissonSums, RowSums

_SHARED = "All studies count the same events, in the same unit of exposure."
_LARGEST_MEAN = 1e15


@attrs.frozen(kw_only=True)
class CountRegression(RegressionModel):
    meaning = "log rate ratio"
    ratio = "rate ratio"
    quantities = tuple(name for name in versions("rate") if name != "rate_ratio")

    #: The column of each patient's time at risk. Without it each has 1.
    exposure: str | None = fields.checked(fields.as_label, None)

    @property
    def _also(self) -> tuple[str, ...]:
        return (self.exposure,) if self.exposure else ()

    def on_scale(self, scale: str, parameter: str | None) -> str | None:
        is_rate = scale == "difference" and parameter is None
        return "rate_difference" if is_rate else super().on_scale(scale, parameter)

    def _exposures(self, study: PatientRows) -> Array:
        return study.by_column[self.exposure] if self.exposure else np.ones(study.count)

    @functools.cached_property
    def _log_mean_exposure(self) -> float:
        studies = self._coding.studies
        total = sum(study.row_weights @ self._exposures(study) for study in studies)
        return math.log(total / sum(map(self.size, studies))) if total else 0.0

    def _offset(self, parameters: Parameters) -> Values:
        return self._log_mean_exposure

    def _check(self, study: PatientRows) -> None:
        counts = self._column(study, 0, "count")
        if self.exposure:
            exposures = fields.column(study.by_column, self.exposure, "non-negative")
            for row in np.flatnonzero((exposures == 0) & (counts > 0)):
                raise InputError(
                    "is 0, and yet there are events", field=self.exposure, row=int(row) + 1
                )

    def _parts(self, study: PatientRows) -> tuple[Array, float, Array]:
        """The weighted counts, the likelihood's constant, and the matrix that picks b."""
        (counts,), weights = study.response, study.row_weights
        constant = weights @ (
            special.xlogy(counts, self._exposures(study)) - special.gammaln(counts + 1)
        )
        return (weights * counts)[:, None], constant, self._picking(*self._coding.names, INTERCEPT)

    def counts(self, study: PatientRows) -> dict[str, float]:
        total = {"exposure": float(study.row_weights @ self._exposures(study))}
        return super().counts(study) | (total if self.exposure else {})

    def _measure(self, name: str, eta: Array, parameters: Parameters, *arguments: float) -> Array:
        return np.asarray(np.exp(eta))

    def _outcomes(
        self,
        rows: PatientRows,
        eta: Array,
        parameters: Parameters,
        plan: Any,
        rng: np.random.Generator,
    ) -> tuple[Array, ...]:
        means = self._exposures(rows) * np.exp(np.minimum(eta, 300))
        if dispersion := parameters.get("dispersion"):
            means = means * rng.gamma(1 / dispersion, dispersion, rows.count)
        return (rng.poisson(np.minimum(means, _LARGEST_MEAN)),)


@attrs.frozen(kw_only=True)
class PoissonRegression(CountRegression):
    """Poisson counts whose log rate is linear in covariates."""

    name = "poisson-regression"
    assumptions = (
        "Patients are independent, and each has a constant rate whose log is linear in the terms.",
        "Patients with the same covariates have the same rate: there is no overdispersion.",
        _SHARED,
    )

    def _sums(self, study: PatientRows, matrix: Array) -> RowSums:
        amounts = (study.row_weights * self._exposures(study))[:, None]
        return PoissonSums.of(matrix, amounts, *self._parts(study))

    def check_observations(self, columns: Mapping[str, Any], study: PatientRows) -> Iterable[Check]:
        """The score test of Dean and Lawless (1989), on a chi-square of like skewness."""
        (counts,), alone = (
            study.response,
            PoissonRegression(formula=self.formula, exposure=self.exposure),
        )
        rows = attrs.evolve(study, row_weights=np.ones(study.count))
        alone = alone.for_studies([rows])
        if counts.sum() < 10 or study.count < 3 * len(alone.parameters) + 5:
            return
        means = self._exposures(rows) * np.exp(
            alone._eta(alone._matrix(rows), alone.estimate(rows))
        )
        score = np.sum((counts - means) ** 2 - counts + means * len(alone.parameters) / study.count)
        variance, third = 2 * means @ means, np.sum(8 * means**3 + 4 * means**2)
        degrees = 8 * variance**3 / third**2
        tail = special.chdtrc(degrees, max(degrees + score * math.sqrt(2 * degrees / variance), 0))
        finding = (
            f"the counts' variance is {np.sum((counts - means) ** 2) / means.sum():.3g} times what "
            "the covariates leave to chance, for which 'negative-binomial-regression' allows"
        )
        yield Check("no overdispersion", float(tail), finding)

    @classmethod
    def examples(cls) -> list[Example]:
        from powerprior_regression import examples

        return examples.POISSON


@attrs.frozen(kw_only=True)
class NegativeBinomialRegression(CountRegression):
    """Overdispersed counts whose log rate is linear in covariates."""

    name = "negative-binomial-regression"
    assumptions = (
        "Patients are independent, and the log of their mean rate is linear in the terms.",
        "A count's variance is its mean, plus the dispersion times its mean squared.",
        _SHARED,
    )
    _positive = {"dispersion": 2.0}  # noqa: RUF012

    def _sums(self, study: PatientRows, matrix: Array) -> RowSums:
        with np.errstate(divide="ignore"):
            more = study.response[0], np.log(self._exposures(study))
        return NegativeBinomialSums.of(
            matrix, study.row_weights[:, None], *self._parts(study), *more
        )

    @classmethod
    def examples(cls) -> list[Example]:
        from powerprior_regression import examples

        return examples.NEGATIVE_BINOMIAL
