"""The plugins' distributions, against SciPy at ordinary shapes and mpmath at extreme ones."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from powerprior.plugin import Beta
from powerprior_binomial.distributions import BetaBinomialCounts, Binomial
from powerprior_normal.distributions import Gaussian, InverseRootGamma, SampleSD, StudentT
from powerprior_poisson.distributions import ExposureUntil, GammaPoissonCounts, PoissonCounts

LEVELS = np.array([1e-9, 0.02, 0.45, 0.9])


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(60):
        yield


def close(expected, tolerance=1e-9):
    return pytest.approx(np.array(expected, float), rel=tolerance, abs=0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Binomial(40, 0.3), stats.binom(40, 0.3)),
        (BetaBinomialCounts(40, 2.5, 0.7), stats.betabinom(40, 2.5, 0.7)),
        (PoissonCounts(7.5), stats.poisson(7.5)),
        (GammaPoissonCounts(3.5, 2, 6), stats.nbinom(3.5, 0.25)),
        (GammaPoissonCounts(3.5, 6, 2), stats.nbinom(3.5, 0.75)),
        (ExposureUntil(4, 6.5, 3), stats.betaprime(4, 6.5, scale=3)),
        (Gaussian(1.0, 0.5, 2.0), stats.norm(1.5, 2)),
        (StudentT(1.0, 0.5, 2.0, 5.5), stats.t(5.5, 1.5, 2)),
        (InverseRootGamma(3.5, 9.0), stats.gengamma(3.5, -2, scale=3)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_ordinary_shapes(ours, theirs):
    x = theirs.ppf(LEVELS)
    assert ours.ppf(LEVELS) == close(x)
    assert ours.cdf(x) == close(theirs.cdf(x))
    assert ours.sf(x) == close(theirs.sf(x))
    assert ours.pdf(x) == close((theirs.pmf if ours.discrete else theirs.pdf)(x))
    assert (ours.mean(), ours.var()) == close(theirs.stats())
    assert ours.rvs(20_000, 1).mean() == pytest.approx(theirs.mean(), abs=0.03 * theirs.std())


@pytest.mark.parametrize(("df", "shape"), [(1, 2.5), (12, 4.0), (400, 90.0)])
def test_a_sample_sd_is_the_root_of_an_f(df, shape):
    ours, square = SampleSD(shape, 3.0, df), stats.f(df, 2 * shape, scale=3 / shape)
    x = np.sqrt(square.ppf(LEVELS))
    assert ours.cdf(x) == close(LEVELS, 1e-7)
    assert ours.sf(x) == close(1 - LEVELS)
    assert ours.pdf(x) == close(2 * x * square.pdf(x * x))
    assert ours.mean() == close(square.expect(np.sqrt), 1e-6)
    assert ours.var() + ours.mean() ** 2 == close(square.mean())


def log_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


@pytest.mark.parametrize(
    ("n", "k", "a", "b"),
    [(10**9, 333_340_000, 1e9, 2e9), (10**9, 0, 1e-140, 1e-140), (50, 49, 1e9, 0.5)],
)
def test_huge_binomial_probabilities(n, k, a, b):
    p = mp.mpf(0.33334)
    expected = log_choose(n, k) + k * mp.log(p) + (n - k) * mp.log(1 - p)
    assert Binomial(n, 0.33334).logpdf(k) == close(expected, 1e-11)
    expected = log_choose(n, k) + log_beta(mp.mpf(a) + k, mp.mpf(b) + (n - k))
    assert BetaBinomialCounts(n, a, b).logpdf(k) == close(expected - log_beta(mp.mpf(a), b), 1e-11)


@pytest.mark.parametrize("n", [1000, 10**6, 10**9])
def test_beta_binomial_tails_by_either_route(n):
    # Under Beta(2, 1) the probability of k is proportional to k + 1.
    k = np.array([0, n // 3, n - 2])
    below = [mp.mpf(int(x) + 1) * (int(x) + 2) / ((n + 1) * (n + 2)) for x in k]
    assert BetaBinomialCounts(n, 2.0, 1.0).cdf(k) == close(below, 1e-6)
    assert BetaBinomialCounts(n, 1.0, 2.0).sf(n - k - 1) == close(below, 1e-6)


@pytest.mark.parametrize("n", [1, 300, 20_000])
def test_integrated_tails_match_summed_probabilities(n):
    shapes = np.array([1e-140, 0.05, 1, 40, 2e3, 1e9])
    a, b = (each.ravel() for each in np.meshgrid(shapes, shapes))
    terms = BetaBinomialCounts(n, a, b).pmf(np.arange(n + 1)[:, None])
    for k in {0, n // 50, n // 2, n - 1}:
        pair = (a, b), (k + 1, n - k)
        with np.errstate(all="ignore"):
            found = [Beta(*x).chance_below(Beta(*y)) for x, y in (pair, pair[::-1])]
        expected = np.array([terms[: k + 1].sum(axis=0), terms[k + 1 :].sum(axis=0)])
        assert found == pytest.approx(expected, rel=1e-7, abs=1e-250)


@pytest.mark.parametrize("shape", [1e-140, 1e-3])
def test_an_exposure_whose_ratio_to_the_rate_overflows(shape):
    until = ExposureUntil(5, shape, 1e-140)
    with mp.workdps(200):
        later = mp.betainc(shape, 5, 0, mp.mpf(1e-140) / 1e300, regularized=True)
        assert (until.cdf(1e300), until.sf(1e300)) == close([1 - later, later])
    assert until.ppf(0.9) == np.inf


@pytest.mark.parametrize("score", [-8, -4.5, 0, 6])
def test_huge_poisson_tails(score):
    mean = 10**7
    k = int(mean + score * mean**0.5)
    above = mp.gammainc(k + 1, mean, mp.inf, regularized=True)
    assert (PoissonCounts(mean).cdf(k), PoissonCounts(mean).sf(k)) == close(
        [above, 1 - above], 1e-8
    )
    assert PoissonCounts(mean).logpdf(k) == close(
        k * mp.log(mean) - mean - mp.loggamma(k + 1), 1e-12
    )


@pytest.mark.parametrize("df", [1e-139, 1e-3, 0.05, 1.5])
@pytest.mark.parametrize("x", [3.0, 1e70, 1e80, 1e250])
def test_tails_so_heavy_that_squares_overflow(df, x):
    if df * np.log10(x) > 250:
        df /= 10
    half, x = mp.mpf(df) / 2, mp.mpf(x)
    t = StudentT(0.0, 0.0, 1.0, df)
    assert t.sf(x) == close(mp.betainc(half, 0.5, 0, df / (df + x * x), regularized=True) / 2)
    density = -log_beta(half, 0.5) - mp.log(df) / 2 - (half + 0.5) * mp.log1p(x * x / df)
    assert t.logpdf(-x) == close(density)
    sd = InverseRootGamma(df / 2, 2.0)
    assert sd.sf(x) == close(mp.gammainc(half, 0, 2 / x**2, regularized=True))
    assert sd.logpdf(x) == close(
        mp.log(2 / x) + half * mp.log(2 / x**2) - 2 / x**2 - mp.loggamma(half)
    )
    expected = mp.betainc(half, 2, 0, 1 / (1 + x * x), regularized=True)
    assert SampleSD(df / 2, 2.0, 4).sf(x) == close(expected)


def test_a_quantile_past_the_largest_float_is_infinite():
    t = StudentT(0.0, 0.0, 1.0, 1e-3)
    assert t.interval() == (-np.inf, np.inf)
    assert t.cdf(t.ppf(0.3)) == close(0.3)
    assert InverseRootGamma(1e-3, 2.0).ppf(0.975) == np.inf


@pytest.mark.parametrize("shape", [1.5, 59.0, 61.0, 1e4, 1e9])
def test_moments_of_an_sd(shape):
    mean = mp.sqrt(3 * shape) * mp.exp(mp.loggamma(shape - 0.5) - mp.loggamma(shape))
    sd = InverseRootGamma(shape, 3 * shape)
    assert (sd.mean(), sd.var()) == close([mean, 3 * mp.mpf(shape) / (shape - 1) - mean**2])
