"""Events out of n patients, with a Beta prior on their probability."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from powerprior.plugin import (
    Beta,
    BetaKernel,
    ConjugateLikelihood,
    Distribution,
    Example,
    InputError,
    Parameters,
    PatientWeights,
    Values,
    WeightedStudy,
    fields,
    takes_weights,
    weighted_count,
)
from powerprior_binomial.distributions import (
    BetaBinomialCounts,
    Binomial,
    log_binomial,
    log_weighted_evidence,
)


@attrs.frozen(kw_only=True)
class BinomialStudy(WeightedStudy):
    events: float = weighted_count()
    n: float = weighted_count()

    def __attrs_post_init__(self) -> None:
        if self.events > self.n:
            raise InputError(
                f"must be at most n, got events={self.events} and n={self.n}", field="events"
            )


@attrs.frozen(kw_only=True)
class BetaBaseline:
    alpha: float = fields.non_negative(1.0)
    beta: float = fields.non_negative(1.0)


class Shapes(NamedTuple):
    alpha: Values
    beta: Values


@attrs.frozen(kw_only=True)
class BetaBinomial(ConjugateLikelihood[BinomialStudy, Shapes]):
    """Independent patients who share one probability of the event."""

    name = "beta-binomial"
    meaning = "probability"
    study_type = BinomialStudy
    outcome_fields = ("events",)
    size_field = "n"
    observation_fields = ("outcome",)
    assumptions = (
        "Patients are independent, and those in an arm share one probability of the event.",
        "The event is defined in the same way, over the same period, in every study.",
    )

    baseline: BetaBaseline = fields.nested(BetaBaseline)

    def initial(self) -> Shapes:
        return Shapes(self.baseline.alpha, self.baseline.beta)

    def update(self, hyper: Shapes, study: BinomialStudy, weight: Values) -> Shapes:
        return Shapes(
            hyper.alpha + weight * study.events, hyper.beta + weight * (study.n - study.events)
        )

    def log_evidence(self, hyper: Shapes, study: BinomialStudy, weight: Values) -> Values:
        return log_weighted_evidence(hyper.alpha, hyper.beta, study.events, study.n, weight)

    def log_likelihood(self, study: BinomialStudy, parameters: Parameters) -> Values:
        p = parameters["theta"]
        return np.where((p >= 0) & (p <= 1), log_binomial(study.events, study.n, p, 1 - p), np.nan)

    def is_proper(self, hyper: Shapes) -> Values:
        return (hyper.alpha > 0) & (hyper.beta > 0)

    def marginal(self, hyper: Shapes, parameter: str) -> Distribution:
        return Beta(hyper.alpha, hyper.beta)

    def observed(self, study: BinomialStudy) -> float:
        return study.events / study.n

    @takes_weights
    def from_observations(self, columns: Mapping[str, Any]) -> BinomialStudy:
        outcome = fields.column(columns, "outcome", "flag")
        weights = PatientWeights(columns, len(outcome))
        return BinomialStudy(
            events=weights.total(outcome), n=weights.total(), weighted=weights.fractional
        )

    def sampling(self, parameters: Parameters, planned: BinomialStudy) -> Distribution:
        return Binomial(int(planned.n), parameters["theta"])

    def predictive(self, hyper: Shapes, planned: BinomialStudy) -> dict[str, Distribution]:
        return {"events": BetaBinomialCounts(int(planned.n), hyper.alpha, hyper.beta)}

    def fisher_information(self, theta: Values) -> Values:
        return 1 / (theta * (1 - theta))

    def counts(self, study: BinomialStudy) -> dict[str, float]:
        return {"events": study.events, "non_events": study.n - study.events}

    def kernel(self, hyper: Shapes) -> BetaKernel:
        return BetaKernel(*hyper)

    def additive_statistic(self, study: BinomialStudy) -> tuple[float, float]:
        return study.n, study.events / study.n

    @classmethod
    def examples(cls) -> list[Example]:
        example = Example(
            baseline={"alpha": 2.5, "beta": 3.5},
            moments={"theta": (2.5 / 6, (2.5 * 3.5 / 7) ** 0.5 / 6)},
            studies=[{"events": 8, "n": 20}, {"events": 3, "n": 11}, {"events": 9, "n": 15}],
            extreme=[{"events": d, "n": n} for d, n in [(0, 1), (50, 50), (10**8, 10**9)]],
            bad=[{"events": 3, "n": 2}, {"events": 0.5, "n": 2}],
            observations=({"outcome": [1, 0, 0, 1, 0]}, {"events": 2, "n": 5}),
        )
        return [example]
