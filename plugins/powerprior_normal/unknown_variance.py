"""A sample's mean and SD, with a normal-inverse-gamma prior."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from powerprior.plugin import (
    Check,
    ConjugateLikelihood,
    Distribution,
    Example,
    GaussianGammaKernel,
    InputError,
    Parameters,
    PatientWeights,
    Values,
    WeightedStudy,
    fields,
    special,
    takes_weights,
    weighted_count,
)
from powerprior_normal.checks import symmetry
from powerprior_normal.distributions import Gaussian, InverseRootGamma, SampleSD, StudentT
from powerprior_normal.known_variance import Location, as_location, as_scale, read_measurements


def divisor(n: Values) -> Values:
    """The divisor of a sample's variance. Weights can add to 1 or less, and still show a spread."""
    return n - (n > 1)


@attrs.frozen(kw_only=True)
class Sample(WeightedStudy):
    mean: float = fields.checked(as_location)
    sd: float = fields.non_negative()
    n: float = weighted_count()

    def __attrs_post_init__(self) -> None:
        if self.sd:
            as_scale("sd", self.sd)
            if self.n == 1 and not self.weighted:
                raise InputError(f"must be 0 when n=1, got {self.sd}", field="sd")

    @property
    def squares(self) -> float:
        return float(divisor(self.n)) * self.sd**2


@attrs.frozen(kw_only=True)
class NormalGammaBaseline:
    mean: float = fields.checked(as_location, 0.0)
    kappa: float = fields.non_negative(0.0)
    shape: float = fields.real(0.0)
    scale: float = fields.non_negative(0.0)


class NormalGamma(NamedTuple):
    origin: Values
    offset: Values
    kappa: Values
    shape: Values
    scale: Values

    @property
    def location(self) -> Location:
        return Location(self.origin, self.offset, self.kappa)


def log_variance_ratio(
    shape: Values, scale: Values, half_n: Values, half_squares: Values
) -> Values:
    """The variance's part of a log evidence, when the data add these to its shape and scale."""
    more = shape + half_n
    gain = special.log_gamma_remainder(more) - special.log_gamma_remainder(shape)
    shift = shape * (np.log1p(half_n / shape) - np.log1p(half_squares / scale))
    return gain + shift + half_n * (np.log(more / (scale + half_squares) / (2 * np.pi)) - 1)


@attrs.frozen(kw_only=True)
class NormalUnknownVariance(ConjugateLikelihood[Sample, NormalGamma]):
    """Independent normal observations that share one mean and one unknown SD."""

    name = "normal-unknown-variance"
    meaning = "mean"
    study_type = Sample
    outcome_fields = ("mean", "sd")
    size_field = "n"
    observation_fields = ("outcome",)
    likelihood_of = "observations"
    assumptions = (
        "Observations are independent and normal.",
        "One SD holds for all patients of an arm, in the historical studies too.",
    )

    baseline: NormalGammaBaseline = fields.nested(NormalGammaBaseline)

    @property
    def parameters(self) -> tuple[str, ...]:
        return "mean", "sd"

    def initial(self) -> NormalGamma:
        prior = self.baseline
        return NormalGamma(prior.mean, 0.0, prior.kappa, prior.shape, prior.scale)

    def update(self, hyper: NormalGamma, study: Sample, weight: Values) -> NormalGamma:
        location, half_squares = self._step(hyper, study, weight)
        return NormalGamma(
            *location, hyper.shape + weight * study.n / 2, hyper.scale + half_squares
        )

    def _step(self, hyper: NormalGamma, study: Sample, weight: Values) -> tuple[Location, Values]:
        before = hyper.location
        after = before.moved(study.mean, weight * study.n)
        between = study.n * before.gap(study.mean) * after.offset
        return after, weight * (study.squares + between) / 2

    def log_evidence(self, hyper: NormalGamma, study: Sample, weight: Values) -> Values:
        location, half_squares = self._step(hyper, study, weight)
        variance = log_variance_ratio(hyper.shape, hyper.scale, weight * study.n / 2, half_squares)
        return np.log(hyper.kappa / location.precision) / 2 + variance

    def log_likelihood(self, study: Sample, parameters: Parameters) -> Values:
        mean, sd = parameters["mean"], parameters["sd"]
        squares = study.squares + study.n * (study.mean - mean) ** 2
        return -study.n * np.log(sd * math.sqrt(2 * math.pi)) - squares / (2 * sd * sd)

    def is_proper(self, hyper: NormalGamma) -> Values:
        return (hyper.kappa > 0) & (hyper.shape > 0) & (hyper.scale > 0)

    def marginal(self, hyper: NormalGamma, parameter: str) -> Distribution:
        if parameter == "sd":
            return InverseRootGamma(hyper.shape, hyper.scale)
        return self._student(hyper, 1 / hyper.kappa)

    def _student(self, hyper: NormalGamma, factor: Values) -> Distribution:
        scale = np.sqrt(hyper.scale / hyper.shape) * np.sqrt(factor)
        return StudentT(hyper.origin, hyper.offset, scale, 2 * hyper.shape)

    def observed(self, study: Sample) -> float:
        return study.mean

    @takes_weights
    def from_observations(self, columns: Mapping[str, Any]) -> Sample:
        weights, mean, squares = read_measurements(columns)
        n = weights.total()
        sd = math.sqrt(squares / divisor(n)) if squares else 0
        return Sample(mean=mean, sd=sd, n=n, weighted=weights.fractional)

    def check_observations(self, columns: Mapping[str, Any], study: Any) -> Iterable[Check]:
        counted = PatientWeights(columns, len(columns["outcome"])).counted
        return symmetry(counted(columns["outcome"]), "observations")

    def simulate(self, parameters: Parameters, planned: Sample, rng: np.random.Generator) -> Sample:
        mean, sd, df = parameters["mean"], parameters["sd"], planned.n - 1
        return attrs.evolve(
            planned,
            mean=rng.normal(mean, sd / math.sqrt(planned.n)),
            sd=sd * math.sqrt(rng.chisquare(df) / df) if df else 0,
        )

    def predictive(self, hyper: NormalGamma, planned: Sample) -> dict[str, Distribution]:
        if planned.n == 0:
            raise InputError("n must be above 0 to predict a mean, got 0")
        outcomes = {"mean": self._student(hyper, 1 / hyper.kappa + 1 / planned.n)}
        if planned.n > 1:
            outcomes["sd"] = SampleSD(hyper.shape, hyper.scale, int(planned.n) - 1)
        return outcomes

    def draw(self, hyper: NormalGamma, rng: np.random.Generator) -> dict[str, Values]:
        sd = self.marginal(hyper, "sd").rvs(random_state=rng)
        return {"mean": self._mean_given(hyper, sd).rvs(random_state=rng), "sd": sd}

    def log_joint(self, hyper: NormalGamma, parameters: Parameters) -> Values:
        mean, sd = parameters["mean"], parameters["sd"]
        return self.marginal(hyper, "sd").logpdf(sd) + self._mean_given(hyper, sd).logpdf(mean)

    def _mean_given(self, hyper: NormalGamma, sd: Values) -> Distribution:
        return Gaussian(hyper.origin, hyper.offset, sd / np.sqrt(hyper.kappa))

    def kernel(self, hyper: NormalGamma) -> GaussianGammaKernel:
        return GaussianGammaKernel(hyper.origin + hyper.offset, *hyper[2:])

    def counts(self, study: Sample) -> dict[str, float]:
        return {"n": study.n}

    @classmethod
    def examples(cls) -> list[Example]:
        samples = [(2.1, 1.4, 6), (0.9, 2.2, 4), (2.6, 1.1, 9)]
        variance, sd = 7.5 / 3.5, 7.5**0.5 * math.gamma(4) / math.gamma(4.5)
        example = Example(
            baseline={"mean": 1.5, "kappa": 2.5, "shape": 4.5, "scale": 7.5},
            moments={"mean": (1.5, (variance / 2.5) ** 0.5), "sd": (sd, (variance - sd**2) ** 0.5)},
            studies=[{"mean": mean, "sd": sd, "n": n} for mean, sd, n in samples],
            extreme=[{"mean": 3, "sd": 0, "n": 1}, {"mean": 1e9, "sd": 2, "n": 10**9}],
            bad=[{"mean": 1, "sd": -1, "n": 5}, {"mean": 1, "sd": 2, "n": 1}],
            observations=({"outcome": [1, 5, 3, 1, 5]}, {"mean": 3, "sd": 2, "n": 5}),
        )
        return [example]
