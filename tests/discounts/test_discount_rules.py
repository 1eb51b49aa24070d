"""Each discount rule against a direct computation."""

import itertools

import attrs
import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import integrate, optimize, stats

import powerprior as pp
from powerprior.plugin import DiscountRule
from powerprior.testing import registered
from support.samples import ADDITIVE, MODELS, proper, study

HISTORY = [
    {"study": "old", "events": 30, "n": 60},
    {"study": "middle", "events": 12, "n": 40},
    {"study": "new", "events": 25, "n": 90},
    {"study": "newest", "events": 9, "n": 30},
]
CURRENT = {"events": 14, "n": 50}


def fit_of(studies, discount, **options):
    history = HISTORY[:studies]
    return pp.fit(
        "beta-binomial", historical=history, current=CURRENT, discount=discount, **options
    )


def evidence(*discounts):
    events = sum(a * s["events"] for a, s in zip(discounts, HISTORY, strict=False))
    n = sum(a * s["n"] for a, s in zip(discounts, HISTORY, strict=False))
    return stats.betabinom.pmf(14, 50, 1 + events, 1 + n - events)


HISTOGRAM = stats.rv_histogram(([1.0, 0.0, 3.0], [0.1, 0.3, 0.5, 0.9]), density=True)


@pytest.mark.parametrize(
    ("prior", "upper"),
    [
        (stats.triang(0.3), 1),
        (stats.uniform(0.2, 0.5), 1),
        (stats.truncnorm(-2, 8, loc=0.2, scale=0.1), 1),
        (stats.arcsine(), 1),
        (stats.beta(1, 0.1), 1),
        (stats.beta(400, 100), 1),
        (stats.loguniform(1e-6, 1), 1),
        (HISTOGRAM, 1),
        (stats.triang(0.3), 0.6),
        (stats.beta(0.5, 0.5), 0.25),
    ],
    ids=lambda value: getattr(getattr(value, "dist", value), "name", value),
)
def test_any_scipy_prior(prior, upper):
    def integral(function, stop=upper):
        kinks = [u for u in prior.cdf([0.3, 0.5]) if 0 < u < prior.cdf(stop)]
        integrand = lambda u: function(prior.ppf(u)) * evidence(prior.ppf(u))  # noqa: E731
        return integrate.quad(integrand, 0, prior.cdf(stop), points=kinks or None, epsabs=1e-14)[0]

    fit, total = fit_of(1, pp.Learned(prior, upper=upper)), integral(np.ones_like)
    assert fit.numerical_error <= 1e-8
    assert fit.log_evidence == approx(np.log(total / prior.cdf(upper)), abs=2e-8)
    assert fit.discounts[0].mean() == approx(integral(np.asarray) / total, abs=2e-8)
    assert integral(np.ones_like, fit.discounts[0].ppf(0.2)) / total == approx(0.2, abs=2e-8)


@pytest.mark.parametrize("studies", [1, 2, 4])
def test_upper_truncates_a_beta_prior(studies):
    fit = fit_of(studies, pp.Learned(2, 3, upper=0.4))
    other = fit_of(studies, pp.Learned(stats.beta(2, 3), upper=0.4))
    assert fit.discounts[0].support() == (0, 0.4)
    assert fit.discounts[0].figures == approx(other.discounts[0].figures, abs=2e-6)
    assert fit.prior.discounts[0].cdf(0.2) == approx(np.divide(*stats.beta.cdf([0.2, 0.4], 2, 3)))


def test_unnormalized_shows_the_prior_that_it_implies():
    prior = pp.PowerPrior("beta-binomial", historical=HISTORY[0], discount=pp.Unnormalized())

    def normalizer(a):
        return integrate.quad(lambda p: stats.binom.pmf(30, 60, p) ** a, 0, 1)[0]

    total = integrate.quad(normalizer, 0, 1)[0]
    assert prior.discounts[0].pdf(0.3) == approx(normalizer(0.3) / total, rel=1e-7)
    joint = integrate.quad(lambda a: normalizer(a) * evidence(a), 0, 1)[0]
    assert prior.update(CURRENT).log_evidence == approx(np.log(joint / total), abs=1e-7)


def test_unnormalized_takes_a_model_that_cannot_be_hashed():
    @attrs.frozen(kw_only=True)
    class Listed(type(pp.model("beta-binomial"))):
        notes: list = attrs.Factory(list)

    rule = pp.Unnormalized()
    for studies in (1, 2):  # one rule serves both histories
        fit = pp.fit(Listed(), historical=HISTORY[:studies], current=CURRENT, discount=rule)
        assert fit.log_evidence == fit_of(studies, pp.Unnormalized()).log_evidence


def test_robust_is_the_two_component_mixture():
    fit = fit_of(2, pp.Robust(0.8))
    full, none = 0.8 * evidence(1, 1), 0.2 * evidence(0, 0)
    share = full / (full + none)
    assert fit.discounts["middle"].mean() == approx(share)
    assert fit.discounts[0].cdf([0, 0.5, 1]) == approx([1 - share, 1 - share, 1])
    assert fit.log_evidence == approx(np.log(full + none))
    mixed = share * stats.beta.cdf(0.35, 57, 95) + (1 - share) * stats.beta.cdf(0.35, 15, 37)
    assert fit.theta.cdf(0.35) == approx(mixed)
    assert fit.prior.theta.pdf(0.4) == approx(0.2 + 0.8 * stats.beta.pdf(0.4, 43, 59))


@pytest.mark.parametrize(("steps", "upper"), [((1, 1, 1), 1), ((2, 1, 3), 1), ((2, 1, 3), 0.6)])
def test_two_ordered_discounts(steps, upper):
    def integral(function, oldest=upper):
        points, weights = np.polynomial.legendre.leggauss(60)
        old = oldest * (points[:, None] + 1) / 2
        new = old + (upper - old) * (points + 1) / 2
        density = (
            old ** (steps[0] - 1) * (new - old) ** (steps[1] - 1) * (1 - new) ** (steps[2] - 1)
        )
        return weights @ (density * function(old, new) * (upper - old) * oldest) @ weights

    fit = fit_of(2, pp.Ordered(["middle", "old"], steps, upper=upper))
    weight = lambda first, second: evidence(second, first)  # noqa: E731
    total = integral(weight)
    assert fit.log_evidence == approx(np.log(total / integral(lambda *_: 1)), abs=1e-8)
    assert fit.discounts["old"].mean() == approx(integral(lambda x, y: y * weight(x, y)) / total)
    assert integral(weight, fit.discounts["middle"].median()) / total == approx(0.5, abs=1e-7)


@pytest.mark.parametrize("studies", [3, 4])
def test_more_ordered_discounts(studies):
    order = [entry["study"] for entry in HISTORY[:studies]]
    fit = fit_of(studies, pp.Ordered(order), tolerance=5e-3)
    # Sorted uniforms are the flat Dirichlet's partial sums.
    points = np.sort(stats.qmc.Sobol(studies, rng=0).random(2**17), axis=1)
    weights = evidence(*points.T) / evidence(*points.T).sum()
    allowed = fit.numerical_error + 3e-4
    for a, marginal in zip(points.T, fit.discounts, strict=True):
        assert marginal.mean() == approx(weights @ a, abs=allowed)
        median = np.quantile(a, 0.5, weights=weights, method="inverted_cdf")
        assert marginal.median() == approx(median, abs=allowed + 1e-3)
    assert (np.diff(fit.draws(200)["discount"][0]) >= 0).all()


@pytest.mark.parametrize("order", [[], "old", ["old"], ["old", "old"], ["old", "midle"], {"old"}])
def test_the_order_must_be_named_in_full(order):
    with pytest.raises(ValueError, match=r"order|Did you mean 'middle'"):
        fit_of(2, pp.Ordered(order))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("shift", [-0.6, 0.02, 0.25, 1.0])
@pytest.mark.slow
def test_empirical_bayes_finds_the_global_maximum(name, shift):
    history = [study(name, *each) for each in [(200, 0.3), (40, -0.3), (900, 0), (200, 0.3)]]
    fit = pp.fit(
        name, historical=history, current=study(name, 80, shift), discount=pp.EmpiricalBayes()
    )
    best = [a.mean() for a in fit.discounts]
    assert best[0] == best[3]
    grid = np.array(list(itertools.product([1e-12, 1e-3, 0.01, 0.1, 0.3, 0.6, 1], repeat=4)))
    start = grid[fit.log_marginal(grid).argmax()]
    found = optimize.minimize(lambda a: -fit.log_marginal(a), start, bounds=[(1e-12, 1)] * 4)
    assert fit.log_evidence >= -found.fun - 1e-9
    assert fit.log_evidence == approx(fit.log_marginal(best))


@pytest.mark.parametrize(("events", "upper", "expected"), [(25, 1, 1), (25, 0.3, 0.3), (0, 1, 0)])
def test_empirical_bayes_reaches_the_ends_exactly(events, upper, expected):
    rule, current = pp.EmpiricalBayes(upper=upper), {"events": events, "n": 50}
    fit = pp.fit("beta-binomial", historical=HISTORY[0], current=current, discount=rule)
    assert fit.discounts[0].mean() == expected
    with pytest.raises(pp.PowerPriorError, match="depends on the current data"):
        fit.prior.theta.mean()


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("0.25", 0.25),
        ("Learned(2, 3, upper=0.8)", pp.Learned(2, 3, upper=0.8)),
        ("[0.5, learned]", [0.5, pp.Learned()]),
        ({"middle": "learned", "old": 0.5}, [0.5, pp.Learned()]),
        ("empirical-bayes(upper=0.5)", pp.EmpiricalBayes(upper=0.5)),
        ("ordered(['middle', 'old'])", pp.Ordered(["middle", "old"])),
        ("robust(0.3)", pp.Robust(0.3)),
        ("shared", pp.Shared()),
    ],
)
def test_rules_as_text(text, rule):
    assert fit_of(2, text).theta.figures == fit_of(2, rule).theta.figures


@attrs.frozen
class Halves(DiscountRule):
    name = "halves"
    is_prior = True

    def apply(self, problem):
        rows = np.outer([0.5, 1], np.ones(len(problem.historical)))
        return problem.among(rows, np.array([0.5, 0.5]))


def test_an_outside_rule_gets_the_whole_fit():
    with registered(Halves):
        fit = fit_of(1, "halves")
    assert fit.log_evidence == approx(np.log((evidence(0.5) + evidence(1)) / 2))
    assert "halves" in str(fit.summary())


@pytest.mark.parametrize("name", MODELS)
def test_robust_at_its_ends_is_a_fixed_discount(name):
    fit = pp.fit(proper(name), historical=study(name, 50), current=study(name, 20), discount=1)
    for weight in (0, 1):
        assert fit.given(pp.Robust(weight)).theta.figures == fit.given(weight).theta.figures


@pytest.mark.parametrize("name", ADDITIVE)
def test_the_table_takes_unnormalized_discounts(name):
    history = [study(name, *each) for each in [(200, 0.3), (40, -0.3), (90, 0)]]
    fit = pp.fit(proper(name), historical=history, current=study(name, 80), discount="unnormalized")
    check = fit.cross_check("table")
    assert check.difference <= check.other.numerical_error + fit.numerical_error <= 2e-6
