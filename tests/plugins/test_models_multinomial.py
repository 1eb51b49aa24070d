"""The multinomial model, against the Dirichlet's textbook formulas."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import powerprior as pp
from powerprior.errors import InputError, UnsupportedError


def log_marginal(alpha, history, current, weight):
    def log_beta(shapes):
        return sum(map(mp.loggamma, shapes)) - mp.loggamma(sum(shapes))

    before = [alpha + mp.mpf(weight) * count for count in history]
    after = [shape + count for shape, count in zip(before, current, strict=True)]
    orders = mp.loggamma(sum(current) + 1) - sum(mp.loggamma(count + 1) for count in current)
    return orders + log_beta(after) - log_beta(before)


def fit(history, current, model="multinomial", **options):
    return pp.fit(model, historical={"counts": history}, current={"counts": current}, **options)


@pytest.mark.parametrize("weight", [1e-140, 1e-9, 0.3, 1])
@pytest.mark.parametrize(
    ("alpha", "history", "current"),
    [
        (1, [10, 0, 30, 5], [0, 4, 9, 0]),
        (0, [10, 2, 30], [1, 4, 9]),
        (1e-4, [0, 0, 7], [3, 0, 0]),
        (0.5, [10**9, 3, 2 * 10**9], [10**9 + 10**4, 0, 2 * 10**9]),
    ],
)
def test_evidence(alpha, history, current, weight):
    model = pp.model("multinomial", baseline={"alpha": alpha})
    with mp.workdps(60):
        expected = float(log_marginal(alpha, history, current, weight))
    actual = fit(history, current, model, discount=weight).log_evidence
    assert actual == pytest.approx(expected, rel=1e-11)


def test_learned_discount():
    history, current = [20, 35, 45], [14, 9, 10]

    def integral(term):
        return mp.quad(
            lambda a: term(a) * mp.exp(log_marginal(1, history, current, a)), [0, 0.1, 1]
        )

    result, total = fit(history, current), integral(lambda a: 1)
    assert result.log_evidence == pytest.approx(float(mp.log(total)), abs=1e-8)
    assert result.discounts[0].mean() == pytest.approx(float(integral(lambda a: a) / total), 1e-8)
    share = integral(lambda a: (10 + 35 * a) / (36 + 100 * a)) / total
    assert result.parameters["p2"].mean() == pytest.approx(float(share), 1e-8)


@given(st.lists(st.integers(0, 10**6), min_size=4, max_size=4))
def test_two_categories_are_the_beta_binomial(counts):
    a, b, c, d = counts
    result = fit([a, b], [c, d])
    expected = pp.fit(
        "beta-binomial", historical={"events": a, "n": a + b}, current={"events": c, "n": c + d}
    )
    assert result.theta.figures == pytest.approx(expected.theta.figures, rel=1e-6)
    assert result.log_evidence == pytest.approx(expected.log_evidence, abs=1e-6)


def test_likelihood_and_joint_density():
    result, shares = fit([3, 5, 2], [1, 0, 4], discount=0.5), {"p1": 0.2, "p2": 0.5, "p3": 0.3}
    point = list(shares.values())
    assert result.prior.log_likelihood(**shares) == pytest.approx(
        stats.multinomial.logpmf([3, 5, 2], 10, point) / 2
    )
    density = stats.dirichlet.logpdf(point, [3.5, 3.5, 6])
    assert result.weighted.posteriors.log_joint(shares) == pytest.approx(density)
    with pytest.raises(InputError, match="outside"):
        result.prior.log_likelihood(p1=0.2, p2=0.5, p3=0.4)


def test_draws_stay_on_the_simplex_at_tiny_shapes():
    model = pp.model("multinomial", baseline={"alpha": [1e-5, 1e-5, 2e-5]})
    draws = pp.PowerPrior(model).draws(4000)
    assert sum(draws.values()) == pytest.approx(1)
    assert draws["p3"].mean() == pytest.approx(0.5, abs=0.03)


def test_categories_are_matched_by_name():
    history, current = {"mild": 5, "none": 9, "severe": 0}, {"severe": 2, "none": 3, "mild": 4}
    expected = fit([5, 9, 0], [4, 3, 2]).parameters["p3"].figures
    named = pp.model("multinomial", categories=list(history))

    def labels(counts):
        return [label for label, count in counts.items() for _ in range(count)]

    forms = [
        ("multinomial", lambda counts: {"counts": counts}),
        ("multinomial", lambda counts: {"counts": pd.Series(counts)}),
        ("multinomial", lambda counts: {"outcome": labels(counts)}),
        ("multinomial", lambda counts: pd.DataFrame({"outcome": labels(counts), "id": 1})),
        ("multinomial", lambda counts: pd.DataFrame([counts]).add_prefix("count_").assign(id=7)),
        (named, lambda counts: pd.DataFrame([counts]).assign(id=7)),
        (named, lambda counts: {"counts": [counts[name] for name in history]}),
    ]
    for model, form in forms:
        result = pp.fit(model, historical=form(history), current=form(current))
        assert list(result.parameters) == list(history)
        assert result.parameters["severe"].figures == pytest.approx(expected)


def test_numbers_as_labels():
    result = pp.fit("multinomial", current={"outcome": np.array([10.0, 9, 9, 2])})
    assert list(result.parameters) == ["2", "9", "10"]
    assert result.parameters[9].mean() == pytest.approx(3 / 7)


def test_conflict_names_the_category():
    conflict = fit({"a": 50, "b": 45, "c": 5}, {"a": 15, "b": 13, "c": 12}).conflict
    assert (conflict.found, conflict.outcome, conflict.side) == (True, "c", "upper")
    assert conflict.probability == pytest.approx(stats.betabinom.sf(11, 40, 6, 97))


@pytest.mark.parametrize(
    ("history", "current", "message"),
    [
        ([1, 2, 3], [1, 2], "2 entries for the 3"),
        ({"mild": 1, "none": 2}, {"Mild": 1, "none": 2}, "no value for 'Mild'"),
        ({"mild": 1, "none": 2}, [1, 2], "state categories"),
        ({"mild": 1}, {"mild": 1}, "2 to 100 categories"),
        ([1] * 101, [1] * 101, "2 to 100 categories"),
        ([1, 2], [1, 2.5], "entry 2 of counts must be a whole number"),
        ([1, 2], "12", "must be a number"),
        ([1, 2], {1, 2}, "must be a list"),
        ({"discount": 1, "b": 2}, [1, 2], "cannot be a name"),
    ],
)
def test_bad_counts_are_refused(history, current, message):
    with pytest.raises(InputError, match=message):
        fit(history, current)


@pytest.mark.parametrize("label", ["svere", None, np.nan, 1.5])
def test_bad_labels_are_refused(label):
    model = pp.model("multinomial", categories=["mild", "severe"])
    with pytest.raises(InputError, match=str(label)):
        pp.fit(model, current={"outcome": ["mild", label]})


def test_simulation_needs_categories_and_shares_that_add_up():
    with pytest.raises(UnsupportedError, match="categories="):
        pp.model("multinomial").planned(10)
    model, rng = pp.model("multinomial", categories=["a", "b"]), np.random.default_rng(0)
    study = model.simulate({"a": 0.25, "b": 0.75}, model.planned(10**9), rng)
    assert study.counts == pytest.approx({"a": 0.25e9, "b": 0.75e9}, rel=1e-3)
    with pytest.raises(InputError, match="add to 1"):
        model.simulate({"a": 0.25, "b": 0.7}, model.planned(10), rng)


def test_labels_of_one_type_are_counted_as_mixed_ones_are():
    model = pp.model("multinomial")
    for outcome in ([2, 10, 2], [2.0, 10.0, 2.0], ["2", "10", "2"], [2, 10.0, "2"]):
        assert model.study({"outcome": outcome}).counts == {"2": 2, "10": 1}
    assert model.study({"outcome": [1, True]}).counts == {"1": 1, "True": 1}
    with pytest.raises(pp.PowerPriorError, match=r"observation 3 .* got 0\.5"):
        model.study({"outcome": [1.0, 1.0, 0.5]})
