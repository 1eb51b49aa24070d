"""Power and the decision boundary, against references, brute force and simulated fits."""

import importlib
import itertools

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import powerprior as pp
from powerprior.design.exact.reweighting import block_of
from powerprior.discounts.interface import DiscountRule
from support import ROOT
from support.designs import RULES, brute_force, design_of, difference, stents
from support.references import cases, prior_of


@pytest.mark.parametrize("case", cases("designs"))
def test_reference_designs(case):
    design = design_of(prior_of(case), case["n_control"], case["n_treatment"], case["success"])
    power = design.power(control=case["control"], treatment=case["treatment"])
    np.testing.assert_allclose(power, case["expect"]["power"], rtol=0, atol=1e-8)
    assert design.method == ("integration" if case["model"] == "normal" else "enumeration")


@pytest.mark.parametrize(
    ("treated", "printed", "enumerated", "printed_learned"),
    [
        (750, 0.843, 0.838356, 0.864),
        (810, 0.858, 0.858257, 0.885),
        (900, 0.889, 0.881553, 0.909),
        (960, 0.898, 0.896341, 0.921),
        (1110, 0.924, 0.923028, 0.937),
    ],
)
def test_published_stent_table(treated, printed, enumerated, printed_learned):
    fixed, learned = (
        stents(discount, treated // 3).power(control=0.092, treatment=0.092)
        for discount in (0.3, pp.Learned())
    )
    assert fixed == pytest.approx(enumerated, abs=5e-7)
    assert (fixed, learned) == pytest.approx((printed, printed_learned), abs=3 * 0.0035)


def test_power_does_not_rise_steadily():
    power = [stents(0.3, n).power(control=0.092, treatment=0.092) for n in (210, 211, 215, 216)]
    assert power == pytest.approx([0.79441, 0.79396, 0.79992, 0.80051], abs=5e-6)


def test_a_narrow_peak_is_not_missed():
    prior = pp.PowerPrior("poisson", historical={"events": 20_000, "exposure": 200})
    design = design_of(prior, 200, 200, difference(below=0))
    assert design.power(control=100, treatment=[50, 200]) == pytest.approx([1, 0], abs=1e-12)


def empirical_bayes_chance(estimate):
    """P(theta > 0) for the history 0.05 (0.02) and a current SE of 0.2, in closed form."""
    variance = max((estimate - 0.05) ** 2 - 0.2**2, 0.02**2)
    precision = 1 / variance + 1 / 0.2**2
    return stats.norm.cdf((0.05 / variance + estimate / 0.2**2) / precision**0.5)


def empirical_bayes_design(probability):
    history = {"estimate": 0.05, "se": 0.02}
    prior = pp.PowerPrior("normal", historical=history, discount=pp.EmpiricalBayes())
    rule = pp.Success(above=0, probability=probability)
    return pp.Design(treatment=prior, n_treatment={"se": 0.2}, success=rule)


def test_the_success_region_need_not_be_an_interval():
    design = empirical_bayes_design(0.975)
    first, second = design.boundary(treatment=0)
    ends = [*first.values(), second["treatment_estimate_from"]]
    assert ends == pytest.approx([-0.1515, 0.2519, 0.4390], abs=5e-5)
    assert second["treatment_estimate_to"] is None

    brackets = (-0.3, 0), (0.2, 0.3), (0.3, 1)
    roots = [optimize.brentq(lambda x: empirical_bayes_chance(x) - 0.975, *b) for b in brackets]
    expected = 1 + stats.norm.cdf(roots, 0, 0.2) @ [-1, 1, -1]
    assert design.type_one_error() == pytest.approx(expected, abs=1e-7)


@pytest.mark.slow
def test_a_sliver_of_success_is_found():
    # The chance peaks at the kink where the discount leaves 1, and only just passes there.
    kink = 0.05 + np.hypot(0.2, 0.02)
    needed = empirical_bayes_chance(kink) - 1e-6
    sliver = empirical_bayes_design(needed).boundary(treatment=0)[0]
    brackets = (0.2, kink), (kink, 0.3)
    roots = [optimize.brentq(lambda x: empirical_bayes_chance(x) - needed, *b) for b in brackets]
    assert roots[1] - roots[0] < 1e-3
    assert list(sliver.values()) == pytest.approx(roots, abs=1e-6)


@pytest.mark.parametrize("borrower", ["control", "treatment"])
@pytest.mark.slow
def test_empirical_bayes_in_either_of_two_continuous_arms(borrower):
    model = pp.model("normal", sigma=1)
    history = {"estimate": 0.05, "se": 0.02}
    priors = dict.fromkeys(["control", "treatment"], pp.PowerPrior(model))
    priors[borrower] = pp.PowerPrior(model, historical=history, discount=pp.EmpiricalBayes())
    side = {"above" if borrower == "control" else "below": 0}
    design = pp.Design(**priors, n_control=25, n_treatment=25, success=difference(**side))

    def given_estimate(estimate):
        variance = max((estimate - 0.05) ** 2 - 0.04, 0.02**2)
        precision = 1 / variance + 25
        mean = (0.05 / variance + 25 * estimate) / precision
        needed = mean + stats.norm.ppf(0.95) * np.sqrt(1 / precision + 0.04)
        return stats.norm.sf(needed, 0.4, 0.2) * stats.norm.pdf(estimate, 0.1, 0.2)

    kinks = 0.05 + np.hypot(0.2, 0.02) * np.array([-1, 1])
    expected = integrate.quad(given_estimate, -1.5, 1.7, points=kinks, epsabs=1e-11)[0]
    truths = dict.fromkeys(priors, 0.4) | {borrower: 0.1}
    assert design.power(**truths) == pytest.approx(expected, abs=1e-7)


def test_a_skewed_continuous_outcome():
    model = pp.model("exponential", event_driven=True)
    prior = pp.PowerPrior(model, historical={"events": 30, "exposure": 60}, discount=0.5)
    design = pp.Design(control=prior, n_control=4, success=pp.Success(below=0.6, probability=0.9))
    needed = stats.gamma.ppf(0.9, 0.5 + 15 + 4) / 0.6 - 30
    hazards = np.array([0.1, 0.3, 0.6])
    expected = stats.gamma.sf(needed * hazards, 4)
    np.testing.assert_allclose(design.power(control=hazards), expected, atol=1e-8)


@attrs.frozen
class PoolIfClose(DiscountRule):
    """An outside rule that looks at the data, so that the verdict can flip back and forth."""

    name = "pool-if-close"

    def apply(self, problem):
        (past,), (now,) = problem.historical, problem.current
        return problem.at(float(abs(past.events / past.n - now.events / now.n) < 0.15))


@pytest.mark.parametrize(
    ("shape", "discount", "rule"),
    [
        (1, pp.Learned(), difference(below=0.1) & difference(0.5, below=-0.1)),
        (1, PoolIfClose(), difference(0.7, above=-0.3) & difference(0.7, below=0.3)),
        (0.5, pp.Robust(), pp.Success(below=1, probability=0.8, scale="odds-ratio")),
        # Most of these posteriors lie beyond the floats when no patient, or each, has an event.
        (1e-4, pp.Learned(), pp.Success(above=1, probability=0.7, scale="ratio")),
        (1e-4, 0, pp.Success(below=1.5, probability=0.45, scale="odds-ratio")),
        (1e-4, pp.EmpiricalBayes(), difference(0.4, below=0)),
        # Equal outcomes give exactly one half, which only the real fits can settle.
        (1, 0, difference(0.5, above=0)),
    ],
    ids=str,
)
@pytest.mark.slow
def test_every_verdict_is_that_of_the_real_fits(shape, discount, rule):
    model = pp.model("beta-binomial", baseline={"alpha": shape, "beta": shape})
    prior = pp.PowerPrior(model, historical={"events": 30, "n": 100}, discount=discount)
    design = design_of(prior, 8, 8, rule)
    truths = np.array([0, 0.05, 0.3, 0.9, 1])
    weights = stats.binom.pmf(np.arange(9), 8, truths[:, None])
    expected = weights @ brute_force(design) @ weights.T
    power = design.power(control=truths[:, None], treatment=truths)
    np.testing.assert_allclose(power, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("history", "discount"),
    [
        ([(300_000, 10**6)], pp.Robust(0.9)),
        ([(300_000, 10**6)], pp.Learned()),
        ([(3000, 10**4), (700, 2000)], pp.Learned()),
        ([(30, 100), (50, 200), (45, 120), (80, 300), (20, 90)], pp.Learned()),
    ],
    ids=["spike", "huge", "two", "five"],
)
@pytest.mark.slow
def test_posteriors_hold_in_and_out_of_conflict(history, discount):
    studies = [{"events": events, "n": n} for events, n in history]
    prior = pp.PowerPrior("beta-binomial", historical=studies, discount=discount)
    design = pp.Design(control=prior, n_control=100, success=pp.Success(above=0, probability=0.5))
    posteriors = block_of(design.arms[0], np.arange(5, 61))
    theta = np.linspace(0.01, 0.99, 99)
    for events in 7, 14, 22, 29, 36, 47, 57:
        real = prior.update({"events": events, "n": 100}).theta.cdf(theta)
        miss = np.abs(posteriors.cdf(theta)[events - 5] - real).max()
        assert miss <= posteriors.errors[events - 5] + 1e-9 < 1e-4


SCALAR_MODELS = {
    "beta-binomial": ({}, [{"events": 12, "n": 40}, {"events": 25, "n": 60}], 0.3, 0.55),
    "poisson": (
        {"baseline": {"shape": 1, "rate": 1}},
        [{"events": 12, "exposure": 40}, {"events": 25, "exposure": 60}],
        0.3,
        0.65,
    ),
    "normal": (
        {"sigma": 1, "baseline": {"sd": 3}},
        [{"estimate": 0.1, "se": 0.15}, {"estimate": 0.3, "se": 0.2}],
        0.0,
        0.55,
    ),
    "exponential": (
        {"event_driven": True, "baseline": {"shape": 1, "rate": 1}},
        [{"events": 12, "exposure": 40}, {"events": 25, "exposure": 60}],
        0.3,
        0.5,
    ),
}


@pytest.mark.parametrize(("name", "rule"), list(itertools.product(SCALAR_MODELS, RULES)))
@pytest.mark.slow
def test_agrees_with_trials_that_call_fit(name, rule):
    constants, history, control, treatment = SCALAR_MODELS[name]
    model, (discount, count) = pp.model(name, **constants), RULES[rule]
    history, success, trials = history[:count], difference(above=0), 150
    rng, planned, met = np.random.default_rng(7), model.planned(20), 0
    for _ in range(trials):
        first, second = (model.simulate({"theta": t}, planned, rng) for t in (control, treatment))
        met += success.evaluate(
            control=pp.fit(model, historical=history, discount=discount, current=first),
            treatment=pp.fit(model, current=second),
        ).met
    prior = pp.PowerPrior(model, historical=history, discount=discount)
    power = design_of(prior, 20, 20, success).power(control=control, treatment=treatment)
    assert 0.3 < power < 0.8
    assert stats.binomtest(met, trials, power).pvalue > 1e-3


def test_an_outside_model_gets_exact_designs(monkeypatch):
    examples = ROOT / "docs" / "examples"
    monkeypatch.syspath_prepend(examples / "powerprior-negative-binomial")
    model = importlib.import_module("powerprior_negative_binomial").NegativeBinomial()
    rule = pp.Success(below=2, probability=0.9)
    design = pp.Design(control=pp.PowerPrior(model), n_control=30, success=rule)
    events = np.arange(200)
    met = stats.betaprime.cdf(2, 0.5 + events, 30) > 0.9
    assert design.power(control=1.5) == pytest.approx(stats.nbinom.pmf(events, 30, 0.4) @ met)


def test_a_large_trial_matches_the_sum_over_one_boundary():
    size, prior = 100_000, pp.PowerPrior("beta-binomial")
    rule = pp.Success(below=0.3, probability=0.975)
    events = np.arange(size + 1)
    last = events[stats.beta.cdf(0.3, 1 + events, 1 + size - events) > 0.975].max()
    truths = np.linspace(0.2, 0.31, 45)
    power = pp.Design(control=prior, n_control=size, success=rule).power(control=truths)
    np.testing.assert_allclose(power, stats.binom.cdf(last, size, truths), atol=1e-8)


def test_two_large_arms_are_nearly_normal():
    design = stents(pp.Learned(), 100_000).replace(n_treatment=100_000)
    assert design.type_one_error(control=0.092) == pytest.approx(0.05, abs=1e-3)


def test_a_historical_control_alone():
    prior = pp.PowerPrior("beta-binomial", historical={"events": 30, "n": 100}, discount=0.5)
    design = design_of(prior, 0, 12, difference(above=0))
    expected = brute_force(design)[0] @ stats.binom.pmf(np.arange(13), 12, 0.6)
    assert design.power(control=[0.1, 0.3], treatment=0.6) == pytest.approx([expected] * 2)


def test_true_values_broadcast():
    design = stents(0.3)
    grid = design.power(control=[[0.05], [0.5]], treatment=[0.06, 0.09, 0.5])
    alone = design.power(control=0.05, treatment=0.09)
    assert grid.shape == (2, 3)
    assert isinstance(alone, float)
    assert grid[0, 1] == pytest.approx(alone, abs=1e-14)
    assert design.power(control=[], treatment=0.1).shape == (0,)


def test_the_boundary_lists_the_outcomes_that_succeed():
    prior = pp.PowerPrior("beta-binomial", historical={"events": 30, "n": 100})
    design = design_of(prior, 6, 9, difference(0.8, below=0))
    listed = np.zeros((7, 10), bool)
    for events, first, last in (row.values() for row in design.boundary(control=0.5)):
        listed[events, first : last + 1] = True
    np.testing.assert_array_equal(listed, brute_force(design))


@settings(max_examples=25, deadline=None)
@given(
    events=st.integers(0, 50),
    sizes=st.tuples(st.integers(1, 80), st.integers(1, 80)),
    truths=st.tuples(st.floats(0, 1), st.floats(0, 1)),
    margin=st.floats(-0.3, 0.3),
)
def test_counting_non_events_gives_the_same_power(events, sizes, truths, margin):
    def power(events, truths, **claim):
        prior = pp.PowerPrior("beta-binomial", historical={"events": events, "n": 50})
        design = design_of(prior, *sizes, difference(0.9137, **claim))
        return design.power(control=truths[0], treatment=truths[1])

    mirrored = power(50 - events, 1 - np.array(truths), above=-margin)
    assert power(events, truths, below=margin) == pytest.approx(mirrored, abs=1e-8)


@settings(max_examples=15, deadline=None)
@given(unit=st.floats(1e-8, 1e8), origin=st.floats(-1e4, 1e4), discount=st.floats(0, 1))
def test_normal_power_has_its_closed_form_in_any_units(unit, origin, discount):
    model = pp.model("normal", sigma=unit)
    history = {"estimate": origin * unit, "se": 0.1 * unit}
    prior = pp.PowerPrior(model, historical=history, discount=discount)
    power = design_of(prior, 20, 50, difference(above=0)).power(
        control=(origin + 0.2) * unit, treatment=(origin + 0.6) * unit
    )
    precision = 20 + 100 * discount
    needed = stats.norm.ppf(0.95) * np.sqrt(1 / precision + 1 / 50)
    spread = np.sqrt(20 / precision**2 + 1 / 50)
    assert power == pytest.approx(stats.norm.sf(needed, 0.6 - 4 / precision, spread), abs=1e-7)
