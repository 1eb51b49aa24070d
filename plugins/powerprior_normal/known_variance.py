"""An estimate with a known standard error, and a normal prior."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from powerprior.plugin import (
    Check,
    ConjugateLikelihood,
    Distribution,
    Example,
    GaussianKernel,
    InputError,
    Layout,
    Parameters,
    PatientWeights,
    UnsupportedError,
    Values,
    WeightedStudy,
    fields,
    takes_weights,
)
from powerprior_normal.checks import known_sd
from powerprior_normal.distributions import Gaussian


def as_scale(name: str, value: Any) -> float:
    """An SD or SE whose square, and its reciprocal, leave room for the smallest discounts."""
    scale = fields.as_positive(name, value)
    if not 1e-60 <= scale <= 1e60:
        raise InputError(f"must be from 1e-60 to 1e60, got {value}", field=name)
    return scale


def as_location(name: str, value: Any) -> float:
    """A mean whose squared distance from another, in the smallest SDs, is still a float."""
    location = fields.as_real(name, value)
    if abs(location) > 1e60:
        raise InputError(f"must be from -1e60 to 1e60, got {value}", field=name)
    return location


def read_measurements(columns: Mapping[str, Any]) -> tuple[PatientWeights, float, float]:
    """The patients' weights, their weighted mean, and the weighted sum of squares about it."""
    outcome = fields.column(columns, "outcome")
    as_location("the size of an outcome", np.abs(outcome).max(initial=0))
    weights = PatientWeights(columns, len(outcome))
    counted = weights.counted(outcome)
    if not len(counted) or counted.min() == counted.max():  # rounding must not make a spread
        return weights, float(counted[:1].sum()), 0.0
    mean = weights.total(outcome) / weights.total()
    return weights, mean, weights.total(np.square(outcome - mean))


@attrs.frozen(kw_only=True)
class Estimate(WeightedStudy):
    estimate: float = fields.checked(as_location)
    se: float = fields.checked(as_scale)


@attrs.frozen(kw_only=True)
class NormalBaseline:
    mean: float = fields.checked(as_location, 0.0)
    sd: float = fields.positive(math.inf, infinite=True)


class Location(NamedTuple):
    """The mean is origin + offset, where the origin is the latest study's estimate."""

    origin: Values
    offset: Values
    precision: Values

    def gap(self, estimate: float) -> Values:
        return (self.origin - estimate) + self.offset

    def moved(self, estimate: float, added: Values) -> Location:
        """After an estimate of precision `added`."""
        precision = self.precision + added
        kept = self.precision / np.where(precision > 0, precision, 1.0)
        return Location(estimate, self.gap(estimate) * kept, precision)


@attrs.frozen(kw_only=True)
class Normal(ConjugateLikelihood[Estimate, Location]):
    """An estimate that is normal around the true value, with a known standard error."""

    name = "normal"
    meaning = "true value"
    study_type = Estimate
    outcome_fields = ("estimate",)
    observation_fields = ("outcome",)
    assumptions = (
        "Each estimate is normal around the true value, and its standard error is taken as known.",
        "The studies are independent, and estimate one quantity on one scale.",
    )

    baseline: NormalBaseline = fields.nested(NormalBaseline)
    #: One patient's SD, which turns standard errors into numbers of patients.
    sigma: float | None = fields.checked(as_scale, None)

    def initial(self) -> Location:
        return Location(self.baseline.mean, 0.0, max(self.baseline.sd, 1e-150) ** -2)

    def update(self, hyper: Location, study: Estimate, weight: Values) -> Location:
        return hyper.moved(study.estimate, weight / study.se**2)

    def log_evidence(self, hyper: Location, study: Estimate, weight: Values) -> Values:
        added = weight / study.se**2
        kept = hyper.precision / (hyper.precision + added)
        misfit = added * kept * hyper.gap(study.estimate) ** 2
        return (np.log(kept) - misfit - weight * math.log(2 * math.pi * study.se**2)) / 2

    def log_likelihood(self, study: Estimate, parameters: Parameters) -> Values:
        return Gaussian(study.estimate, 0.0, study.se).unchecked.logpdf(parameters["theta"])

    def is_proper(self, hyper: Location) -> Values:
        return hyper.precision > 0

    def marginal(self, hyper: Location, parameter: str) -> Distribution:
        return Gaussian(hyper.origin, hyper.offset, hyper.precision**-0.5)

    def observed(self, study: Estimate) -> float:
        return study.estimate

    def size(self, study: Estimate) -> float | None:
        return None if self.sigma is None else (self.sigma / study.se) ** 2

    def planned(self, size: float | None = None, **known: Any) -> Estimate:
        size = known.pop("n", size)
        if size is not None:
            known["se"] = self._sigma() / math.sqrt(fields.as_positive("the size", size))
        return super().planned(**known)

    @takes_weights
    def from_observations(self, columns: Mapping[str, Any]) -> Estimate:
        weights, mean, squares = read_measurements(columns)
        n, count = weights.total(), np.count_nonzero(weights.values)
        if count < (2 if self.sigma is None else 1):
            raise InputError(f"{count} observation(s) are too few for a standard error")
        if self.sigma is None and not squares:
            raise InputError("the observations are all equal, so they give no standard error")
        # The mean uses up one patient, who may weigh less than 1. Equal small weights then leave
        # the SD as it is, and act as a discount.
        sd = self.sigma or math.sqrt(squares / (n - min(weights.total(weights.values) / n, 1)))
        return Estimate(estimate=mean, se=sd / math.sqrt(n), weighted=weights.fractional)

    def check_observations(self, columns: Mapping[str, Any], study: Any) -> Iterable[Check]:
        # The model takes only the estimate to be normal, not each observation.
        outcome = PatientWeights(columns, len(columns["outcome"])).counted(columns["outcome"])
        return known_sd(outcome, self.sigma) if self.sigma else ()

    def layouts(self, header: Sequence[str]) -> tuple[Layout, ...]:
        return *super().layouts(header), Layout(required=("estimate", "n"), optional=("weighted",))

    def study(self, data: Any) -> Estimate:
        if isinstance(data, Mapping) and {"estimate", "n"} <= data.keys() and "se" not in data:
            if self.sigma is None:
                raise InputError(
                    "gives a standard error only with the constant sigma, one patient's SD; "
                    "give that, or se",
                    field="n",
                )
            n = WeightedStudy(weighted=data.get("weighted", False)).as_count("n", data["n"])
            se = self.sigma / math.sqrt(fields.as_positive("n", n))
            data = {key: data[key] for key in data if key != "n"} | {"se": se}
        return super().study(data)

    def sampling(self, parameters: Parameters, planned: Estimate) -> Distribution:
        return Gaussian(0.0, parameters["theta"], planned.se)

    def predictive(self, hyper: Location, planned: Estimate) -> dict[str, Distribution]:
        scale = np.sqrt(1 / hyper.precision + planned.se**2)
        return {"estimate": Gaussian(hyper.origin, hyper.offset, scale)}

    def fisher_information(self, theta: Values) -> Values:
        return np.full(np.shape(theta), self._sigma() ** -2)

    def kernel(self, hyper: Location) -> GaussianKernel:
        return GaussianKernel(hyper.origin + hyper.offset, hyper.precision)

    def additive_statistic(self, study: Estimate) -> tuple[float, float]:
        return study.se**-2, study.estimate

    @classmethod
    def examples(cls) -> list[Example]:
        example = Example(
            baseline={"mean": 1.5, "sd": 2.5},
            constants={"sigma": 3.0},
            moments={"theta": (1.5, 2.5)},
            studies=[{"estimate": x, "se": se} for x, se in [(2.1, 0.6), (0.7, 1.5), (2.9, 0.75)]],
            extreme=[{"estimate": 1e9, "se": 1e-4}, {"estimate": -3, "se": 1e9}],
            bad=[{"estimate": 1, "se": 0}, {"estimate": 1, "se": -2}],
            observations=({"outcome": [1, 2, 4, 5]}, {"estimate": 3, "se": 1.5}),
        )
        return [example]

    def _sigma(self) -> float:
        if self.sigma is None:
            raise UnsupportedError(
                "counting patients needs sigma, one patient's SD: pp.model('normal', sigma=...)"
            )
        return self.sigma
