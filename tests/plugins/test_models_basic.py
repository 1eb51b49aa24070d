"""The four models of one outcome: their evidence, predictives and raw observations."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import powerprior as pp
from powerprior.errors import InputError


def binomial(history, current, a):
    alpha, beta = 1 + a * history["events"], 1 + a * (history["n"] - history["events"])
    k, n = current["events"], current["n"]
    return mp.log(mp.binomial(n, k) * mp.beta(alpha + k, beta + n - k) / mp.beta(alpha, beta))


def poisson(history, current, a):
    shape, rate = 0.5 + a * history["events"], a * history["exposure"]
    k, share = current["events"], rate / (rate + current["exposure"])
    return mp.log(mp.binomial(shape + k - 1, k) * share**shape * (1 - share) ** k)


def normal(history, current, a):
    sd = mp.sqrt(mp.mpf(history["se"]) ** 2 / a + mp.mpf(current["se"]) ** 2)
    return mp.log(mp.npdf(current["estimate"], history["estimate"], sd))


def unknown_variance(history, current, a):
    def log_total(*weighted):
        n = sum(w * s["n"] for w, s in weighted)
        mean = sum(w * s["n"] * s["mean"] for w, s in weighted) / n
        squares = sum(
            w * ((s["n"] - 1) * mp.mpf(s["sd"]) ** 2 + s["n"] * (s["mean"] - mean) ** 2)
            for w, s in weighted
        )
        return mp.loggamma(n / 2) - n / 2 * mp.log(mp.pi * squares) - mp.log(n) / 2

    return log_total((a, history), (1, current)) - log_total((a, history))


B = 10**9
CASES = [
    ("beta-binomial", binomial, ("events", "n"), [(0, 50), (20, 20), (B // 3, B), (B - 1, B)]),
    (
        "poisson",
        poisson,
        ("events", "exposure"),
        [(0, 1e-3), (90, 200), (B, 3e9), (B + 10**4, 3e9)],
    ),
    ("normal", normal, ("estimate", "se"), [(1e9, 1e-4), (1e9 + 2e-4, 2e-4), (-3, 50)]),
    (
        "normal-unknown-variance",
        unknown_variance,
        ("mean", "sd", "n"),
        [(1e9, 2, B), (1e9 + 1e-4, 2.0001, B), (1e9, 3, 2), (5, 1e-3, 30)],
    ),
]


@pytest.mark.parametrize(("name", "exact", "keys", "rows"), CASES, ids=[case[0] for case in CASES])
def test_evidence_of_every_pair_at_every_discount(name, exact, keys, rows):
    studies, discounts = [dict(zip(keys, row, strict=True)) for row in rows], [1e-140, 1e-9, 0.3, 1]
    for history in studies:
        for current in studies:
            fit = pp.fit(name, historical=history, current=current, discount=1)
            with mp.workdps(200):
                expected = [float(exact(history, current, mp.mpf(a))) for a in discounts]
            assert fit.log_marginal(discounts) == pytest.approx(expected, rel=1e-12, abs=1e-10)


def test_predictives_at_a_fixed_discount():
    def predictive(model, history, **planned):
        return pp.PowerPrior(model, historical=history, discount=0.5).predictive(**planned)

    sample = {"mean": 3, "sd": 2, "n": 20}
    pairs = [
        (predictive("beta-binomial", {"events": 8, "n": 20}, n=30), stats.betabinom(30, 5, 7)),
        (predictive("poisson", {"events": 8, "exposure": 4}, exposure=6), stats.nbinom(4.5, 0.25)),
        (predictive("normal", {"estimate": 3, "se": 2}, se=1), stats.norm(3, 3)),
        (predictive(pp.model("normal", sigma=5), {"estimate": 3, "se": 2}, n=25), stats.norm(3, 3)),
        (predictive("normal-unknown-variance", sample, n=5), stats.t(10, 3, (3.8 * 0.3) ** 0.5)),
    ]
    for ours, theirs in pairs:
        assert ours.interval() == pytest.approx(theirs.interval(0.95))


@given(st.lists(st.integers(-1000, 1000), min_size=2, unique=True), st.sampled_from([0, 1e9, 1e12]))
def test_raw_measurements_keep_their_spread_at_any_offset(values, offset):
    raw, sd = {"outcome": np.add(values, offset)}, np.std(values, ddof=1)
    sample = pp.model("normal-unknown-variance").study(raw)
    assert (sample.mean - offset, sample.n) == pytest.approx(
        (np.mean(values), len(values)), abs=1e-3
    )
    assert sample.sd == pytest.approx(sd, rel=1e-7)
    assert pp.model("normal").study(raw).se == pytest.approx(sd / len(values) ** 0.5, rel=1e-7)


def test_equal_measurements_have_no_spread():
    raw = {"outcome": [0.1] * 3}
    assert pp.model("normal-unknown-variance").study(raw).sd == 0
    with pytest.raises(InputError, match="all equal"):
        pp.model("normal").study(raw)


@pytest.mark.parametrize(
    ("name", "raw", "message"),
    [
        ("beta-binomial", {"outcome": [1, 2]}, "observation 2 must be 0 or 1"),
        ("beta-binomial", {"outcome": [1, None]}, "observation 2"),
        ("beta-binomial", {"outcome": np.ma.masked_equal([1, 0], 0)}, "masked"),
        ("poisson", {"outcome": [1, 0.5]}, "observation 2 must be a whole number"),
        ("poisson", {"outcome": [1, 2], "exposure": [1, 0]}, "observation 2 is 0"),
        ("poisson", {"outcome": [1, 2], "exposure": [1]}, "1 values for 2"),
        ("normal", {"outcome": [1]}, "too few"),
        ("normal-unknown-variance", {"outcome": [1, np.inf]}, "observation 2"),
        ("normal-unknown-variance", {"outcome": [1, 1e200]}, "1e60"),
        ("normal", {"outcome": [1, 1e200]}, "1e60"),
        ("normal", {"estimate": 1e200, "se": 1}, "1e60"),
        ("normal-unknown-variance", {"outcome": [1, 2], "n": 2}, "unknown field"),
    ],
)
def test_bad_data_are_refused(name, raw, message):
    with pytest.raises(InputError, match=message):
        pp.model(name).study(raw)


@pytest.mark.parametrize(
    "name", [case[0] for case in CASES] + ["exponential", "multinomial", "linear"]
)
def test_each_model_states_its_assumptions(name):
    sentences = pp.model(name).assumptions
    assert sentences
    assert all(sentence.endswith(".") for sentence in sentences)
