"""Models that the core integrates, against their conjugate twins and against fine grids."""

import pickle

import attrs
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import special, stats

import powerprior as pp
from powerprior.errors import ImproperError, PluginError, ToleranceError
from powerprior.testing import check
from support.numerical_models import NumericalBinomial, NumericalLinear, SignUnknown

HISTORY = [{"events": 44, "n": 135}, {"events": 9, "n": 60}, {"events": 20, "n": 70}]
CURRENT = {"events": 23, "n": 90}
RULES = {
    "fixed": (0.4, 2),
    "none": (0.0, 1),
    "learned": (pp.Learned(), 1),
    "jeffreys": (pp.Learned(0.5, 0.5), 1),
    "two": (pp.Learned(2, 1, upper=0.8), 2),
    "three": (pp.Learned(), 3),
    "mixed": ([0.3, pp.Learned()], 2),
    "shared": (pp.Shared(), 3),
    "ordered": (pp.Ordered([1, 0]), 2),
    "robust": (pp.Robust(0.7), 2),
    "unnormalized": (pp.Unnormalized(), 1),
    "empirical": (pp.EmpiricalBayes(), 1),
}


def twins(history=HISTORY[:1], current=CURRENT, **options):
    arguments = {"historical": history, "current": current}
    exact = pp.fit("beta-binomial", **arguments, discount=options.get("discount"))
    return pp.fit(NumericalBinomial(), **arguments, **options), exact


def assert_within_error(fit, exact):
    error, sd = fit.numerical_error + exact.numerical_error, exact.theta.std()
    assert fit.log_evidence == pytest.approx(exact.log_evidence, abs=error)
    assert [*fit.theta.figures] == pytest.approx([*exact.theta.figures], abs=error * sd)
    for own, known in zip(fit.discounts, exact.discounts, strict=True):
        assert own.figures == pytest.approx(known.figures, abs=error)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.slow
def test_a_binomial_gives_the_conjugate_answer(rule):
    discount, count = RULES[rule]
    fit, exact = twins(HISTORY[:count], discount=discount)
    assert fit.numerical_error <= 3e-3
    assert_within_error(fit, exact)


@settings(max_examples=10, phases=[Phase.generate])
@given(
    sizes=st.tuples(st.integers(1, 3000), st.integers(1, 400)),
    shares=st.tuples(st.floats(0, 1), st.floats(0, 1)),
    discount=st.sampled_from([0.5, pp.Learned(), pp.Robust(0.5)]),
)
@pytest.mark.slow
def test_it_does_so_on_any_counts(sizes, shares, discount):
    history, current = (
        {"events": round(n * p), "n": n} for n, p in zip(sizes, shares, strict=True)
    )
    assert_within_error(*twins([history], current, discount=discount))


@pytest.mark.parametrize("rule", ["fixed", "learned", "robust", "shared"])
@pytest.mark.slow
def test_a_linear_model_gives_the_conjugate_answer(rule):
    (discount, count), rng = RULES[rule], np.random.default_rng(3)
    current, *history = (
        {"x": (x := rng.normal(1, 1, 15)), "y": 0.3 * k + 0.7 * x + rng.normal(size=15)}
        for k in range(count + 1)
    )
    baseline = {"kappa": 0.5, "shape": 3, "scale": 2}
    twin = pp.model("linear", formula="y ~ x", baseline=baseline | {"mean": 0})
    fit, exact = (
        pp.fit(model, historical=history, current=current, discount=discount)
        for model in (NumericalLinear(baseline=baseline), twin)
    )
    assert_within_error(fit, exact)
    own, known = fit.parameters["intercept"], exact.parameters["intercept"]
    assert own.figures == pytest.approx(known.figures, abs=own.numerical_error * known.std())


@pytest.mark.parametrize("discount", [0.5, pp.Learned()], ids=str)
@pytest.mark.slow
def test_a_lower_tolerance_is_met(discount):
    fit, exact = twins(discount=discount, tolerance=1e-4)
    assert fit.numerical_error <= 1e-4
    assert_within_error(fit, exact)


@pytest.mark.slow
def test_a_tolerance_out_of_reach_is_refused():
    with pytest.raises(ToleranceError, match="cannot be met"):
        twins(discount=0.5, tolerance=1e-12)


def test_a_fit_repeats_and_pickles():
    first, second = twins()[0], twins()[0]
    assert first.theta.figures == second.theta.figures
    assert pickle.loads(pickle.dumps(first)).theta.figures == first.theta.figures


@pytest.mark.parametrize("discount", [0.5, None])
def test_both_of_two_peaks_are_found(discount):
    history, current = {"estimate": 4.2, "se": 0.5}, {"estimate": 3.8, "se": 0.3}
    fit = pp.fit(SignUnknown(), historical=history, current=current, discount=discount)
    theta, (roots, weights) = np.linspace(-14, 14, 14_000), np.polynomial.legendre.leggauss(60)
    roots = (roots + 1) / 2
    a, weights = ([0.5], [1]) if discount else (roots**4, weights * 2 * roots**3)
    logs = np.outer(a, stats.norm.logpdf(4.2, theta**2, 0.5)) + stats.norm.logpdf(theta, 0.5, 2)
    masses = weights @ special.softmax(logs, axis=1) * stats.norm.pdf(3.8, theta**2, 0.3)
    error = fit.numerical_error
    assert error < 0.02
    assert fit.log_evidence == pytest.approx(np.log(masses.sum()), abs=error)
    assert fit.theta.cdf(0) == pytest.approx(masses[theta < 0].sum() / masses.sum(), abs=error)
    assert fit.theta.mean() == pytest.approx(masses @ theta / masses.sum(), abs=2 * error)


@pytest.mark.slow
def test_what_follows_from_a_fit_agrees_too():
    fit, exact = twins(HISTORY[:2], discount=pp.Shared())
    rule = pp.Success(below=0.33, probability=0.98)
    for null in {}, {"null": 0.3}:
        own, known = (pp.bayes_factor(each, **null) for each in (fit, exact))
        assert own.log == pytest.approx(known.log, abs=own.numerical_error)
    assert fit.predictive(n=40).cdf(10) == pytest.approx(exact.predictive(n=40).cdf(10), abs=0.01)
    assert fit.theta.hpd() == pytest.approx(exact.theta.hpd(), abs=1e-3)
    treated = [
        pp.fit(m.model, historical=[], current={"events": 40, "n": 95}) for m in (fit, exact)
    ]
    own, known = (
        pp.contrast(treatment=t, control=c) for t, c in zip(treated, (fit, exact), strict=True)
    )
    assert own.figures == pytest.approx(known.figures, abs=5e-3 * known.std())
    (own,), (known,) = (pp.tipping_point(rule, treatment=each) for each in (fit, exact))
    assert own == pytest.approx(known, abs=5e-3)
    drawn = fit.draws(4000)["theta"].ravel()
    assert stats.kstest(drawn, exact.theta.cdf).pvalue > 0.01
    assert fit.cross_check().agrees


@pytest.mark.parametrize("discount", [0.5, pp.Learned(), pp.Robust(0.5)], ids=str)
@pytest.mark.slow
def test_a_simulated_design_agrees_with_the_exact_one(discount):
    rule = pp.Success(below=0.36, probability=0.95)
    own, known = (
        pp.Design(
            prior=pp.PowerPrior(model, historical=HISTORY[0], discount=discount),
            n=80,
            success=rule,
            **options,
        ).power(treatment=0.25)
        for model, options in ((NumericalBinomial(), {"simulations": 1500}), ("beta-binomial", {}))
    )
    assert float(own) == pytest.approx(float(known), abs=0.04)


def test_the_expected_local_information_is_refused():
    assert "ELIR needs a density's curvature" in " ".join(
        str(pp.effective_sample_size(twins(discount=0.5)[0].prior)).split()
    )


def test_an_improper_baseline_is_refused():
    @attrs.frozen(kw_only=True)
    class Flat(SignUnknown):
        def log_prior(self, parameters):
            return 0 * parameters["theta"]

    with pytest.raises(ImproperError, match="needs a proper one"):
        pp.fit(Flat(), historical={"estimate": 4, "se": 1}, current={"estimate": 3, "se": 1})


def test_a_likelihood_that_sums_over_the_points_is_named():
    @attrs.frozen(kw_only=True)
    class Summed(NumericalBinomial):
        def log_likelihood(self, study, parameters):
            return super().log_likelihood(study, parameters).sum()

    with pytest.raises(PluginError, match=r"log_likelihood .* one number for each"):
        pp.fit(Summed(), historical=HISTORY[0], current=CURRENT)


@pytest.mark.slow
def test_the_binomial_conforms():
    found = check(NumericalBinomial)
    assert found.passed, found
