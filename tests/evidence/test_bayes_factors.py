import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import powerprior as pp
from powerprior.errors import ImproperError, InputError, UndefinedError

TEXTBOOK = {"historical": {"events": 8, "n": 20}, "current": {"events": 4, "n": 10}}


@pytest.mark.parametrize(
    ("estimate", "se", "printed"),
    [(0.090, 0.05186639085, 0.935803), (0.205, 0.05703001403, 0.00272504)],
)
def test_published_replications(estimate, se, printed):
    original = {"estimate": 0.205, "se": 0.05068700524}
    fit = pp.fit("normal", historical=original, current={"estimate": estimate, "se": se})
    assert pp.bayes_factor(fit, null=0).value == pytest.approx(printed, rel=2e-6)


def test_borrowing_against_none():
    factor = pp.bayes_factor(pp.fit("beta-binomial", **TEXTBOOK, discount=1))
    assert float(factor) == pytest.approx(2.279054, abs=1e-6)
    assert factor.to_dict()["denominator"] == "no borrowing"
    assert "0.4388" in str(factor.reciprocal)
    assert "2.279 times as probable under borrowing" in str(factor.reciprocal)


@given(st.integers(0, 30), st.floats(0, 1))
def test_a_learned_discount_against_a_fixed_one(events, other):
    def evidence(a):
        return stats.betabinom.pmf(events, 30, 1 + 8 * a, 1 + 12 * a)

    fit = pp.fit("beta-binomial", **TEXTBOOK | {"current": {"events": events, "n": 30}})
    expected = integrate.quad(evidence, 0, 1, epsabs=0)[0] / evidence(other)
    assert pp.bayes_factor(fit, against=other).value == pytest.approx(expected, rel=1e-7)


def test_a_null_far_in_the_tail_keeps_its_digits():
    study = {"estimate": 10, "se": 0.1}
    factor = pp.bayes_factor(pp.fit("normal", historical=study, current=study, discount=1), null=0)
    assert factor.log == pytest.approx(-5000 + math.log(2) / 2, abs=1e-9)
    assert "exp(-4999.65)" in str(factor)
    assert factor.reciprocal.value == math.inf


def test_a_null_at_the_end_of_the_range():
    fit = pp.fit("beta-binomial", current={"events": 0, "n": 9})
    assert pp.bayes_factor(fit, null=0).value == pytest.approx(10)
    assert pp.bayes_factor(fit, null=1).value == 0


@pytest.mark.parametrize("null", [5.2, 9.0, 60.0])
@pytest.mark.parametrize("rule", [0.5, pp.Learned(), pp.Shared()])
def test_a_null_on_one_of_two_parameters(null, rule):
    # With the mean at the null, the variance integrates out of each side in closed form.
    def log_joint(a, with_current):
        shape, scale = a * 30 / 2, a * 29 * 4 / 2
        log_prior = shape * np.log(scale) - special.gammaln(shape) + np.log(a * 30 / 2 / np.pi) / 2
        shape, scale = shape + 0.5, scale + a * 30 * (5 - null) ** 2 / 2
        if with_current:
            shape, scale = shape + 20, scale + (39 * 9 + 40 * (6 - null) ** 2) / 2
            log_prior -= 20 * np.log(2 * np.pi)
        return log_prior + special.gammaln(shape) - shape * np.log(scale)

    def integrated(with_current):
        if rule == 0.5:
            return log_joint(0.5, with_current)
        steps = np.arange(-60, 40, 0.05)
        jacobian = special.log_expit(steps) + special.log_expit(-steps)
        return special.logsumexp(log_joint(special.expit(steps), with_current) + jacobian)

    fit = pp.fit(
        "normal-unknown-variance",
        historical={"mean": 5, "sd": 2, "n": 30},
        current={"mean": 6, "sd": 3, "n": 40},
        discount=rule,
    )
    expected = integrated(True) - integrated(False) - fit.log_evidence
    assert pp.bayes_factor(fit, null=null).log == pytest.approx(expected, abs=1e-6)


def test_a_null_on_every_parameter():
    outcomes = [4.0, 5.5, 7.0, 6.1]
    history = {"mean": 5, "sd": 2, "n": 30}
    fit = pp.fit("normal-unknown-variance", historical=history, current={"outcome": outcomes})
    expected = stats.norm.logpdf(outcomes, 5, 2).sum() - fit.log_evidence
    assert pp.bayes_factor(fit, null={"mean": 5, "sd": 2}).log == pytest.approx(expected)


def test_an_improper_prior_is_refused():
    study = {"events": 9, "exposure": 20}
    with pytest.raises(ImproperError, match="proper baseline"):
        pp.bayes_factor(pp.fit("poisson", historical=study, current=study))
    with pytest.raises(ImproperError, match="proper baseline"):
        pp.bayes_factor(pp.fit("poisson", current=study), null=1)


def test_a_prior_chosen_from_the_data_is_refused():
    with pytest.raises(UndefinedError, match="chosen from them"):
        pp.bayes_factor(pp.fit("beta-binomial", **TEXTBOOK, discount=pp.EmpiricalBayes()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"null": 1.5}, r"in \[0, 1\], got 1.5"),
        ({"null": math.nan}, "finite"),
        ({"null": {}}, "one parameter"),
        ({"null": {"rate": 1}}, "unknown parameter"),
        ({"null": 0.5, "against": 1}, "not both"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        pp.bayes_factor(pp.fit("beta-binomial", **TEXTBOOK), **options)
