"""The contour rule, against rules and formulas that share none of its mathematics."""

import pickle

import attrs
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import betainc, betaincc

import powerprior as pp
from powerprior.fitting.summary import CrossCheck
from powerprior.plugin import Transformed
from powerprior.quadrature.contour.generating import moments
from powerprior_binomial.binomial import BetaBinomial
from support.histories import history
from support.samples import ADDITIVE, proper, study

approx = pytest.approx
UNKNOWN = "normal-unknown-variance"
THREE = [(60, 0.3), (400, -0.1), (25, 0.0)]
RULES = {
    "uniform": pp.Learned(),
    "u-shaped": pp.Learned(0.5, 0.5),
    "capped": pp.Learned(2, 3, upper=0.4),
    "mixed": [pp.Learned(), 0.3, pp.Learned(4, 1)],
    "above a floor": stats.beta(2, 2, loc=0.2, scale=0.5),
    "unnormalized": pp.Unnormalized(2, 1.5),
    "shared": pp.Shared(),
}


def fitted(name, past=THREE, current=(80, 0.25), **options):
    studies = [study(name, *each) for each in past]
    return pp.fit(proper(name), historical=studies, current=study(name, *current), **options)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", [*ADDITIVE, UNKNOWN])
def test_every_kind_of_discount_agrees_with_the_product_rule(name, rule):
    fit = fitted(name, discount=RULES[rule], quadrature="contour")
    assert fit.numerical_error <= (1e-3 if name == UNKNOWN else 1e-6)
    assert fit.cross_check("product").agrees


@settings(max_examples=25)
@given(
    shapes=st.sampled_from([(1, 1), (0.5, 0.5), (2, 7), (0.2, 3)]),
    real=st.floats(-300, 40),
    imaginary=st.floats(-8, 8),
)
def test_the_generating_function_is_kummers(shapes, real, imaginary):
    t, (alpha, beta) = complex(real, imaginary), shapes
    unit = float(mp.log(mp.hyp1f1(alpha, alpha + beta, real)))
    with np.errstate(all="ignore"):
        found = moments(pp.Learned(*shapes).prior, np.array([t]), np.array([unit]), 32)
    total = complex(mp.hyp1f1(alpha, alpha + beta, t) / mp.exp(unit))
    first = complex(mp.hyp1f1(alpha + 1, alpha + beta + 1, t) / mp.exp(unit))
    assert found[0, 0] == approx(total, abs=1e-9)
    assert found[0, 0] * found[1, 0] == approx(first * alpha / (alpha + beta), abs=1e-9)


@pytest.mark.parametrize("seed", range(1000, 1012))
def test_real_histories_are_within_their_stated_error(seed):
    fit = pp.fit(**history(seed), quadrature="contour")
    assert fit.numerical_error <= 1e-6
    assert CrossCheck.between(fit, fit.replace(tolerance=3e-9)).agrees


@pytest.mark.parametrize("seed", [9, 10, 19])
@pytest.mark.slow
def test_an_unknown_variance_agrees_with_sampling(seed):
    fit = pp.fit(**history(seed, UNKNOWN))
    assert (fit.weighted.quadrature, fit.numerical_error <= 1e-3) == ("contour", True)
    sampled = fit.replace(quadrature="quasi-monte-carlo", tolerance=5e-3)
    assert CrossCheck.between(fit, sampled).agrees
    assert fit.borrowing.borrowed == approx(sampled.borrowing.borrowed, rel=1e-2)


@pytest.mark.slow
def test_a_registrys_narrow_peak_is_found_beside_a_wide_posterior():
    past = [{"mean": 0.0, "sd": 2.0, "n": 30_000}, {"mean": 0.9, "sd": 1.8, "n": 40}]
    fit = pp.fit(UNKNOWN, historical=past, current={"mean": 0.55, "sd": 2.1, "n": 120})
    check = fit.cross_check("contour")
    assert (check.agrees, check.other.numerical_error <= 1e-3) == (True, True)


def beta_mixture(function, past, current=(0, 0)):
    """The mean of `function(alpha, beta)` over two uniform discounts, in their logarithms."""

    def at(first, second):
        a = np.exp([first, second])
        return function(*(1 + a @ past + current)) * a.prod()

    return integrate.dblquad(at, -25, 0, -25, 0, epsabs=0, epsrel=1e-8)[0]


def test_far_tails_keep_their_digits():
    past = np.array([[30, 70], [45, 155]])
    studies = [{"events": int(x), "n": int(x + y)} for x, y in past]
    theta = pp.PowerPrior("beta-binomial", historical=studies).theta
    assert theta.cdf(1e-30) == approx(beta_mixture(lambda a, b: betainc(a, b, 1e-30), past), 1e-6)
    assert theta.sf(0.999) == approx(beta_mixture(lambda a, b: betaincc(a, b, 0.999), past), 1e-6)
    for tail in 1e-3, 1e-9, 1e-100:
        assert theta.cdf(theta.ppf(tail)) == approx(tail, rel=1e-6)
    assert theta.sf(theta.isf(1e-9)) == approx(1e-9, rel=1e-5)


def test_an_offset_costs_no_digits():
    def figures(offset):
        past = [{"estimate": offset + x, "se": 0.25} for x in (0, 0.5, 0.125, 1)]
        fit = pp.fit("normal", historical=past, current={"estimate": offset + 0.25, "se": 0.5})
        return fit.log_evidence, fit.theta.std(), *(a.mean() for a in fit.discounts)

    assert figures(2.0**30) == approx(figures(0), abs=1e-12)


@pytest.mark.parametrize("events", [(30, 45), (0, 1), (0, 0)])
def test_the_elir_of_a_density_is_that_of_the_mixture(events):
    studies = [{"events": x, "n": n} for x, n in zip(events, (100, 200), strict=True)]
    sizes = [
        pp.effective_sample_size(
            pp.PowerPrior("beta-binomial", historical=studies, quadrature=rule)
        )
        for rule in ("contour", "product")
    ]
    assert sizes[0].elir == approx(sizes[1].elir, abs=sum(each.elir_error for each in sizes) + 1e-6)


@pytest.mark.parametrize("scale", ["difference", "ratio", "odds-ratio"])
def test_mass_beyond_the_floats_reaches_a_contrast(scale):
    model = pp.model("beta-binomial", baseline={"alpha": 1e-3, "beta": 1e-3})
    past, treated = [{"events": 0, "n": 40}, {"events": 1, "n": 90}], {"events": 0, "n": 30}
    treatment = pp.fit(model, current=treated)
    found, expected = (
        pp.contrast(
            treatment=treatment,
            control=pp.fit(model, historical=past, current=treated, quadrature=rule),
            scale=scale,
        ).cdf(0.0 if scale == "difference" else 1.0)
        for rule in ("contour", "product")
    )
    assert found == approx(expected, abs=1e-6)


def test_no_answer_depends_on_what_was_asked_before():
    first, second = (fitted("poisson", THREE * 2) for _ in range(2))
    first.theta.logpdf([1e-9, 50.0])
    copy = pickle.loads(pickle.dumps(first))
    assert first.theta.cdf(0.3) == second.theta.cdf(0.3) == copy.theta.cdf(0.3)


def test_studies_too_far_apart_are_admitted():
    past = [{"estimate": x, "se": 1e-4} for x in (0, 3)]
    with pytest.raises(pp.errors.ToleranceError, match="'contour'"):
        pp.fit("normal", historical=past, current={"estimate": 1.4, "se": 1}, quadrature="contour")


def test_another_rule_takes_over_where_the_contour_cannot_go():
    fit = pp.fit(**history(5), discount=pp.Learned(300, 300))
    assert (fit.weighted.quadrature, fit.numerical_error <= 1e-6) == ("table", True)


@attrs.frozen(kw_only=True)
class Percent(BetaBinomial):
    """Its parameter is no longer the one that the inherited kernel describes."""

    def marginal(self, hyper, parameter):
        own = super().marginal(hyper, parameter)
        return Transformed(own, lambda p: 100 * p, lambda x: x / 100, lambda x: np.log(0.01))


def test_a_subclass_with_other_posteriors_does_not_inherit_the_kernel():
    assert BetaBinomial().supports("kernel")
    assert not Percent().supports("kernel")


def test_a_rough_fit_has_a_caution_and_is_not_refused():
    @attrs.frozen(kw_only=True)
    class Rough(BetaBinomial):
        numerical_error = 0.02

    fit = pp.fit(
        Rough(), historical=[study("beta-binomial", 50)] * 2, current={"events": 3, "n": 9}
    )
    assert fit.numerical_error == approx(0.02, rel=1e-3)
    assert any("digits below that" in note for note in fit.summary().notes)
    with pytest.raises(pp.errors.ToleranceError):
        fit.replace(tolerance=1e-3)


def samples(*rows):
    return [{"mean": mean, "sd": sd, "n": n} for mean, sd, n in rows]


SMALL = samples((0, 1, 6), (0.3, 0.9, 8), (0.1, 1.2, 5))
VAGUE = {"kappa": 0.01, "shape": 0.001, "scale": 0.001}


@pytest.mark.parametrize(
    ("baseline", "past", "current"),
    [
        ({}, SMALL, (1, 3, 3)),
        ({}, SMALL, (2, 1, 4)),
        ({}, samples((0, 2, 40), (0.5, 1.8, 60)), (10, 10, 3)),
        (VAGUE, samples((0.335, 0.707, 2617), (0.268, 1.216, 581)), (5.187, 6.54, 3)),
    ],
)
@pytest.mark.slow
def test_a_few_current_patients_leave_heavy_tails(baseline, past, current):
    model = pp.model(UNKNOWN, baseline=baseline)
    check = pp.fit(model, historical=past, current=samples(current)).cross_check("contour")
    assert (check.agrees, check.other.numerical_error < 1e-2) == (True, True)


def test_a_ratio_of_sds_has_its_moments():
    treated = pp.fit(UNKNOWN, current=samples((1, 2, 50)))
    found, expected = (
        pp.contrast(
            treatment=treated,
            control=fitted(UNKNOWN, quadrature=rule),
            scale="ratio",
            parameter="sd",
        ).figures
        for rule in ("contour", "product")
    )
    assert found == approx(expected, rel=1e-3)


COUNTS = [{"events": 30, "n": 100}, {"events": 45, "n": 200}]


@pytest.mark.parametrize(("shape", "n", "mean"), [(0.5, 5, np.inf), (0.55, 20, 5.19089)])
def test_a_ratio_on_the_edge_of_diverging(shape, n, mean):
    """The finite value is from a separate double integral."""
    rule, treated = (
        pp.Learned(shape, shape),
        pp.fit("beta-binomial", current={"events": 8, "n": 30}),
    )
    control = pp.fit(
        "beta-binomial",
        historical=COUNTS,
        current={"events": 0, "n": n},
        discount=rule,
        quadrature="contour",
    )
    assert pp.contrast(treatment=treated, control=control, scale="ratio").mean() == approx(
        mean, 1e-4
    )


@pytest.mark.parametrize(("shape", "rule"), [(0, pp.Learned()), (1, pp.Learned(200, 2))])
@pytest.mark.slow
def test_tails_that_cannot_be_tabulated_come_from_another_rule(shape, rule):
    model = pp.model("beta-binomial", baseline={"alpha": shape, "beta": shape})
    success, found = pp.Success(above=0, probability=0.9, scale="difference"), []
    for name in None, "product":
        prior = pp.PowerPrior(model, historical=COUNTS, discount=rule, quadrature=name)
        arms = {"control": prior, "treatment": pp.PowerPrior("beta-binomial")}
        design = pp.Design(**arms, n_control=20, n_treatment=20, success=success)
        fit = prior.update({"events": 0, "n": 20})
        found.append(
            [prior.theta.cdf(0.2), fit.theta.sf(0.2), design.power(control=0.25, treatment=0.5)]
        )
        effect = pp.contrast(treatment=arms["treatment"], control=fit, scale="ratio")
        found[-1] += [effect.cdf(2), fit.theta.pdf(0.1)]
    assert found[0] == approx(found[1], abs=1e-7, rel=1e-6)


@pytest.mark.parametrize(("shape", "at_zero"), [(0.5, np.inf), (1, 0), (2, 0)])
def test_the_density_at_an_end_is_its_limit(shape, at_zero):
    model = pp.model("beta-binomial", baseline={"alpha": shape, "beta": 1})
    assert pp.PowerPrior(model, historical=COUNTS).theta.pdf(0) == at_zero


def test_a_null_on_one_parameter_works_under_the_named_rule():
    found, expected = (
        pp.bayes_factor(fitted(UNKNOWN, THREE[:2], quadrature=rule), null=0.1)
        for rule in ("contour", "product")
    )
    assert found.log == approx(expected.log, abs=found.numerical_error)
