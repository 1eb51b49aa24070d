"""Posteriors that defeat the obvious methods."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import integrate, stats

import powerprior as pp
from support import oracle
from support.samples import study

UNKNOWN = "normal-unknown-variance"


@pytest.mark.slow
def test_two_discounts_on_a_narrow_ridge():
    history = [{"estimate": -1.0, "se": 0.002}, {"estimate": 3.0, "se": 0.002}]
    fit = pp.fit("normal", historical=history, current={"estimate": 0.0, "se": 0.002})
    assert fit.weighted.quadrature == "nested"
    assert fit.numerical_error <= 1e-8

    def moment(power):
        def across(first):  # the ridge is second = first / 3
            inner = lambda second: np.exp(fit.log_marginal([first, second]))  # noqa: E731
            reach = 0.02 * np.sqrt(first)
            ends = max(first / 3 - reach, 1e-12), first / 3 + reach
            return first**power * integrate.fixed_quad(np.vectorize(inner), *ends, n=120)[0]

        return integrate.fixed_quad(np.vectorize(lambda x: 2 * x * across(x * x)), 0, 1, n=24)[0]

    total = moment(0)
    assert fit.log_evidence == approx(np.log(total), abs=1e-6)
    assert fit.discounts[0].mean() == approx(moment(1) / total, abs=1e-6)


def test_a_sampled_discount_has_a_smooth_density_up_to_its_ends():
    history = [study(UNKNOWN, n, shift) for n, shift in [(80, 0.3), (120, 0), (60, 0.1), (200, 0)]]
    fit = pp.fit(UNKNOWN, historical=history, current=study(UNKNOWN, 50), tolerance=3e-3)
    for a in (1e-6, 0.5, 1.0):
        given = lambda rest, a=a: fit.log_marginal(np.c_[np.full(len(rest), a), rest])  # noqa: E731
        evidence, _ = oracle.tensor_means(given, [stats.uniform()] * 3, size=20)
        assert fit.discounts[0].pdf(a) == approx(np.exp(evidence - fit.log_evidence), rel=3e-3)


def test_a_variance_that_only_rounding_makes_infinite():
    history, current = {"mean": 2, "sd": 1, "n": 10}, {"mean": 1, "sd": 1, "n": 2}
    fit = pp.fit(UNKNOWN, historical=history, current=current)

    def square(a):
        theta = fit.given(a).theta
        return fit.discounts[0].pdf(a) * (theta.var() + (theta.mean() - fit.theta.mean()) ** 2)

    assert fit.theta.var() == approx(integrate.quad(square, 0, 1, epsabs=1e-9)[0], abs=1e-7)
    single = pp.fit(UNKNOWN, historical=history, current={"mean": 1, "sd": 0, "n": 1})
    assert 1 < single.theta.mean() < 2
    assert single.theta.var() == np.inf


def test_quantiles_below_the_floats_stay_in_order():
    from random_analyses import run

    assert run(1184, compare=False) == "sound"


@pytest.mark.slow
def test_a_summary_does_not_wait_for_the_parameters_prior():
    from random_analyses import run

    assert run(6017, compare=False) == "sound"


def test_draws_from_nodes_with_negative_weights():
    history = [
        study("poisson", n, shift) for n, shift in [(70, -1), (44, 0.3), (550, 0.6), (900, 0.3)]
    ]
    fit = pp.fit(
        "poisson",
        historical=history,
        current=study("poisson", 280),
        tolerance=1e-4,
        quadrature="table",
    )
    assert fit.weighted.weights.min() < 0
    assert stats.kstest(fit.theta.rvs(500, random_state=0), fit.theta.cdf).pvalue > 1e-3


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_labelled_discounts_go_by_label(kind):
    history = [study("poisson", 50) | {"study": name} for name in "ab"]
    prior = pp.PowerPrior("poisson", historical=history, discount=kind({"b": 0.1, "a": 0.9}))
    assert [a.mean() for a in prior.discounts] == [0.9, 0.1]
    assert "b: fixed at 0.1; a: fixed at 0.9" in str(prior)


def test_a_prior_whose_support_rounds_past_the_range():
    prior = stats.truncnorm(-0.7 / 0.3, (1 - 0.7) / 0.3, 0.7, 0.3)
    assert prior.support()[0] < 0
    assert pp.PowerPrior(
        "beta-binomial", historical={"events": 1, "n": 3}, discount=prior
    ).discounts[0].mean() == approx(prior.mean(), abs=1e-9)


def test_a_second_opinion_may_be_rough():
    fit = pp.fit(
        "beta-binomial", historical=study("beta-binomial", 50), current={"events": 1, "n": 9}
    )
    check = fit.cross_check(pp.Grid(15))
    assert 1e-3 < check.difference <= check.other.numerical_error
