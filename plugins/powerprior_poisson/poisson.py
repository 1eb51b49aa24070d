"""Events in an exposure, with a gamma prior on their rate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from powerprior.plugin import (
    ConjugateLikelihood,
    Distribution,
    Gamma,
    InputError,
    Parameters,
    Study,
    Values,
    fields,
)
from powerprior_poisson.distributions import (
    GammaPoissonCounts,
    PoissonCounts,
    log_gamma_ratio,
    log_poisson,
)


@attrs.frozen(kw_only=True)
class PoissonStudy(Study):
    events: int = fields.count()
    exposure: float = fields.non_negative()

    def __attrs_post_init__(self) -> None:
        if self.events and not self.exposure:
            raise InputError(f"exposure must be above 0 when events={self.events}, got 0")


@attrs.frozen(kw_only=True)
class GammaBaseline:
    shape: float = fields.non_negative(0.5)
    rate: float = fields.non_negative(0.0)


class ShapeRate(NamedTuple):
    shape: Values
    rate: Values


@attrs.frozen(kw_only=True)
class Poisson(ConjugateLikelihood[PoissonStudy, ShapeRate]):
    """Events that occur independently at one constant rate."""

    name = "poisson"
    meaning = "rate"
    study_type = PoissonStudy
    outcome_fields = ("events",)
    size_field = "exposure"
    size_unit = "units of exposure"
    observation_fields = ("outcome", "exposure")

    baseline: GammaBaseline = fields.nested(GammaBaseline)

    def initial(self) -> ShapeRate:
        return ShapeRate(self.baseline.shape, self.baseline.rate)

    def update(self, hyper: ShapeRate, study: PoissonStudy, weight: Values) -> ShapeRate:
        return ShapeRate(hyper.shape + weight * study.events, hyper.rate + weight * study.exposure)

    def log_evidence(self, hyper: ShapeRate, study: PoissonStudy, weight: Values) -> Values:
        # Evidence = likelihood * prior / posterior anywhere. At the posterior mean none is large.
        shape, rate = self.update(hyper, study, weight)
        likelihood = self.log_likelihood(study, {"theta": shape / rate})
        return weight * likelihood + log_gamma_ratio(hyper.shape, hyper.rate, shape, shape / rate)

    def log_likelihood(self, study: PoissonStudy, parameters: Parameters) -> Values:
        rate = parameters["theta"]
        return np.where(rate >= 0, log_poisson(study.events, rate * study.exposure), np.nan)

    def is_proper(self, hyper: ShapeRate) -> Values:
        return (hyper.shape > 0) & (hyper.rate > 0)

    def marginal(self, hyper: ShapeRate, parameter: str) -> Distribution:
        return Gamma(hyper.shape, hyper.rate)

    def observed(self, study: PoissonStudy) -> float:
        return study.events / study.exposure

    def from_observations(self, columns: Mapping[str, Any]) -> PoissonStudy:
        counts = fields.column(columns, "outcome", "count")
        if "exposure" not in columns:
            return PoissonStudy(events=counts.sum(), exposure=len(counts))
        exposures = fields.column(columns, "exposure", "non-negative", length=len(counts))
        for row in np.flatnonzero((counts > 0) & (exposures == 0)):
            raise InputError(f"exposure in observation {row + 1} is 0, but it has events")
        return PoissonStudy(events=counts.sum(), exposure=exposures.sum())

    def sampling(self, parameters: Parameters, planned: PoissonStudy) -> Distribution:
        return PoissonCounts(parameters["theta"] * planned.exposure)

    def predictive(self, hyper: ShapeRate, planned: PoissonStudy) -> dict[str, Distribution]:
        return {"events": GammaPoissonCounts(hyper.shape, hyper.rate, planned.exposure)}

    def fisher_information(self, theta: Values) -> Values:
        return 1 / theta

    def counts(self, study: PoissonStudy) -> dict[str, float]:
        return {"events": study.events, "exposure": study.exposure}

    def additive_statistic(self, study: PoissonStudy) -> tuple[float, float]:
        return study.exposure, study.events / study.exposure
