"""The linear model, against raw sums of squares in high precision."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import powerprior as pp
from powerprior.errors import InputError

NAMES = ("treated", "age", "intercept")
PROPER = {"mean": [0.5, 0, 2], "kappa": [0.5, 30, 0.1], "shape": 2.5, "scale": 3}


def patients(n, seed, *, treated=0.5, level=3.0, slope=0.1, sd=1.0):
    """Every value is a multiple of 1/64, so that adding a large offset rounds nothing."""
    rng = np.random.default_rng(seed)
    arm, age = np.arange(n) < treated * n, np.round(rng.normal(50, 10, n))
    y = np.round(64 * (level + arm + slope * age + rng.normal(0, sd, n))) / 64
    return {"X": {"treated": arm * 1.0, "age": age, "intercept": np.ones(n)}, "y": y}


def matrix(study):
    return np.column_stack(list(study["X"].values()))


def recoded(study, y=None, **changes):
    columns = study["X"] | {name: change(study["X"]) for name, change in changes.items()}
    return {"X": columns, "y": y(study["y"]) if y else study["y"]}


class Exact:
    """The textbook update, from X'X, X'y and y'y. A flat prior is a very wide one."""

    def __init__(self, studies, weights, mean=0, kappa=0, shape=0, scale=0):
        with mp.workdps(400):
            size = len(studies[0]["X"])
            precision = mp.diag([mp.mpf(k) or mp.mpf("1e-200") for k in np.full(size, kappa, "O")])
            mean = mp.matrix(np.full(size, mean, float).tolist())
            products, squares = precision * mean, 2 * scale + (mean.T * precision * mean)[0]
            self.n = 0
            for study, weight in zip(studies, map(mp.mpf, weights), strict=True):
                n = [int(k) for k in study.get("n", np.ones(len(study["y"])))]
                sd = study.get("sd", np.zeros(len(n)))
                for row, y, k, s in zip(matrix(study), study["y"], n, sd, strict=True):
                    row, y = mp.matrix(row.tolist()), mp.mpf(y)
                    precision += weight * k * row * row.T
                    products += weight * k * y * row
                    squares += weight * (k * y * y + (k - 1) * mp.mpf(s) ** 2)
                self.n += weight * sum(n)
            inverse = precision**-1
            means = inverse * products
            self.shape, self.scale = shape + self.n / 2, (squares - (products.T * means)[0]) / 2
            self.log_total = (
                mp.loggamma(self.shape)
                - self.shape * mp.log(self.scale)
                - mp.log(mp.det(precision)) / 2
                - self.n / 2 * mp.log(2 * mp.pi)
            )
            self.means = [float(value) for value in means]
            variance = self.scale / (self.shape - 1)
            self.sds = [float(mp.sqrt(abs(variance) * inverse[i, i])) for i in range(size)]


def log_marginal(history, weights, current, **baseline):
    after = Exact([*history, current], [*weights, 1], **baseline)
    return after.log_total - Exact(history, weights, **baseline).log_total


def assert_same_posterior(fit, exact, tolerance=1e-9):
    for name, mean, sd in zip(fit.parameters, exact.means, exact.sds, strict=False):
        posterior = fit.parameters[name]
        assert posterior.mean() == pytest.approx(
            mean, abs=tolerance * sd + 4 * np.spacing(abs(mean))
        )
        assert posterior.std() == pytest.approx(sd, rel=tolerance)


@pytest.mark.parametrize("baseline", [{}, PROPER])
@pytest.mark.parametrize("weights", [(0.3, 1), (1e-140, 0.5), (1e-140, 1e-140), (1e-9, 1e-70)])
def test_fixed_discounts(baseline, weights):
    history, current = [patients(12, 1), patients(9, 2, treated=0)], patients(10, 3)
    model = pp.model("linear", baseline=baseline)
    fit = pp.fit(model, historical=history, current=current, discount=weights)
    assert_same_posterior(fit, Exact([*history, current], [*weights, 1], **baseline))
    expected = log_marginal(history, weights, current, **baseline)
    assert fit.log_evidence == pytest.approx(float(expected), rel=1e-11)


def test_evidence_is_a_multivariate_t():
    study = patients(7, 4)
    x = matrix(study)
    shape = 3 / 2.5 * (np.eye(7) + x / PROPER["kappa"] @ x.T)
    expected = stats.multivariate_t(x @ PROPER["mean"], shape, df=5).logpdf(study["y"])
    fit = pp.fit(pp.model("linear", baseline=PROPER), current=study)
    assert fit.log_evidence == pytest.approx(expected, rel=1e-11)


def test_classical_intervals_from_a_negative_shape():
    study = patients(15, 5)
    line = stats.linregress(study["X"]["age"], study["y"])
    del study["X"]["treated"]
    fit = pp.fit(pp.model("linear", baseline={"shape": -1}), current=study)
    assert fit.theta.interval() == pytest.approx(
        stats.t.interval(0.95, 13, line.slope, line.stderr)
    )


@pytest.mark.parametrize("treated", [0, 0.5])
def test_learned_discount(treated):
    history, current = patients(10, 6, treated=treated, level=4), patients(8, 7)
    fit = pp.fit("linear", historical=history, current=current)
    roots, weights = np.polynomial.legendre.leggauss(30)
    roots = (roots + 1) / 2
    top = log_marginal([history], [1], current)
    posteriors = [Exact([history, current], [root**2, 1]) for root in roots]
    weights *= [float(mp.exp(log_marginal([history], [r**2], current) - top)) * r for r in roots]
    weights /= weights.sum()
    assert fit.discounts[0].mean() == pytest.approx(weights @ roots**2, abs=1e-8)
    assert fit.theta.mean() == pytest.approx(weights @ [p.means[0] for p in posteriors], abs=1e-8)


def test_an_intercept_alone_is_the_unknown_variance_model():
    history, current = {"mean": 5, "sd": 2, "n": 40}, {"mean": 6, "sd": 1.5, "n": 25}
    rows = [
        {"X": [[1]], "y": [s["mean"]], "sd": [s["sd"]], "n": [s["n"]]} for s in (history, current)
    ]
    fit = pp.fit("linear", historical=rows[0], current=rows[1])
    expected = pp.fit("normal-unknown-variance", historical=history, current=current)
    assert fit.theta.figures == pytest.approx(expected.theta.figures)
    assert fit.log_evidence == pytest.approx(expected.log_evidence)
    assert fit.conflict.probability == pytest.approx(expected.conflict.probability)


@given(st.lists(st.integers(-40, 40), min_size=4, max_size=4))
def test_units_do_not_matter(powers):
    first, second, third, unit = (10.0**power for power in powers)
    studies = patients(30, 8, treated=0), patients(20, 9)
    scaled = [
        {"X": matrix(study) * [first, second, third], "y": study["y"] * unit} for study in studies
    ]
    plain, fit = (pp.fit("linear", historical=h, current=c) for h, c in (studies, scaled))
    assert fit.discounts[0].figures == pytest.approx(plain.discounts[0].figures, abs=1e-9)
    assert np.multiply(fit.theta.figures, first / unit) == pytest.approx(plain.theta.figures)
    assert fit.conflict.probability == pytest.approx(plain.conflict.probability)


CODINGS = {
    "one and two": {"treated": lambda x: x["treated"] + 1},
    "tenths": {"treated": lambda x: x["treated"] - 0.3},
    "cell means": {"intercept": lambda x: 1 - x["treated"]},
    "mixed with age": {"treated": lambda x: x["treated"] + 0.1 * x["age"] - 0.7},
    "offset": {"age": lambda x: x["age"] + 2.0**30, "y": lambda y: y + 2.0**30},
}


@pytest.mark.parametrize("coding", CODINGS)
def test_a_flat_direction_cancels_under_any_coding(coding):
    studies = [patients(300, 10, treated=0), patients(7, 11, treated=0), patients(40, 12)]
    changed = [recoded(study, **CODINGS[coding]) for study in studies]
    plain, fit = (pp.fit("linear", historical=s[:2], current=s[2]) for s in (studies, changed))
    for ours, theirs in zip(fit.discounts, plain.discounts, strict=True):
        assert ours.figures == pytest.approx(theirs.figures, abs=1e-6)
    assert fit.parameters["sd"].figures == pytest.approx(plain.parameters["sd"].figures, rel=1e-6)
    with pytest.raises(pp.PowerPriorError, match="proper baseline"):
        fit.log_evidence  # noqa: B018


@given(st.integers(0, 10**6), st.integers(2, 6), st.sampled_from([1, 1e-3, 1e-140]))
def test_rank_is_found_in_any_units(seed, size, weight):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(size - 1, size)) * 10.0 ** rng.integers(-8, 8, size)
    history = [
        {"X": rng.normal(1, 1, (n, size - 1)) @ mixing, "y": rng.normal(size=n)} for n in (20, 9, 2)
    ]
    prior = pp.PowerPrior("linear", historical=history, discount=[weight, 0.7, 0.2])
    with pytest.raises(pp.PowerPriorError, match="improper"):
        prior.theta  # noqa: B018


def test_a_billion_patients_at_a_large_offset():
    def groups(treated, y):
        columns = {"treated": np.array(treated, float), "intercept": np.ones(2)}
        return {"X": columns, "y": 2.0**30 + np.array(y), "n": [10**9] * 2, "sd": [1, 1 + 2**-15]}

    history, current = groups([0, 1], [0, 1]), groups([0, 1], [2**-14, 1 + 2**-15])
    fit = pp.fit("linear", historical=history, current=current)
    assert fit.numerical_error < 1e-5
    for weight in 1e-140, 1e-9, 0.4:
        assert_same_posterior(fit.given(weight), Exact([history, current], [weight, 1]))
        expected = log_marginal([history], [weight], current)
        assert fit.log_marginal(weight) == pytest.approx(float(expected), rel=1e-14)


@pytest.mark.parametrize("coding", [None, "one and two", "tenths", "offset"])
def test_conflict_with_controls_only_is_a_t_test_of_the_controls(coding):
    history, current = patients(60, 13, treated=0), patients(50, 14, level=4.5)
    changes = CODINGS.get(coding, {})
    fit = pp.fit(
        "linear", historical=recoded(history, **changes), current=recoded(current, **changes)
    )
    x0, x1 = matrix(history)[:, 1:], matrix(current)
    (before, squares, *_), after = (
        np.linalg.lstsq(x0, history["y"]),
        np.linalg.lstsq(x1, current["y"]),
    )
    row = x1.mean(axis=0) * [0, 1, 1]
    factor = row @ np.linalg.inv(x1.T @ x1) @ row + row[1:] @ np.linalg.inv(x0.T @ x0) @ row[1:]
    score = (row @ after[0] - row[1:] @ before) / np.sqrt(squares[0] / 60 * factor)
    assert (fit.conflict.found, fit.conflict.outcome, fit.conflict.side) == (True, "mean", "upper")
    assert fit.conflict.probability == pytest.approx(stats.t.sf(score, 60), rel=1e-4)


def test_conflict_in_slope_or_spread_but_not_in_the_treatment_effect():
    history = patients(200, 15, treated=0)

    def conflict(current):
        return pp.fit("linear", historical=history, current=current, discount=1).conflict

    assert conflict(patients(100, 16, sd=2)).outcome == "sd"
    assert conflict(patients(100, 16, level=-2, slope=0.2)).outcome in ("age", "intercept")
    effective = patients(100, 16)
    effective["y"] += 50 * effective["X"]["treated"]
    assert not conflict(effective).found


def test_predictives_match_simulation():
    model = pp.model("linear", baseline=PROPER)
    fit, rng = pp.fit(model, current=patients(12, 17)), np.random.default_rng(0)
    planned = fit.model.planned(X=patients(8, 18)["X"], n=12)
    draws = fit.draws(1500)
    outcomes = pd.DataFrame(
        fit.model.outcomes(fit.model.simulate({k: v[0, i] for k, v in draws.items()}, planned, rng))
        for i in range(1500)
    )
    assert list(outcomes) == ["mean", *NAMES, "sd"]
    for name in outcomes:
        assert stats.kstest(outcomes[name], fit.predictive(planned, outcome=name).cdf).pvalue > 1e-3


def test_a_new_patient():
    study = patients(20, 19)
    x, row = matrix(study), np.array([1, 62, 1])
    estimate, squares, *_ = np.linalg.lstsq(x, study["y"])
    scale = np.sqrt(squares[0] / 20 * (1 + row @ np.linalg.solve(x.T @ x, row)))
    new = pp.fit("linear", current=study).predictive(
        X={"age": [62], "treated": [1], "intercept": [1]}
    )
    assert new.interval() == pytest.approx(stats.t.interval(0.95, 20, row @ estimate, scale))
    assert integrate.quad(new.pdf, -50, 50)[0] == pytest.approx(1)


def test_every_way_to_give_the_data():
    history, current = patients(20, 20, treated=0), patients(16, 21)
    expected = pp.fit("linear", historical=history, current=current).theta.figures
    named = pp.model("linear", coefficients=NAMES)

    def covariates(study, prefix=""):
        return {prefix + name: study["X"][name] for name in NAMES[:2]}

    forms = [
        ("linear", lambda s: s | {"X": matrix(s)}),
        ("linear", lambda s: s | {"X": matrix(s).tolist()}),
        ("linear", lambda s: s | {"X": pd.DataFrame(s["X"]).astype({"treated": bool})}),
        ("linear", lambda s: s | {"X": pl.DataFrame(s["X"])}),
        ("linear", lambda s: pd.DataFrame(covariates(s, "x_") | {"y": s["y"], "id": s["y"] ** 2})),
        (named, lambda s: s | {"X": matrix(s)}),
        (named, lambda s: s | {"X": dict(reversed(covariates(s).items()))}),
        (named, lambda s: pd.DataFrame({"id": s["y"] ** 2, "y": s["y"]} | covariates(s))),
    ]
    for model, form in forms:
        fit = pp.fit(model, historical=form(history), current=form(current))
        assert fit.theta.figures == pytest.approx(expected)
        assert pickle.loads(pickle.dumps(fit)).current == fit.current


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": {"age": [1, 2, 4], "intercept": [1, 1, 1]}}, "Every study needs every column"),
        ({"X": np.eye(3)}, "Every study needs every column"),
        ({"X": [1, 2, 3]}, "a row for each observation"),
        ({"X": [[1, 2], [3]]}, "a row for each observation"),
        ({"X": {"age": [1, np.nan, 3]}}, "'age' of X in observation 2"),
        ({"X": {"age": [1, "old", 3]}}, "'age' of X in observation 2"),
        ({"X": {"age": [1, 2]}}, "2 values for 3 observations"),
        ({"X": {"sd": [1, 2, 3]}}, "'sd' cannot be a name"),
        ({"X": np.ones((3, 51))}, "1 to 50 columns"),
        ({"X": {"age": [1, 2, 1e200]}}, "1e60"),
        ({"y": np.ma.masked_equal([1, 2, 3], 2)}, "masked"),
        ({"y": pd.Series([1, 2, 3], [2, 1, 0]), "X": pd.DataFrame({"a": [1, 2, 3]})}, "indexes"),
        ({"n": [2, 2, 2]}, "'sd' is missing"),
        ({"n": [2, 1, 2], "sd": [1, 1, 1]}, "sd in row 2"),
        ({"weights": [1, 1, 1]}, "unknown field"),
    ],
)
def test_bad_data_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        pp.fit("linear", historical=patients(9, 22), current=patients(3, 23) | change)


def test_what_no_study_determines_is_refused():
    controls = patients(20, 24, treated=0)
    with pytest.raises(pp.PowerPriorError, match="improper"):
        pp.fit("linear", historical=controls, current=patients(20, 25, treated=0))
    perfect = controls | {"y": 0.1 * controls["X"]["age"] + 0.3}
    with pytest.raises(pp.PowerPriorError, match="improper"):
        pp.fit("linear", historical=perfect, current=patients(20, 25))


def test_a_planned_study_spreads_patients_over_the_design():
    model = pp.model("linear", design={"treated": [0, 1, 1], "intercept": [1, 1, 1]})
    assert model.parameters == ("treated", "intercept", "sd")
    assert model.planned(100).n.tolist() == [34, 33, 33]
    with pytest.raises(pp.PowerPriorError, match="design="):
        pp.model("linear").planned(100)


def test_a_mean_response_without_an_intercept():
    fit = pp.fit("linear", current={"X": [[1], [-1], [2], [-2]], "y": [1, -1, 3, -3]})
    residual_sd = np.sqrt(0.4 / 4)
    balanced = fit.predictive(X=[[3], [-3]])
    assert balanced.interval() == pytest.approx(stats.t.interval(0.95, 4, 0, residual_sd / 2**0.5))


def test_prior_draws_at_tiny_discounts_are_not_nan():
    draws = pp.PowerPrior("linear", historical=patients(4, 26)).draws()
    assert np.isinf(draws["sd"]).any()
    assert not any(np.isnan(values).any() for values in draws.values())


def test_an_offset_of_a_billion_sds_costs_no_digits():
    rng = np.random.default_rng(3)
    # Multiples of 2 ** -20, so that adding the offset is exact.
    draws = [np.round(rng.normal(size=(2, n)) * 2**20) / 2**20 for n in (11, 7)]

    def figures(offset):
        old, new = ({"X": np.c_[x, np.ones(len(x))], "y": y + offset} for x, y in draws)
        fit = pp.fit("linear", historical=old, current=new)
        return [*fit.theta.figures, fit.discounts[0].mean(), fit.log_evidence]

    assert figures(2.0**30) == pytest.approx(figures(0), abs=1e-11)
