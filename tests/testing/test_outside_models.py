"""Models unlike the built-in ones pass the suite and get every feature. Slips are named."""

import math
from typing import NamedTuple

import attrs
import numpy as np
import pytest
from scipy import special, stats

import powerprior as pp
from powerprior import plugin
from powerprior.plugin import fields
from powerprior.testing import check
from powerprior_poisson.poisson import Poisson


@attrs.frozen(kw_only=True)
class Amount(plugin.Study):
    value: float = fields.positive()
    n: int = fields.count()


@attrs.frozen(kw_only=True)
class Baseline:
    shape: float = fields.non_negative(0.0)
    scale: float = fields.non_negative(0.0)


class Hyper(NamedTuple):
    shape: float
    scale: float


@attrs.frozen(kw_only=True)
class Scaled(plugin.ConjugateLikelihood):
    study_type = Amount
    outcome_fields = ("value",)
    size_field = "n"

    baseline: Baseline = fields.nested(Baseline)

    def initial(self):
        return Hyper(self.baseline.shape, self.baseline.scale)

    def log_evidence(self, hyper, study, weight):
        after = self.update(hyper, study, weight)
        return weight * self.log_constant(study) + self.log_area(after) - self.log_area(hyper)

    def is_proper(self, hyper):
        return (hyper.shape > 0) & (hyper.scale > 0)

    @classmethod
    def examples(cls):
        studies = [{"value": value, "n": n} for value, n in [(4, 5), (5, 8), (3.5, 3)]]
        return [plugin.Example(baseline={"shape": 4, "scale": 3}, studies=studies)]


class Cost(Scaled):
    """The total of exponential costs, which cannot be 0."""

    name = "cost"

    def update(self, hyper, study, weight):
        return Hyper(hyper.shape + weight * study.n, hyper.scale + weight * study.value)

    def log_constant(self, study):
        return (study.n - 1) * math.log(study.value) - math.lgamma(study.n)

    def log_area(self, hyper):
        return special.gammaln(hyper.shape) - hyper.shape * np.log(hyper.scale)

    def log_likelihood(self, study, parameters):
        return stats.gamma.logpdf(study.value, study.n, scale=parameters["theta"])

    def marginal(self, hyper, parameter):
        return plugin.ScipyDistribution(stats.invgamma, hyper.shape, scale=hyper.scale)

    def observed(self, study):
        return study.value / study.n

    def sampling(self, parameters, planned):
        return plugin.Gamma(planned.n, 1 / parameters["theta"])


class Largest(Scaled):
    """The largest of uniform values on (0, theta), which rules out any smaller theta."""

    name = "largest"

    def update(self, hyper, study, weight):
        return Hyper(
            hyper.shape + weight * study.n, np.fmax(hyper.scale, (weight > 0) * study.value)
        )

    def log_constant(self, study):
        return math.log(study.n) + (study.n - 1) * math.log(study.value)

    def log_area(self, hyper):
        return -np.log(hyper.shape) - hyper.shape * np.log(hyper.scale)

    def log_likelihood(self, study, parameters):
        theta = parameters["theta"]
        logs = self.log_constant(study) - study.n * np.log(theta)
        return np.where(theta >= study.value, logs, -np.inf)

    def marginal(self, hyper, parameter):
        return plugin.ScipyDistribution(stats.pareto, hyper.shape, scale=hyper.scale)

    def observed(self, study):
        return study.value


@pytest.mark.parametrize("model", [Cost, Largest])
def test_a_right_model_conforms(model):
    found = check(model)
    assert found.passed, found


def test_an_outcome_that_cannot_be_zero_is_predicted_and_designed():
    prior = pp.PowerPrior(Cost(), historical={"value": 30, "n": 10}, discount=0.5)
    assert prior.predictive(n=4).cdf(20) == pytest.approx(stats.betaprime.cdf(20, 4, 5, scale=15))
    design = pp.Design(control=prior, n_control=4, success=pp.Success(below=5, probability=0.9))
    largest_total = 5 * stats.gamma.ppf(0.1, 5 + 4) - 15
    expected = stats.gamma.cdf(largest_total, 4, scale=3)
    assert design.power(control=3) == pytest.approx(expected, abs=1e-6)


def test_a_bad_size_is_not_blamed_on_the_stand_in():
    with pytest.raises(pp.PowerPriorError, match="exposure must not be negative"):
        Poisson().planned(-3)


class UndecoratedStudy(plugin.Study):
    events: int = fields.count()


@attrs.frozen(kw_only=True)
class Annotated(Poisson):
    size_field: str = "exposure"


@attrs.frozen(kw_only=True)
class PlainBaseline(Poisson):
    baseline: Baseline = Baseline()


@pytest.mark.parametrize(
    ("base", "changes", "message"),
    [
        (Poisson, {"spread": fields.positive(1)}, "Slip needs the decorator"),
        (Poisson, {"study_type": UndecoratedStudy}, "UndecoratedStudy needs the decorator"),
        (Poisson, {"study_type": Baseline}, "subclass of plugin.Study"),
        (Annotated, {}, "size_field cannot be a constant"),
        (PlainBaseline, {}, "fields.nested"),
        (Poisson, {"assumptions": "Equal rates."}, "assumptions must be a tuple"),
        (Poisson, {"outcome_fields": ("count",)}, "no field 'count'"),
        (Poisson, {"outcome_fields": ()}, "sampling needs one name"),
        (Poisson, {"observation_fields": ()}, "both observation_fields and from_observations"),
        (Poisson, {"update": lambda *_: (2, 3)}, "update gives (2, 3)"),
        (Poisson, {"marginal": lambda *_: stats.gamma(2)}, "wrap SciPy's"),
    ],
)
def test_a_slip_in_the_declaration_is_named_alone(base, changes, message):
    (failure,) = check(type("Slip", (base,), changes)).failures
    assert message in failure.detail
