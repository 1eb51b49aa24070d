"""The method's worked examples, and faults that users of other packages have met."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

import powerprior as pp


def counts(events, n):
    return {"events": events, "n": n}


def binomial(history, current, **options):
    model = pp.model("beta-binomial", baseline=options.pop("baseline", {}))
    return pp.fit(model, historical=[counts(*history)], current=counts(*current), **options)


def assert_beta(distribution, alpha, beta):
    x = np.linspace(0.02, 0.98, 9)
    np.testing.assert_allclose(distribution.pdf(x), stats.beta.pdf(x, alpha, beta), rtol=1e-11)
    assert distribution.mean() == approx(alpha / (alpha + beta))


def test_textbook_case():
    fit = binomial((8, 20), (4, 10))
    assert np.exp(fit.log_marginal([0, 1])) == approx([1 / 11, 0.207187], abs=5e-7)
    assert fit.discounts[0].pdf(1) / fit.discounts[0].pdf(0) == approx(2.279054, abs=5e-7)
    assert np.exp(fit.prior.log_normalizer([0, 1])) == approx([1, 1 / 21])
    assert_beta(fit.given(0.5).theta, 9, 13)


@pytest.mark.parametrize(
    ("history", "current", "baseline", "discount", "shapes"),
    [
        ((6, 20), (3, 10), {}, 0.5, (7, 15)),
        ((4, 20), (2, 10), {}, 0.5, (5, 17)),
        ((12, 40), (1, 10), {"alpha": 2, "beta": 8}, 0, (3, 17)),
        ((12, 40), (1, 10), {"alpha": 2, "beta": 8}, 0.25, (6, 24)),
        ((12, 40), (1, 10), {"alpha": 2, "beta": 8}, 1, (15, 45)),
        ((30, 100), (0, 0), {}, 0.5, (16, 36)),
    ],
)
def test_posterior_at_a_fixed_discount(history, current, baseline, discount, shapes):
    assert_beta(binomial(history, current, baseline=baseline, discount=discount).theta, *shapes)


@pytest.mark.parametrize(("discount", "ratio"), [(1, 0.324100), (0.25, 0.754518)])
def test_weighted_likelihood(discount, ratio):
    prior = pp.PowerPrior("beta-binomial", historical=counts(12, 40), discount=discount)
    low, high = prior.log_likelihood([0.2, 0.3])
    assert math.exp(low - high) == approx(ratio, abs=5e-7)


def test_weighted_counts():
    prior = pp.PowerPrior("beta-binomial", historical=counts(5, 20), discount=0.2)
    assert prior.weighted_counts() == approx({"events": 1, "non_events": 3})
    assert prior.weighted_counts(1) == {"events": 5, "non_events": 15}


@pytest.mark.parametrize(
    ("history", "current", "options", "mean"),
    [
        ((20, 100), (20, 100), {}, 0.573149),
        ((20, 100), (20, 100), {"discount": pp.Unnormalized()}, 0.300154),
        ((0, 50), (0, 20), {}, 0.594165),
        ((50, 50), (20, 20), {}, 0.594165),
        ((43, 50), (12, 30), {}, 0.090280),
        ((44, 535), (0, 250), {"baseline": {"alpha": 1e-4, "beta": 1e-4}}, 0.009316),
        ((30, 100), (0, 0), {"discount": pp.Learned(2, 6)}, 0.25),
    ],
)
def test_mean_discount(history, current, options, mean):
    fit = binomial(history, current, **options)
    assert fit.discounts[0].mean() == approx(mean, abs=5e-7)
    levels = np.array([0.6, 0.9, 0.999])
    assert fit.theta.cdf(fit.theta.ppf(levels)) == approx(levels, abs=1e-9)


def test_no_events_mirrors_all_events():
    assert binomial((0, 50), (0, 20)).theta.mean() == approx(0.020866, abs=5e-7)
    assert binomial((50, 50), (20, 20)).theta.mean() == approx(1 - 0.020866, abs=5e-7)


def test_huge_studies_in_conflict():
    fit = binomial((300_000, 10**6), (400_000, 10**6))
    assert fit.discounts[0].mean() == approx(6.83527e-5, abs=5e-11)


def test_conflict_is_said_and_only_then():
    fit = binomial((43, 50), (12, 30))
    assert fit.conflict.probability == approx(stats.betabinom.cdf(12, 30, 44, 8), rel=1e-10)
    assert fit.conflict.probability == approx(2.1e-5, abs=5e-7)
    assert "conflict" in str(fit.summary())
    assert "barely moved" not in str(fit.summary())
    agreeing = str(binomial((8, 20), (4, 10)).summary())
    assert "conflict" not in agreeing
    assert "barely moved" in agreeing


@pytest.mark.parametrize("unit", [1, 1e6, 1e-6])
def test_units_do_not_matter(unit):
    history, current = ({"estimate": y * unit, "se": se * unit} for y, se in [(10, 0.4), (11, 0.5)])
    fit = pp.fit("normal", historical=history, current=current)
    assert fit.discounts[0].mean() == approx(0.489594, abs=5e-7)


def test_rate_is_not_scale():
    model = pp.model("poisson", baseline={"shape": 0.5, "rate": 0.01})
    history, current = {"events": 200, "exposure": 20}, {"events": 330, "exposure": 30}
    fit = pp.fit(model, historical=history, current=current)
    assert fit.discounts[0].mean() == approx(0.544367, abs=5e-7)


def test_one_number_serves_several_studies():
    prior = pp.PowerPrior("beta-binomial", historical=[counts(10, 50)] * 2, discount=0.5)
    assert_beta(prior.theta, 11, 41)


def test_empirical_bayes():
    history, current = {"estimate": 0.21, "se": 0.05}, {"estimate": 0.09, "se": 0.05}
    fit = pp.fit("normal", historical=history, current=current, discount=pp.EmpiricalBayes())
    exact = 0.05**2 / (0.12**2 - 0.05**2)
    assert exact == approx(0.210084, abs=5e-7)
    assert abs(fit.discounts[0].mean() - exact) <= fit.numerical_error < 1e-8
