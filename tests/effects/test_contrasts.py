"""Contrasts against closed forms, mpmath and the reference cases."""

import functools
import math
import pickle

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import powerprior as pp
from powerprior.distributions.mixture import Mixture
from powerprior.errors import ImproperError, InputError, ToleranceError, UndefinedError
from powerprior.plugin import Beta, Gamma, ScipyDistribution, Transformed
from powerprior_normal.distributions import Gaussian, StudentT
from support.references import cases, prior_of

EXACT = 2e-9


def counts(events, n):
    return {"events": events, "n": n}


def binomial(current, historical=None, baseline=None, **options):
    model = pp.model("beta-binomial", baseline=baseline)
    history = historical and counts(*historical)
    return pp.fit(model, current=counts(*current), historical=history, **options)


def mixture(family, weights, *parameters):
    arrays = [np.array(values, float) for values in parameters]
    return Mixture(lambda kept: family(*(values[kept] for values in arrays)), np.array(weights))


def effect(treatment, control, scale="difference", **options):
    return pp.contrast(treatment=treatment, control=control, scale=scale, **options)


@pytest.mark.parametrize("case", cases("contrasts"))
def test_reference_cases(case):
    control = prior_of(case).update(case["current"])
    found = effect(pp.fit(control.model, current=case["treatment"]), control, case["scale"])
    expected = case["expect"]["cdf"]
    assert abs(found.cdf(case["at"]) - expected) <= found.numerical_error <= case["tolerance"]
    assert found.sf(case["at"]) == pytest.approx(1 - expected, abs=case["tolerance"])
    assert found.ppf(expected) == pytest.approx(case["at"], abs=1e-7 * found.std())


NORMAL_MIXTURES = {
    "alike": (([1.0], [0.3], [1.0]), ([1.0], [0.0], [0.8])),
    "narrow treatment": (([1.0], [0.3], [1e-4]), ([0.5, 0.5], [0, 1], [1, 2])),
    "narrow control": (([0.5, 0.5], [0, 1], [1, 2]), ([1.0], [0.3], [1e-4])),
    "two modes each": (([0.3, 0.7], [-40, 9], [1, 0.1]), ([0.9, 0.1], [0, 25], [0.5, 0.02])),
    "a light spike": (([1.0], [0.0], [1e-3]), ([1 - 1e-6, 1e-6], [0, 0.7371], [1, 1e-6])),
    "two spikes": (([0.6, 0.4], [0, 0.2], [1, 1e-4]), ([0.99, 0.01], [0, 1.234], [1, 1e-4])),
}


@pytest.mark.parametrize("origin", [0.0, 1e9])
@pytest.mark.parametrize("name", NORMAL_MIXTURES)
def test_difference_of_normal_mixtures(name, origin):
    (w1, m1, s1), (w2, m2, s2) = arms = NORMAL_MIXTURES[name]
    if origin:
        origin *= min(*s1, *s2) * 100
    found = effect(*(mixture(Gaussian, w, [origin] * len(w), m, s) for w, m, s in arms))
    weights = np.outer(w1, w2).ravel()
    means = np.subtract.outer(m1, m2).ravel()
    pairs = stats.norm(means, np.hypot.outer(s1, s2).ravel())
    x = np.concatenate([means, means + 1.3 * pairs.std(), means - 2 * pairs.std()])
    assert found.cdf(x) == pytest.approx(pairs.cdf(x[:, None]) @ weights, abs=EXACT)
    assert found.sf(x) == pytest.approx(pairs.sf(x[:, None]) @ weights, abs=EXACT)
    assert found.pdf(x) == pytest.approx(pairs.pdf(x[:, None]) @ weights, rel=1e-7)
    levels = np.array([0.025, 0.45, 0.975])
    assert pairs.cdf(found.ppf(levels)[:, None]) @ weights == pytest.approx(levels, abs=EXACT)
    assert found.mean() == pytest.approx(means @ weights, abs=1e-12)
    variance = (pairs.var() + (means - means @ weights) ** 2) @ weights
    assert found.var() == pytest.approx(variance, rel=1e-10)


@pytest.mark.parametrize("score", [4, 6, 9, 20, 35])
def test_a_far_tail_keeps_its_digits(score):
    found = effect(Gaussian(0.0, 1.0, 3.0), Gaussian(0.0, 0.0, 4.0))
    tail = stats.norm.sf(score)
    assert found.sf(1 + 5 * score) == pytest.approx(tail, rel=1e-7, abs=0)
    assert found.cdf(1 - 5 * score) == pytest.approx(tail, rel=1e-7, abs=0)
    assert found.isf(tail) == pytest.approx(1 + 5 * score, rel=1e-8)
    assert found.logpdf(1 + 15 * score) == pytest.approx(stats.norm.logpdf(15 * score, 0, 5))


def test_heavy_tails():
    found = effect(StudentT(0.0, 2.0, 1e-3, 1.0), StudentT(0.0, 0.0, 10.0, 1.0))
    exact, x = stats.cauchy(2, 10.001), np.array([-1e7, -30, 2, 5, 1e4])
    assert found.cdf(x) == pytest.approx(exact.cdf(x), rel=1e-8, abs=0)
    assert found.pdf(x) == pytest.approx(exact.pdf(x), rel=1e-6, abs=0)
    assert found.interval() == pytest.approx(exact.interval(0.95), rel=1e-8)
    assert found.std() == math.inf
    with pytest.raises(UndefinedError):
        found.mean()


SHAPES = st.sampled_from([1e-4, 0.01, 0.5, 1, 1.5, 2, 2.01, 3.5, 40, 1e4, 1e9])


@given(SHAPES, SHAPES, st.floats(-3, 3), st.floats(-20, 20))
def test_a_ratio_of_gammas_is_beta_prime(a, b, score, log_unit):
    unit = math.exp(log_unit)
    found = effect(Gamma(a, a / unit), Gamma(b, b), "ratio")
    x = unit * math.exp(score * min(math.sqrt(1 / a + 1 / b), 8))
    odds = x / unit * a / b
    below = special.betainc(a, b, odds / (1 + odds))
    below = below if odds < 1 else special.betaincc(b, a, 1 / (1 + odds))
    assert found.cdf(x) == pytest.approx(below, abs=EXACT)
    assert found.sf(x) == pytest.approx(1 - below, abs=EXACT)
    mean = unit * b / (b - 1) if b > 1 else math.inf
    variance = mean**2 * (a + b - 1) / a / (b - 2) if b > 2 else math.inf
    assert (found.mean(), found.var()) == pytest.approx((mean, variance), rel=1e-8, abs=0)


def test_a_ratio_of_singular_mixtures():
    w1, a, w2, b = [0.3, 0.7], [1e-4, 0.02], [0.5, 0.25, 0.25], [3e-4, 1e-3, 4]
    found = effect(mixture(Gamma, w1, a, [1, 1]), mixture(Gamma, w2, b, [1, 1, 1]), "ratio")
    for x in (1e-200, 0.01, 1, 3):
        expected = w1 @ special.betainc(np.c_[a], b, x / (1 + x)) @ w2
        assert found.cdf(x) == pytest.approx(expected, abs=EXACT)
    draws = found.rvs(20_000, random_state=1)
    assert (draws <= 3).mean() == pytest.approx(expected, abs=0.015)


def by_mpmath(treatment, control, scale, at):
    """P(contrast <= at) for two Betas, over the logit of the control, where no float underflows."""

    def below(p, q):  # the treatment's distribution function, from p and 1 - p
        if p <= 0 or q <= 0:
            return int(q <= 0)
        a, b = treatment
        return mp.betainc(a, b, 0, p, True) if p < q else 1 - mp.betainc(b, a, 0, q, True)

    def term(u):
        p, q = 1 / (1 + mp.exp(-u)), 1 / (1 + mp.exp(u))
        weight = p ** control[0] * q ** control[1] / mp.beta(*control)
        if scale == "odds-ratio":
            return weight * below(at * p / (at * p + q), q / (at * p + q))
        move = at if scale == "difference" else (mp.mpf(at) - 1) * p
        return weight * below(p + move, q - move)

    kink = {"difference": -at % 1, "ratio": at > 1 and 1 / at}.get(scale)
    cuts = [0, 1, 2, 4, 7, 12, 40, 300, 3e3, 3e4, 1e6]
    cuts = {*cuts, *(-cut for cut in cuts), special.logit(kink) if kink else 0}
    return float(mp.quad(term, sorted(cuts), maxdegree=5))


@pytest.mark.parametrize(
    ("treatment", "control", "scale", "at"),
    [
        ((1e-4, 250), (1e-4, 50), "difference", 0),
        ((1e-4, 250), (3e-4, 50), "ratio", 2),
        ((50, 1e-4), (20, 3e-4), "odds-ratio", 0.5),
        ((50, 1e-4), (20, 3e-4), "ratio", 1),
        ((1e-4, 1e-4), (3, 9), "difference", -0.2),
        ((3, 9), (1e-4, 1e-4), "difference", 0.041),
        ((0.5, 0.5), (0.5, 3.5), "ratio", 1.7),
        ((29, 3), (30, 2), "difference", 0.1),
        ((2, 30), (1, 31), "difference", -0.1),
        ((1, 1), (1, 1), "odds-ratio", 1e20),
    ],
)
@pytest.mark.slow
def test_singular_densities_and_margins_that_leave_the_range(treatment, control, scale, at):
    found = effect(Beta(*treatment), Beta(*control), scale)
    expected = by_mpmath(treatment, control, scale, at)
    assert found.cdf(at) == pytest.approx(expected, abs=EXACT)
    assert found.sf(at) == pytest.approx(1 - expected, abs=EXACT)


def test_a_difference_of_uniforms_is_triangular():
    found, exact = effect(Beta(1.0, 1.0), Beta(1.0, 1.0)), stats.triang(0.5, -1, 2)
    x = np.array([-2, -1, -1 + 1e-9, -0.3, 0, 1e-300, 0.9, 1, 2])
    assert found.support() == (-1, 1)
    assert found.cdf(x) == pytest.approx(exact.cdf(x), rel=1e-7, abs=0)
    assert found.pdf(x) == pytest.approx(exact.pdf(x), abs=EXACT)
    assert found.ppf([0, 0.1, 1]) == pytest.approx(exact.ppf([0, 0.1, 1]))
    assert found.hpd(0.9) == pytest.approx(exact.interval(0.9), abs=1e-7)


def test_a_difference_of_exponentials_is_laplace():
    found, x = effect(Gamma(1.0, 1e6), Gamma(1.0, 1e6)), np.array([-3e-4, -1e-6, 0, 2e-6])
    assert found.cdf(x) == pytest.approx(stats.laplace.cdf(x, 0, 1e-6), rel=1e-8, abs=0)
    assert found.pdf(x) == pytest.approx(stats.laplace.pdf(x, 0, 1e-6), rel=1e-8, abs=0)


def test_arms_that_pile_up_at_one_end():
    found = effect(Beta(1e-4, 250.0), Beta(1e-4, 250.0))
    assert found.pdf(0) == math.inf
    assert found.figures.median == pytest.approx(0, abs=1e-300)
    assert found.figures.lower == pytest.approx(-found.figures.upper, rel=1e-3, abs=0)
    assert found.cdf(found.figures.upper) == pytest.approx(0.975, abs=EXACT)


@pytest.mark.parametrize("scale", ["difference", "ratio", "odds-ratio"])
def test_probabilities_near_one_mirror_those_near_zero(scale):
    found = effect(Beta(1e9, 2.0), Beta(1e9, 1.0), scale)
    assert found.cdf(found.scale.null) == pytest.approx(0.75, abs=1e-8)


def test_other_ranges_and_transformed_arms():
    uniform = functools.partial(ScipyDistribution, stats.uniform)
    assert effect(uniform(2, 1), uniform(1, 2)).cdf(0.5) == pytest.approx(0.5, abs=EXACT)
    first, second = (
        Transformed(Gaussian(0.0, m, s), special.expit, special.logit, lambda p: -np.log(p - p * p))
        for m, s in [(1.0, 0.3), (0.2, 1.4)]
    )
    found, exact = effect(first, second, "odds-ratio"), stats.lognorm(2.05**0.5, 0, math.exp(0.8))
    assert found.cdf([0.01, 2, 1e6]) == pytest.approx(exact.cdf([0.01, 2, 1e6]), abs=EXACT)
    assert (found.mean(), found.std()) == pytest.approx((exact.mean(), exact.std()), rel=1e-8)


def test_borrowing_on_both_arms():
    treated, control = binomial((14, 40), (60, 100)), binomial((9, 40), (30, 100))
    found = effect(treated, control)

    def term(c, x):
        return control.theta.pdf(c) * treated.theta.cdf(c + x)

    for x in (0.1, -0.45):
        expected = integrate.quad(term, 0, 1, (x,), points=[0.3, 0.6], epsabs=0)[0]
        assert found.cdf(x) == pytest.approx(expected, rel=1e-8, abs=0)


def test_several_studies_on_a_ratio_scale():
    history = [counts(events, 100) for events in (20, 31, 26, 45)]
    control = pp.fit("beta-binomial", historical=history, current=counts(12, 50))
    found = effect(binomial((20, 50)), control, "ratio")
    below, inverse = (
        integrate.quad(lambda c, f=f: control.theta.pdf(c) * f(c), 0, 1, points=[0.3])[0]
        for f in (lambda c: special.betainc(21, 31, min(1.2 * c, 1)), np.reciprocal)
    )
    assert (found.cdf(1.2), found.mean()) == pytest.approx((below, inverse * 21 / 52), abs=1e-8)


@given(
    st.sampled_from([3, 30, 2000]).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))),
    st.sampled_from([5, 200]).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))),
    st.sampled_from(["difference", "ratio", "odds-ratio"]),
    st.floats(0.01, 0.99),
)
def test_swapping_the_arms_mirrors_the_effect(first, second, scale, level):
    treated, control = binomial(first), binomial(second, (30, 100))
    found, swapped = effect(treated, control, scale), effect(control, treated, scale)
    x = found.ppf(level)
    assert swapped.sf(-x if scale == "difference" else 1 / x) == pytest.approx(level, abs=1e-8)
    draws = found.rvs(4000, random_state=0)
    assert (draws <= x).mean() == pytest.approx(level, abs=0.035)


def test_moments_of_an_odds_ratio():
    (a, b), (c, d) = (15, 7), (3, 9)
    found = effect(Beta(a, b), Beta(c, d), "odds-ratio")
    mean = a / (b - 1) * d / (c - 1)
    square = mean * (a + 1) / (b - 2) * (d + 1) / (c - 2)
    assert (found.mean(), found.var()) == pytest.approx((mean, square - mean**2), rel=1e-9)


def test_moments_that_diverge_as_the_discount_falls_are_never_finite():
    treated = binomial((5, 20))
    assert effect(treated, binomial((0, 20), (0, 50)), "ratio").mean() == math.inf
    none = effect(treated, binomial((0, 20), (5, 50)), "ratio")
    assert none.var() == math.inf
    assert not math.isfinite(none.figures.mean)
    history = [counts(events, 50) for events in (5, 4, 6, 3, 7)]
    many = pp.fit("beta-binomial", historical=history, current=counts(0, 20))
    assert effect(treated, many, "ratio").var() == math.inf
    bounded = binomial((0, 20), (5, 50), discount=stats.uniform(0.5, 0.5))
    assert math.isfinite(effect(treated, bounded, "ratio").var())


def test_a_prior_is_an_arm():
    prior = pp.PowerPrior("beta-binomial", historical=counts(30, 100))
    # Against a uniform treatment arm, P(treatment > control) is 1 less the control's mean.
    found = effect(pp.PowerPrior("beta-binomial"), prior)
    assert found.sf(0) == pytest.approx(1 - prior.theta.mean(), abs=EXACT)
    history = pp.PowerPrior("poisson", historical={"events": 90, "exposure": 200})
    with pytest.raises(ImproperError, match="needs a proper baseline"):
        effect(pp.PowerPrior("poisson"), history)


@pytest.mark.parametrize(
    ("model", "study", "scale"),
    [
        ("poisson", {"events": 90, "exposure": 200}, "difference"),
        ("poisson", {"events": 90, "exposure": 200}, "ratio"),
        ("normal", {"estimate": 3, "se": 0.1}, "difference"),
        ("normal-unknown-variance", {"mean": 3, "sd": 1, "n": 200}, "difference"),
    ],
)
def test_equal_priors_with_unbounded_variance_give_even_odds(model, study, scale):
    prior = pp.PowerPrior(model, historical=study)
    found = effect(prior, prior, scale)
    assert found.cdf(found.scale.null) == pytest.approx(0.5, abs=1e-8)


def test_a_ratio_of_standard_deviations_is_an_f_ratio():
    first, second = (
        pp.fit("normal-unknown-variance", current={"mean": 1, "sd": sd, "n": n})
        for sd, n in [(2, 12), (1.5, 9)]
    )
    unit = (4 * 11 / 12) / (2.25 * 8 / 9)
    found = effect(first, second, "ratio", parameter="sd")
    assert found.cdf(1.2) == pytest.approx(stats.f.cdf(1.44 / unit, 9, 12), abs=EXACT)
    assert found.var() + found.mean() ** 2 == pytest.approx(unit * stats.f.mean(9, 12))


def test_refusals():
    risk = binomial((4, 10))
    rate = pp.fit("poisson", current={"events": 4, "exposure": 10})
    mean = pp.fit("normal", current={"estimate": 100, "se": 1})
    for arms, options, message in [
        ((mean, mean, "ratio"), {}, "needs a parameter between 0 and inf"),
        ((rate, rate, "odds-ratio"), {}, "needs a parameter between 0 and 1"),
        ((risk, rate), {}, "not the same quantity"),
        ((risk, risk, "odds"), {}, "Did you mean 'odds-ratio'"),
        ((risk, 0.4), {}, "an arm must be"),
        ((risk, risk), {"parameter": "sd"}, "unknown parameter"),
        ((risk.predictive(n=5), risk), {}, "continuous"),
    ]:
        with pytest.raises(InputError, match=message):
            effect(*arms, **options)
    with pytest.raises(ToleranceError, match="1e-18 cannot be met"):
        effect(risk, risk, tolerance=1e-18).cdf(0.1)
    with pytest.raises(ToleranceError):
        effect(Gaussian(1e15, 0.0, 1.0), Gaussian(1e15, 0.0, 1.0)).cdf(0.1)


def test_a_contrast_pickles_prints_and_keeps_shapes():
    found = effect(binomial((14, 20)), binomial((4, 10), (8, 20)), "odds-ratio")
    grid = np.linspace(0.5, 9, 600).reshape(2, 300)
    assert np.array_equal(pickle.loads(pickle.dumps(found)).cdf(grid), found.cdf(grid))
    assert found.pdf(grid).shape == grid.shape
    assert isinstance(found.cdf(2), float)
    assert isinstance(found.rvs(random_state=0), float)
    assert "odds(treatment) / odds(control)" in repr(found)
    low, high = found.hpd()
    assert found.pdf(low) == pytest.approx(found.pdf(high), rel=1e-6)


@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_narrow_arms_that_lie_far_apart(scale):
    high, low = (pp.fit("poisson", current={"events": e, "exposure": 200}) for e in (2e4, 1e4))
    found = effect(high, low, scale)
    assert (found.cdf(found.scale.null), found.sf(found.scale.null)) == pytest.approx((0, 1))
    assert found.pdf(found.scale.null) == 0


@pytest.mark.parametrize("size", [10**3, 10**6, 10**9])
def test_components_of_very_different_widths(size):
    control, treated = binomial((70, 200), (3 * size // 10, size)), binomial((90, 200))
    alpha, beta = control.theta.components.alpha, control.theta.components.beta
    scores, weights = special.roots_hermitenorm(40)
    risks = stats.beta.ppf(special.ndtr(scores.clip(-8, 8))[:, None], alpha, beta)
    expected = weights @ stats.beta.cdf(risks + 0.1, 91, 111) @ control.theta.weights
    effect = pp.contrast(treatment=treated, control=control)
    assert effect.cdf(0.1) == pytest.approx(expected / weights.sum(), abs=EXACT)


def test_quantiles_beside_a_pole_and_at_an_end():
    model = pp.model("beta-binomial", baseline={"alpha": 1e-4, "beta": 1e-4})
    treated, control = pp.PowerPrior(model), pp.PowerPrior(model, historical=counts(8, 20))
    effect = pp.contrast(treatment=treated, control=control)
    assert effect.cdf(effect.median()) == pytest.approx(0.5, abs=EXACT)
    # A quarter of this difference lies closer to 1 than a float can.
    assert pp.contrast(treatment=treated, control=treated).ppf(0.975) == pytest.approx(1)


def test_arms_with_other_categories_are_refused():
    three, four = (pp.fit("multinomial", current={"counts": [2] * k}) for k in (3, 4))
    with pytest.raises(ValueError, match="names them all"):
        pp.contrast(treatment=three, control=four)
