"""Outside models pass the suite, and are predicted and designed. Slips are named."""

import math
from typing import NamedTuple

import attrs
import numpy as np
import pytest
from scipy import special, stats

import powerprior as pp
from powerprior import plugin
from powerprior.fitting import conflict
from powerprior.plugin import fields
from powerprior.testing import check
from powerprior_poisson.exponential import Exponential
from powerprior_poisson.poisson import Poisson
from support.wrong_plugins import NoObservations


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


class SampledLargest(Largest):
    def sampling(self, parameters, planned):
        return plugin.ScipyDistribution(stats.powerlaw, planned.n, scale=parameters["theta"])


class SimulatedLargest(Largest):
    likelihood_of = "observations"
    observation_fields = ("y",)

    def log_constant(self, study):
        return 0.0

    def from_observations(self, columns):
        values = fields.column(columns, "y", "positive")
        return Amount(value=values.max(), n=len(values))

    def simulate(self, parameters, planned, rng):
        return attrs.evolve(planned, value=parameters["theta"] * rng.random(planned.n).max())


class LargestOfOneTooFew(SimulatedLargest):
    def simulate(self, parameters, planned, rng):
        return attrs.evolve(planned, value=parameters["theta"] * rng.random(planned.n - 1).max())


def uniform_example(scale):
    return plugin.Example(
        baseline={"shape": 4, "scale": scale},
        studies=[{"value": value, "n": n} for value, n in [(2, 5), (7, 8), (9, 3)]],
        observations=({"y": [1.5, 4.2, 0.3]}, {"value": 4.2, "n": 3}),
    )


@pytest.mark.parametrize(("model", "scale"), [(SampledLargest, 8), (SimulatedLargest, 0.5)])
def test_a_range_that_depends_on_the_parameter_conforms(model, scale):
    example = uniform_example(scale)
    rows = example.observations if model.observation_fields else None
    found = check(model, [attrs.evolve(example, observations=rows)])
    assert found.passed, found


def test_a_wrong_simulation_is_caught_where_the_range_moves():
    failures = check(LargestOfOneTooFew, [uniform_example(8)]).failures
    assert "simulation_follows_the_likelihood" in [each.law for each in failures]


@pytest.mark.parametrize("model", [SampledLargest, SimulatedLargest])
def test_a_range_that_depends_on_the_parameter_is_predicted_and_designed(model):
    history = {"value": 4, "n": 5}
    prior = pp.PowerPrior(model(baseline={"shape": 2}), historical=history, discount=0.5)
    # The largest of n values is above x >= 4 with probability n / (n + shape) * (4 / x) ** shape.
    assert prior.predictive(n=20).sf(6) == pytest.approx(20 / 24.5 * (4 / 6) ** 4.5, abs=0.02)
    assert prior.update({"value": 40, "n": 20}).conflict.found
    assert not prior.update({"value": 4.4, "n": 20}).conflict.found
    rule = pp.Success(above=4.5, probability=0.9)
    design = pp.Design(control=prior, n_control=20, success=rule, simulations=1000)
    expected = [0, 1 - (4.5 * 0.9 ** (1 / 24.5) / 4.6) ** 20]
    assert design.power(control=[0.5, 4.6]) == pytest.approx(expected, abs=0.05)


@attrs.frozen(kw_only=True)
class LargestAndTotal(Amount):
    total: float = fields.positive()


class TwoOutcomes(SimulatedLargest):
    study_type = LargestAndTotal
    outcome_fields = ("value", "total")

    def simulate(self, parameters, planned, rng):
        values = parameters["theta"] * rng.random(planned.n)
        return attrs.evolve(planned, value=values.max(), total=values.sum())


def test_no_stand_in_among_several_outcomes_limits_the_true_values():
    rule = pp.Success(above=4.5, probability=0.9)
    prior = pp.PowerPrior(TwoOutcomes())
    design = pp.Design(control=prior, n_control=20, success=rule, simulations=1000)
    assert design.power(control=4.5) == pytest.approx(0.1, abs=0.03)


def test_simulated_values_have_no_density():
    fit = pp.fit(SimulatedLargest(), current={"value": 4, "n": 5})
    with pytest.raises(pp.PowerPriorError, match="no density"):
        fit.predictive(n=5).pdf(3.9)


def test_one_of_many_studies_can_conflict_by_simulation(monkeypatch):
    monkeypatch.setattr(conflict._check, "__defaults__", (150,))
    history = [{"value": value, "n": 50} for value in (8, 8.1, 8.2, 8.3, 1)]
    fit = pp.fit(
        SimulatedLargest(), historical=history, current={"value": 7.9, "n": 50}, discount=1
    )
    assert list(fit.conflict.conflicting) == ["study 5"]


class EventFirst(Exponential):
    observation_fields = ("event", "time")


@pytest.mark.parametrize("model", [Exponential, EventFirst])
@pytest.mark.parametrize("events", [[0, 1, 1], [0, 0, 0]])
def test_a_survival_model_conforms_whoever_is_censored(model, events):
    rows = {"time": [1.5, 0.25, 2], "event": events}
    summary = {"events": sum(events), "exposure": 3.75, "n": 3}
    found = check(model, [attrs.evolve(Exponential.examples()[1], observations=(rows, summary))])
    assert found.passed, found
    assert "likelihood_totals_one" not in str(found)


class Summaries(NoObservations, Exponential):
    pass


def test_a_constant_that_cannot_be_checked_is_named():
    text = " ".join(str(check(Summaries)).split())
    assert "ok" in text
    assert "cannot be checked without from_observations: likelihood_totals_one" in text


def test_a_column_can_be_required_to_be_positive():
    with pytest.raises(pp.PowerPriorError, match="above 0") as caught:
        SimulatedLargest().study({"y": [1, 0, 2]})
    assert (caught.value.field, caught.value.row) == ("y", 2)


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
