"""Success rules, verdicts and tipping points."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

import powerprior as pp
from powerprior.basics.scales import SCALES
from powerprior.effects.success import shown_probability
from powerprior.errors import ImproperError, InputError

NON_INFERIOR = pp.Success(above=-0.03, probability=0.95, scale="difference")


def binomial(current, *historical, **options):
    current, *historical = ({"events": events, "n": n} for events, n in (current, *historical))
    return pp.fit("beta-binomial", current=current, historical=historical, **options)


def normal(current, *historical, **options):
    current, *historical = ({"estimate": x, "se": se} for x, se in (current, *historical))
    return pp.fit("normal", current=current, historical=historical, **options)


def vaccine(**options):
    return {
        "treatment": binomial((415, 558)),
        "control": binomial((426, 592), (932, 1236), **options),
    }


def beta_difference_above(margin, treatment, control):
    def term(q):
        return stats.beta.sf(special.betaincinv(*control, q) + margin, *treatment)

    return integrate.quad(term, 0, 1, epsabs=1e-11)[0]


def test_a_rule_prints_as_its_inequality():
    assert repr(NON_INFERIOR) == "P(treatment - control > -0.03) > 0.95"
    assert str(pp.Success(below=2, probability=0.9, parameter="sd")) == "P(sd < 2) > 0.9"
    both = pp.Success(below=[1, 0.8], probability=[0.975, 0.5], scale="ratio")
    assert str(both) == "P(treatment / control < 1) > 0.975 and P(treatment / control < 0.8) > 0.5"
    assert pp.Success.read([each.to_dict() for each in both.criteria]) == both
    assert {pickle.loads(pickle.dumps(both))} == {both}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"probability": 0.9}, "one of above and below"),
        ({"above": 0, "below": 1, "probability": 0.9}, "one of above and below"),
        ({"above": 0}, "needs a probability"),
        ({"above": 0, "probability": 95}, "probability must be strictly between 0 and 1, got 95"),
        ({"above": float("nan"), "probability": 0.9}, "above must be a finite number"),
        ({"above": "0", "probability": 0.9}, "above must be a number"),
        ({"below": 0, "probability": 0.9, "scale": "ratio"}, "below must be above 0"),
        ({"above": [0, 1, 2], "probability": [0.9, 0.8]}, "3 values and probability has 2"),
        ({"above": [], "probability": 0.9}, "0 values"),
        ({"above": 0, "probabilty": 0.9}, "Did you mean 'probability'"),
    ],
)
def test_bad_rules_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        pp.Success.read(keywords)


def test_the_arms_must_match_the_rule():
    arms, one_arm = vaccine(), pp.Success(above=0.7, probability=0.9)
    with pytest.raises(InputError, match="needs a treatment arm and a control arm"):
        NON_INFERIOR.evaluate(control=arms["control"])
    with pytest.raises(InputError, match="takes one arm, and got 2"):
        one_arm.evaluate(**arms)
    with pytest.raises(InputError, match="cannot join"):
        one_arm & NON_INFERIOR


def test_a_verdict_has_the_posterior_and_prior_probabilities():
    verdict = NON_INFERIOR.evaluate(**vaccine(discount=0.25))
    after = beta_difference_above(-0.03, (416, 144), (660, 243))
    assert verdict.probability == pytest.approx(after, abs=1e-9)
    assert verdict.met is (after > 0.95)
    assert verdict.prior_probability == pytest.approx(1.03 - 234 / 311, abs=1e-9)
    assert str(pickle.loads(pickle.dumps(verdict))) == str(verdict)
    assert json.loads(json.dumps(verdict.to_dict()))["probability"] == verdict.probability


def test_a_one_arm_rule_keeps_a_small_tail():
    rule, fit = pp.Success(above=12, probability=0.5), normal((0, 1))
    for arm in ("treatment", "control"):
        found = rule.evaluate(**{arm: fit}).probability
        assert found == pytest.approx(stats.norm.sf(12), rel=1e-12, abs=0)


def test_several_criteria_must_all_be_met():
    rule = pp.Success(above=0, probability=0.975) & pp.Success(above=1, probability=0.5)
    verdict = rule.evaluate(treatment=normal((0.9, 0.3)))
    assert verdict.probabilities == pytest.approx(stats.norm.sf([0, 1], 0.9, 0.3))
    assert (verdict.met, verdict.probability) == (False, verdict.probabilities[1])
    assert "and is not met" in str(verdict)
    assert rule.evaluate(treatment=normal((1.1, 0.3))).met


def test_the_prior_probability_says_when_it_is_undefined():
    verdict = NON_INFERIOR.evaluate(treatment=normal((1, 1)), control=normal((0, 1), (0, 1)))
    with pytest.raises(ImproperError):
        verdict.prior_probability  # noqa: B018
    assert "needs a proper baseline" in str(verdict)
    assert verdict.to_dict()["prior_probability"] is None
    chosen = NON_INFERIOR.evaluate(**vaccine(discount=pp.EmpiricalBayes()))
    assert "depends on the current data" in str(chosen)


def test_a_verdict_says_when_the_numerical_error_could_change_it():
    arms = vaccine()
    assert not NON_INFERIOR.evaluate(**arms).is_close
    level = NON_INFERIOR.evaluate(**arms).probability
    close = pp.Success(above=-0.03, probability=level - 1e-11, scale="difference")
    assert "enough to change this verdict" in str(close.evaluate(**arms))


def test_rounding_never_moves_a_probability_across_its_threshold():
    assert shown_probability(0.949996, 0.95) == "0.949996"
    assert shown_probability(0.99999, 0.95) == "0.99999"
    assert shown_probability(1.0, 0.95) == "> 0.999999999"


@given(st.sampled_from(list(SCALES.values())), st.floats(0.01, 0.99), st.floats(0.01, 5))
def test_a_threshold_has_the_margin_as_its_effect(scale, control, margin):
    assert scale.effect(scale.threshold(control, margin), control) == pytest.approx(margin)


def normal_flips(current, history, score):
    """The discounts at which the posterior mean is `score` SDs above 0: a quadratic's roots."""
    (x, s), (x0, s0) = current, history
    mean = np.polynomial.Polynomial([x / s**2, x0])  # in the history's weighted precision
    c, b, a = [*(mean**2 - score**2 * np.polynomial.Polynomial([s**-2, 1])).coef, 0][:3]
    if b * b < 4 * a * c:
        return []
    # This form keeps the small root's digits when the other is huge.
    q = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
    roots = [c / q, q / a] if a > 1e-200 else [c / q]
    return sorted(r * s0**2 for r in roots if 0 < r < s0**-2 and mean(r) > 0)


ABOVE_ZERO = pp.Success(above=0, probability=0.975)


def test_the_published_tipping_point():
    fit = normal((0.3711578, 0.4242551), (0.4810147, 0.1208306))
    flips = pp.tipping_point(ABOVE_ZERO, treatment=fit)
    assert flips == pytest.approx([0.197103], abs=5e-7)
    assert flips.met == ((flips[0], 1),)
    assert str(pickle.loads(pickle.dumps(flips))).endswith("from 0.197103 to 1.")


@given(st.floats(-1, 4), st.floats(-2, 2), st.floats(-7, 0))
def test_tipping_points_are_a_quadratics_roots(x, x0, log_se):
    studies = (x, 1), (x0, 10**log_se)
    flips = pp.tipping_point(ABOVE_ZERO, control=normal(*studies, discount=0.5))
    assert flips == pytest.approx(normal_flips(*studies, special.ndtri(0.975)), rel=1e-7, abs=0)


@pytest.mark.parametrize("depth", [1e-2, 1e-5, 1e-8])
def test_a_close_pair_of_flips(depth):
    studies = (3, 1), (0.2, 1e-4)
    score = 2 * np.sqrt(0.2 * 2.8) + depth  # just above the lowest point of mean / SD
    rule = pp.Success(above=0, probability=special.ndtr(score))
    flips = pp.tipping_point(rule, control=normal(*studies))
    assert flips == pytest.approx(normal_flips(*studies, score), rel=1e-7, abs=0)
    assert flips.met == ((0, flips[0]), (flips[1], 1))


def test_a_brief_flip_when_both_arms_borrow():
    def surplus(a):
        first, second = 1 + a * 1e6, 1 + a * 1e4
        gap = 1e3 * (1 / second - 1 / first) - 816
        return gap - special.ndtri(0.975) * np.sqrt(1 / first + 1 / second)

    rule = pp.Success(above=816, probability=0.975, scale="difference")
    arms = {"treatment": normal((0, 1), (1e3, 1e-3)), "control": normal((0, 1), (1e3, 1e-2))}
    expected = [optimize.brentq(surplus, *ends, xtol=1e-18) for ends in [(0, 1e-5), (1e-5, 1)]]
    assert pp.tipping_point(rule, **arms) == pytest.approx(expected, rel=1e-8, abs=0)


def test_several_studies_share_one_discount():
    history = (417, 576), (90, 111), (49, 62), (376, 487)
    control = binomial((426, 592), *history, discount=0)
    (flip,) = pp.tipping_point(NON_INFERIOR, treatment=binomial((415, 558)), control=control)
    shapes = 427 + 932 * flip, 167 + 304 * flip
    assert beta_difference_above(-0.03, (416, 144), shapes) == pytest.approx(0.95, abs=1e-9)


def test_a_flip_when_the_fit_without_borrowing_is_improper():
    prior = pp.PowerPrior("normal", historical={"estimate": 1, "se": 1e-5})
    expected = (special.ndtri(0.975) * 1e-5) ** 2
    assert pp.tipping_point(ABOVE_ZERO, control=prior) == pytest.approx([expected], rel=1e-8, abs=0)
    model = pp.model("beta-binomial", baseline={"alpha": 0, "beta": 0})
    fit = pp.fit(model, historical={"events": 30, "n": 100}, current={"events": 0, "n": 20})
    (a,) = pp.tipping_point(pp.Success(below=0.1, probability=0.999), control=fit)
    assert stats.beta.cdf(0.1, 30 * a, 20 + 70 * a) == pytest.approx(0.999, abs=1e-10)


def test_a_criterions_flip_does_not_count_while_another_fails():
    fit = normal((0.37, 0.42), (0.48, 0.12))
    never = ABOVE_ZERO & pp.Success(above=1, probability=0.5)
    assert pp.tipping_point(never, control=fit) == ()
    assert "at no fixed discount" in str(pp.tipping_point(never, control=fit))
    window = ABOVE_ZERO & pp.Success(below=0.47, probability=0.5)
    start, end = pp.tipping_point(window, control=fit)
    assert start == pp.tipping_point(ABOVE_ZERO, control=fit)[0]
    assert fit.given(end).theta.mean() == pytest.approx(0.47)


def test_a_tie_at_every_discount_has_no_flips():
    fit = binomial((5, 10), (50, 100))
    rule = pp.Success(above=0, probability=0.5, scale="difference")
    assert pp.tipping_point(rule, treatment=fit, control=fit) == ()


def test_a_tipping_point_needs_a_history():
    with pytest.raises(InputError, match="historical studies"):
        pp.tipping_point(ABOVE_ZERO, control=normal((1, 1)))


def test_a_tipping_point_between_priors_of_very_different_sizes():
    treated, control = (
        pp.PowerPrior("normal-unknown-variance", historical={"mean": mean, "sd": 1, "n": n})
        for mean, n in [(1, 10_000), (0, 5)]
    )

    def chance(a):
        first = stats.t(a * 10_000, 1, np.sqrt(0.9999 / (a * 10_000)))
        second = stats.t(a * 5, 0, np.sqrt(0.8 / (a * 5)))
        return integrate.quad(lambda x: first.pdf(x) * second.cdf(x), 0.5, 1.5)[0]

    rule = pp.Success(above=0, probability=0.9, scale="difference")
    (flip,) = pp.tipping_point(rule, treatment=treated, control=control)
    assert chance(flip) == pytest.approx(0.9, abs=1e-8)


def test_a_verdict_is_true_only_if_met():
    fit = pp.fit("beta-binomial", current={"events": 4, "n": 10})
    assert pp.Success(above=0.1, probability=0.9).evaluate(treatment=fit)
    assert not pp.Success(above=0.5, probability=0.9).evaluate(treatment=fit)


def test_an_exact_tie_is_not_met():
    rule = pp.Success(above=0, probability=0.5, scale="difference")
    arms = (pp.fit("beta-binomial", current={"events": k, "n": 3000}) for k in range(880, 920))
    assert not any(rule.evaluate(treatment=arm, control=arm).met for arm in arms)
