"""Models on the numerical interface whose answers are known by another route."""

import math

import attrs
import numpy as np
from scipy import special, stats

from powerprior import plugin
from powerprior.plugin import fields

REAL = -math.inf, math.inf


@attrs.frozen(kw_only=True)
class Events(plugin.Study):
    events: int = fields.count()
    n: int = fields.count()

    def __attrs_post_init__(self):
        if self.events > self.n:
            raise plugin.InputError("events must be at most n")


@attrs.frozen(kw_only=True)
class Shapes:
    alpha: float = fields.positive(1.0)
    beta: float = fields.positive(1.0)


@attrs.frozen(kw_only=True)
class NumericalBinomial(plugin.NumericalLikelihood[Events]):
    name = "numerical-binomial"
    meaning = "probability"
    study_type = Events
    outcome_fields = ("events",)
    size_field = "n"

    baseline: Shapes = fields.nested(Shapes)

    @property
    def ranges(self):
        return {"theta": (0, 1)}

    def log_prior(self, parameters):
        return stats.beta.logpdf(parameters["theta"], self.baseline.alpha, self.baseline.beta)

    def log_likelihood(self, study, parameters):
        theta, rest = parameters["theta"], study.n - study.events
        ways = -math.log(study.n + 1) - special.betaln(study.events + 1, rest + 1)
        return ways + special.xlogy(study.events, theta) + special.xlog1py(rest, -theta)

    def sampling(self, parameters, planned):
        return plugin.ScipyDistribution(stats.binom, planned.n, parameters["theta"])

    @classmethod
    def examples(cls):
        example = plugin.Example(
            baseline={"alpha": 2, "beta": 3},
            moments={"theta": (0.4, 0.2)},
            studies=[{"events": 8, "n": 20}, {"events": 3, "n": 11}, {"events": 30, "n": 45}],
            extreme=[{"events": 0, "n": 1}],
            bad=[{"events": 3, "n": 2}],
        )
        return [example]


@attrs.frozen(kw_only=True)
class Pairs(plugin.Study):
    x: tuple = attrs.field(converter=tuple)
    y: tuple = attrs.field(converter=tuple)


@attrs.frozen(kw_only=True)
class Spread:
    kappa: float = fields.positive(0.5)
    shape: float = fields.positive(3.0)
    scale: float = fields.positive(2.0)


@attrs.frozen(kw_only=True)
class NumericalLinear(plugin.NumericalLikelihood[Pairs]):
    name = "numerical-linear"
    meaning = "slope"
    study_type = Pairs

    baseline: Spread = fields.nested(Spread)

    @property
    def ranges(self):
        return {"x": REAL, "intercept": REAL, "sigma": (0, math.inf)}

    def size(self, study):
        return len(study.y)

    def log_prior(self, parameters):
        slope, intercept, sigma = map(parameters.get, self.parameters)
        own = self.baseline
        spread = stats.invgamma.logpdf(sigma**2, own.shape, scale=own.scale) + np.log(2 * sigma)
        return spread + stats.norm.logpdf([slope, intercept], 0, sigma / own.kappa**0.5).sum(axis=0)

    def log_likelihood(self, study, parameters):
        slope, intercept, sigma = (np.expand_dims(parameters[k], -1) for k in self.parameters)
        scores = (np.array(study.y) - intercept - slope * np.array(study.x)) / sigma
        return np.sum(-(scores**2) / 2 - np.log(sigma * math.sqrt(2 * math.pi)), axis=-1)


@attrs.frozen(kw_only=True)
class Estimate(plugin.Study):
    estimate: float = fields.real()
    se: float = fields.positive()


@attrs.frozen(kw_only=True)
class Centre:
    mean: float = fields.real(0.5)


@attrs.frozen(kw_only=True)
class SignUnknown(plugin.NumericalLikelihood[Estimate]):
    """The data estimate theta squared, so the posterior has two peaks."""

    name = "sign-unknown"
    meaning = "root"
    study_type = Estimate

    baseline: Centre = fields.nested(Centre)

    @property
    def ranges(self):
        return {"theta": REAL}

    def log_prior(self, parameters):
        return stats.norm.logpdf(parameters["theta"], self.baseline.mean, 2)

    def log_likelihood(self, study, parameters):
        return stats.norm.logpdf(study.estimate, parameters["theta"] ** 2, study.se)

    @classmethod
    def examples(cls):
        studies = [{"estimate": value, "se": 0.4} for value in (4.0, 3.6, 4.5)]
        example = plugin.Example(
            baseline={"mean": 0.5},
            moments={"theta": (0.5, 2)},
            studies=studies,
            bad=[{"estimate": 1, "se": 0}],
        )
        return [example]
