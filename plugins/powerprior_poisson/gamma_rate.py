"""What the Poisson and exponential models share: a gamma prior on a rate of events."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import attrs

from powerprior.plugin import (
    ConjugateLikelihood,
    Distribution,
    Gamma,
    GammaKernel,
    InputError,
    Values,
    WeightedStudy,
    fields,
    weighted_count,
)
from powerprior_poisson.distributions import GammaPoissonCounts, log_gamma_ratio


def as_exposure(name: str, value: object) -> float:
    """An exposure whose reciprocal's square leaves room for the smallest discounts."""
    exposure = fields.as_non_negative(name, value)
    if exposure and not 1e-60 <= exposure <= 1e60:
        raise InputError(f"must be 0, or from 1e-60 to 1e60, got {value}", field=name)
    return exposure


@attrs.frozen(kw_only=True)
class EventsInExposure(WeightedStudy):
    events: float = weighted_count()
    exposure: float = fields.checked(as_exposure)

    def __attrs_post_init__(self) -> None:
        if self.events and not self.exposure:
            raise InputError(f"must be above 0 when events={self.events}, got 0", field="exposure")


StudyT = TypeVar("StudyT", bound=EventsInExposure)


@attrs.frozen(kw_only=True)
class GammaBaseline:
    shape: float = fields.non_negative(0.5)
    rate: float = fields.non_negative(0.0)


class ShapeRate(NamedTuple):
    shape: Values
    rate: Values


@attrs.frozen(kw_only=True)
class GammaRate(ConjugateLikelihood[StudyT, ShapeRate]):
    """A likelihood proportional to theta ** events * exp(-theta * exposure)."""

    baseline: GammaBaseline = fields.nested(GammaBaseline)

    def initial(self) -> ShapeRate:
        return ShapeRate(self.baseline.shape, self.baseline.rate)

    def update(self, hyper: ShapeRate, study: StudyT, weight: Values) -> ShapeRate:
        return ShapeRate(hyper.shape + weight * study.events, hyper.rate + weight * study.exposure)

    def log_evidence(self, hyper: ShapeRate, study: StudyT, weight: Values) -> Values:
        # Evidence = likelihood * prior / posterior anywhere. At the posterior mean none is large.
        shape, rate = self.update(hyper, study, weight)
        likelihood = self.log_likelihood(study, {"theta": shape / rate})
        return weight * likelihood + log_gamma_ratio(hyper.shape, hyper.rate, shape, shape / rate)

    def is_proper(self, hyper: ShapeRate) -> Values:
        return (hyper.shape > 0) & (hyper.rate > 0)

    def marginal(self, hyper: ShapeRate, parameter: str) -> Distribution:
        return Gamma(hyper.shape, hyper.rate)

    def observed(self, study: StudyT) -> float:
        return study.events / study.exposure if study.events else 0.0

    def predictive(self, hyper: ShapeRate, planned: StudyT) -> dict[str, Distribution]:
        return {"events": GammaPoissonCounts(hyper.shape, hyper.rate, planned.exposure)}

    def fisher_information(self, theta: Values) -> Values:
        return 1 / theta

    def counts(self, study: StudyT) -> dict[str, float]:
        return {"events": study.events, "exposure": study.exposure}

    def kernel(self, hyper: ShapeRate) -> GammaKernel:
        return GammaKernel(*hyper)

    def additive_statistic(self, study: StudyT) -> tuple[float, float]:
        return study.exposure, self.observed(study)
