"""The derived methods of a distribution, and the predictives, against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import integrate, special, stats

import powerprior as pp
from powerprior.numerics.panels import Panels
from powerprior.plugin import Beta, Compound, Gamma, ScipyDistribution, Transformed
from powerprior.quadrature.gauss import gauss_rule

FIT = pp.fit("beta-binomial", historical={"events": 30, "n": 60}, current={"events": 9, "n": 40})
shape = st.floats(-2, 7).map(lambda power: 10**power)


@given(shape, shape, st.floats(1e-9, 1 - 1e-9))
def test_derived_quantiles_invert_the_distribution_function(alpha, beta, q):
    x = Gamma(alpha, beta).ppf(q)
    if x > 1e-290:
        assert Gamma(alpha, beta).cdf(x) == approx(q, rel=1e-8)
    assert Gamma(alpha, beta).sf(Gamma(alpha, beta).isf(q / 10)) == approx(q / 10, rel=1e-8)


@pytest.mark.parametrize("distribution", [FIT.theta, FIT.discounts[0], FIT.prior.theta])
def test_the_methods_agree_with_the_density(distribution):
    def integral(function, stop=1):
        return integrate.quad(lambda x: function(x) * distribution.pdf(x), 0, stop, epsabs=1e-12)[0]

    mean = integral(float)
    assert integral(np.ones_like) == approx(1)
    assert distribution.mean() == approx(mean)
    assert distribution.var() == approx(integral(lambda x: (x - mean) ** 2))
    assert distribution.cdf(0.3) == approx(integral(np.ones_like, 0.3))
    assert distribution.sf(0.3) == approx(1 - distribution.cdf(0.3))
    assert distribution.cdf(distribution.interval(0.9)) == approx([0.05, 0.95])
    assert distribution.cdf([[-1, 0], [1, 2]]).tolist() == [[0, 0], [1, 1]]
    assert distribution.pdf([-1, 2]).tolist() == [0, 0]
    assert distribution.ppf([0, 1]).tolist() == [0, 1]
    assert stats.kstest(distribution.rvs(3000, random_state=1), distribution.cdf).pvalue > 1e-3


def test_hpd_is_the_shortest_interval():
    low, high = FIT.theta.hpd(0.9)
    assert FIT.theta.cdf(high) - FIT.theta.cdf(low) == approx(0.9)
    assert FIT.theta.pdf(low) == approx(FIT.theta.pdf(high))
    assert Beta(1, 5).hpd(0.9) == approx((0, stats.beta.ppf(0.9, 1, 5)))
    assert FIT.given(0.3).discounts[0].hpd() == (0.3, 0.3)


def test_a_far_upper_tail_keeps_its_digits():
    def tail(a):
        return FIT.discounts[0].pdf(a) * stats.beta.sf(0.9, 10 + 30 * a, 32 + 30 * a)

    expected = integrate.quad(tail, 0, 1, epsabs=0, epsrel=1e-10)[0]
    assert expected < 1e-20
    assert FIT.theta.sf(0.9) == approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize(("belief", "seen"), [(FIT, (9, 31)), (FIT.prior, (0, 0))])
def test_predictive_mixes_over_the_discount(belief, seen):
    def pmf(a):
        alpha, beta = 1 + 30 * a + seen[0], 1 + 30 * a + seen[1]
        return belief.discounts[0].pdf(a) * stats.betabinom.pmf(np.arange(13), 12, alpha, beta)

    expected, predictive = integrate.quad_vec(pmf, 0, 1)[0], belief.predictive(n=12)
    assert predictive.pmf(np.arange(13)) == approx(expected)
    assert predictive.cdf(np.arange(13) + 0.5) == approx(expected.cumsum())
    assert predictive.mean() == approx(expected @ np.arange(13))
    assert predictive.ppf(0.8) == np.searchsorted(expected.cumsum(), 0.8)


def test_the_prior_predictive_is_the_evidence():
    assert FIT.prior.predictive(n=40).logpdf(9) == approx(FIT.log_evidence)


def test_a_compound_matches_its_closed_form():
    compound = Compound(lambda rate: ScipyDistribution(stats.poisson, 50 * rate), Gamma(3.0, 2.0))
    exact, k = stats.nbinom(3, 2 / 52), np.array([0, 20, 75, 400])
    for method in ("pmf", "cdf", "sf"):
        assert getattr(compound, method)(k) == approx(getattr(exact, method)(k), rel=1e-8)
    assert (compound.mean(), compound.var()) == approx((exact.mean(), exact.var()))


def test_a_transform_matches_its_closed_form():
    def reciprocal(shape):
        return Transformed(
            Gamma(shape, 2.0), np.reciprocal, np.reciprocal, lambda y: -2 * np.log(y)
        )

    exact, x = stats.invgamma(5, scale=2), np.array([0.2, 0.5, 0.9])
    for method in ("pdf", "cdf", "sf", "ppf"):
        assert getattr(reciprocal(5.0), method)(x) == approx(getattr(exact, method)(x))
    assert (reciprocal(5.0).mean(), reciprocal(5.0).var()) == approx((exact.mean(), exact.var()))
    assert reciprocal(1.5).var() == np.inf


def test_panels_resolve_a_jump_and_a_narrow_peak():
    def log_function(x):
        peak = stats.norm.logpdf(x, 0.7123, 1e-4)
        return np.logaddexp(np.where(x < 0.3, 0.0, -np.inf), peak)

    panels = Panels.fit(log_function, np.array([0.0, 1.0]), 1e-12)
    assert np.exp(panels.log_total) == approx(1.3, abs=1e-10)


def test_a_gauss_rule_is_the_classical_one():
    points, weights = special.roots_legendre(200)
    np.testing.assert_allclose(
        gauss_rule(points, weights, 9), special.roots_legendre(9), atol=1e-13
    )


@given(st.floats(5, 9), st.floats(5, 9))
def test_the_series_for_large_shapes(first, second):
    alpha, beta = 10**first * np.linspace(1, 2, 60), 10**second
    batch = Beta(alpha, beta)
    x = batch.mean() + batch.std() * np.linspace(-6, 6, 49)[:, None]
    np.testing.assert_allclose(batch.cdf(x), special.betainc(alpha, beta, x), rtol=1e-6)
    # Near 1 a float's own spacing is up to 1e-9 SDs, and SciPy's route rounds there.
    slack = 1e-11 + np.spacing(x) / batch.std()
    assert (np.abs(batch.cdf(x) - special.betainc(alpha, beta, x)) <= slack).all()
