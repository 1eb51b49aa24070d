"""A negative binomial model for powerprior."""

import math
from typing import NamedTuple

import attrs
from scipy.special import betaln, xlog1py, xlogy

from powerprior import plugin
from powerprior.plugin import Distribution, Parameters, Values, fields


@attrs.frozen(kw_only=True)
class Counts(plugin.Study):
    events: int = fields.count()  # the total over all patients
    n: int = fields.count()

    def __attrs_post_init__(self) -> None:
        if self.events and not self.n:
            raise plugin.InputError(f"n must be above 0 when events={self.events}, got 0")


@attrs.frozen(kw_only=True)
class Baseline:
    alpha: float = fields.non_negative(0.5)
    beta: float = fields.non_negative(0.0)


class Shapes(NamedTuple):
    alpha: Values
    beta: Values


@attrs.frozen(kw_only=True)
class NegativeBinomial(plugin.ConjugateLikelihood[Counts, Shapes]):
    """Overdispersed counts of events in patients with equal follow-up."""

    name = "negative-binomial"
    meaning = "mean count"
    study_type = Counts
    outcome_fields = ("events",)
    size_field = "n"

    baseline: Baseline = fields.nested(Baseline)
    dispersion: float = fields.positive(1.0)  # variance = theta + theta**2 / dispersion

    def initial(self) -> Shapes:
        return Shapes(self.baseline.alpha, self.baseline.beta)

    def update(self, hyper: Shapes, study: Counts, weight: Values) -> Shapes:
        shape = study.n * self.dispersion
        return Shapes(hyper.alpha + weight * study.events, hyper.beta + weight * shape)

    def is_proper(self, hyper: Shapes) -> Values:
        return (hyper.alpha > 0) & (hyper.beta > 0)

    def log_likelihood(self, study: Counts, parameters: Parameters) -> Values:
        odds, shape = parameters["theta"] / self.dispersion, study.n * self.dispersion
        kernel = xlogy(study.events, odds) - xlog1py(study.events + shape, odds)
        return self._log_constant(study) + kernel

    def log_evidence(self, hyper: Shapes, study: Counts, weight: Values) -> Values:
        after = self.update(hyper, study, weight)
        return weight * self._log_constant(study) + betaln(*after) - betaln(*hyper)

    def _log_constant(self, study: Counts) -> Values:
        shape = study.n * self.dispersion
        return -betaln(shape, study.events + 1) - math.log(shape + study.events)

    def marginal(self, hyper: Shapes, parameter: str) -> Distribution:
        from scipy.stats import betaprime  # slow to import, so only when it is used

        return plugin.ScipyDistribution(betaprime, *hyper, scale=self.dispersion)

    def observed(self, study: Counts) -> float:
        return study.events / study.n

    def sampling(self, parameters: Parameters, planned: Counts) -> Distribution:
        from scipy.stats import nbinom

        chance = self.dispersion / (self.dispersion + parameters["theta"])
        return plugin.ScipyDistribution(nbinom, planned.n * self.dispersion, chance)

    def fisher_information(self, theta: Values) -> Values:
        return 1 / (theta + theta**2 / self.dispersion)

    def additive_statistic(self, study: Counts) -> tuple[float, float]:
        return study.n, study.events / study.n

    @classmethod
    def examples(cls) -> list[plugin.Example]:
        example = plugin.Example(
            baseline={"alpha": 4, "beta": 6},
            constants={"dispersion": 2.5},
            moments={"theta": (2.0, 1.5)},
            studies=[{"events": 31, "n": 12}, {"events": 7, "n": 5}, {"events": 40, "n": 21}],
            extreme=[{"events": 0, "n": 1}, {"events": 200_000, "n": 100_000}],
            bad=[{"events": 3, "n": 0}, {"events": 2.5, "n": 4}],
        )
        return [example]


@plugin.hookimpl
def powerprior_models() -> list[type[plugin.Model]]:
    return [NegativeBinomial]
