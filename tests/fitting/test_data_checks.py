"""Studies that disagree with each other, and patients' rows that contradict the model."""

import html
import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import powerprior as pp
from powerprior_poisson.poisson import Poisson
from support import ROOT
from support.samples import MODELS, proper, study

approx = pytest.approx
SPREAD = [{"events": events, "n": 200} for events in (20, 30, 40, 80, 90, 100)]
SAYS = "differ from each other by more than chance"


def heterogeneity(model, history):
    return pp.PowerPrior(model, historical=history, discount=1).heterogeneity


def test_studies_that_disagree_are_named_in_every_output():
    fit = pp.fit("beta-binomial", historical=SPREAD, current={"events": 6, "n": 20}, discount=0.5)
    rule = pp.Success(above=0.2, probability=0.9)
    design = pp.Design(control=fit.prior, n_control=20, success=rule)
    assert fit.heterogeneity.found
    assert fit.summary().to_dict()["heterogeneity"]["found"]
    cautions = [" ".join(pp.report(each).cautions) for each in (fit, design)]
    for text in *map(str, (fit, fit.prior, design)), *cautions:
        assert SAYS in text
        assert "one common parameter" in text


def test_the_statistic_is_the_g_test_and_cochrans_q():
    table = [[each["events"], 200 - each["events"]] for each in SPREAD]
    expected = stats.chi2_contingency(table, lambda_="log-likelihood")
    found = heterogeneity("beta-binomial", SPREAD)
    assert (found.statistic, found.degrees_of_freedom) == (approx(expected.statistic), 5)
    for estimates in [0.1, 0.5, -0.2], [0.1, 1.5, -0.2]:
        y, se = np.array(estimates), np.array([0.2, 0.3, 0.25])
        q = np.sum(((y - np.average(y, weights=se**-2)) / se) ** 2)
        history = [{"estimate": a, "se": b} for a, b in zip(y, se, strict=True)]
        assert heterogeneity("normal", history).probability == approx(stats.chi2.sf(q, 2), rel=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_tells_agreement_from_disagreement(name):
    sizes = 60, 90, 40
    for model in pp.model(name), proper(name):
        assert not heterogeneity(model, [study(name, n) for n in sizes]).found
        shifts = zip(sizes, (0, 0.8, -0.5), strict=True)
        assert heterogeneity(model, [study(name, *each) for each in shifts]).found
        assert heterogeneity(model, [study(name, 60)]).probability is None


def test_a_model_with_only_the_required_members_is_checked():
    class Bare(Poisson):
        def supports(self, capability):
            return capability not in ("sampling", "predictive") and super().supports(capability)

    history = [{"events": events, "exposure": 50} for events in (20, 45)]
    expected = stats.power_divergence([20, 45], lambda_="log-likelihood").pvalue
    assert heterogeneity(Bare(), history).probability == approx(expected, rel=1e-5)


@given(
    events=st.lists(st.integers(0, 30), min_size=2, max_size=6),
    shapes=st.tuples(*[st.sampled_from([0, 1, 500])] * 2),
)
def test_neither_the_order_nor_the_baseline_matters(events, shapes):
    history = [{"events": each, "n": 30} for each in events]
    model = pp.model("beta-binomial", baseline=dict(zip(("alpha", "beta"), shapes, strict=True)))
    found, expected = heterogeneity(model, history[::-1]), heterogeneity("beta-binomial", history)
    assert found.probability == approx(expected.probability, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(("studies", "n", "rate"), [(6, 200, 0.3), (30, 100, 0.015), (3, 10, 0.3)])
def test_chance_alone_is_seldom_called_disagreement(studies, n, rate):
    rng = np.random.default_rng(0)
    draws = rng.poisson(n * rate, (300, studies))
    found = [heterogeneity("poisson", [{"events": y, "exposure": n} for y in row]) for row in draws]
    assert np.mean([each.found for each in found]) < 0.08


def test_the_melanoma_controls_have_no_constant_hazard():
    rows = pd.read_csv(ROOT / "tests" / "reference" / "data" / "e1690.csv")
    rows = rows[rows.treatment == 0].rename(columns={"failtime": "time", "failcens": "event"})
    assert pp.fit("exponential", current=rows[["time", "event"]]).model_checks[0].found
    rows["time"] += 1e-7 * np.arange(len(rows))  # with no ties there is one place for each cut
    fit = pp.fit("exponential", current=rows[["time", "event"]])
    (check,) = pickle.loads(pickle.dumps(fit)).model_checks
    edges = [0, *np.quantile(rows.time[rows.event == 1], [0.25, 0.5, 0.75]), np.inf]
    events = np.histogram(rows.time[rows.event == 1], np.add(edges, [0, 1e-9, 1e-9, 1e-9, 0]))[0]
    exposures = [(rows.time.clip(a, b) - a).sum() for a, b in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    expected = np.multiply(exposures, events.sum() / rows.time.sum())
    assert check.probability == approx(stats.power_divergence(events, expected, lambda_=0).pvalue)
    assert check.found
    for text in str(fit), " ".join(pp.report(fit).cautions), fit.summary().to_dict()["notes"][0]:
        assert "contradict the model's assumption of a constant hazard" in text


def test_a_failed_check_of_a_history_reaches_a_design():
    counts = np.random.default_rng(0).negative_binomial(2 / 17, 1 / 18, 200)  # variance 36
    prior = pp.PowerPrior("poisson", historical={"study": "Pilot", "outcome": counts}, discount=0.5)
    design = pp.Design(control=prior, n_control=30, success={"above": 1, "probability": 0.9})
    dispersion = f"{counts.var(ddof=1) / counts.mean():.3g} times"
    for text in str(prior), str(design), " ".join(pp.report(design).cautions):
        assert "rows of Pilot contradict" in text
        assert dispersion in text


def test_normal_models_check_their_rows():
    y = np.random.default_rng(0).lognormal(size=60)
    x = np.c_[np.ones(60), np.arange(60)]
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    for model, data, expected in [
        (pp.model("normal-unknown-variance"), {"outcome": y}, stats.skewtest(y).pvalue),
        (pp.model("linear"), {"X": x, "y": y}, stats.skewtest(residuals).pvalue),
        (pp.model("normal", sigma=0.8), {"outcome": y}, 2 * stats.chi2.sf(60 * y.var() / 0.64, 59)),
    ]:
        (check,) = pp.fit(model, current=data).model_checks
        assert (check.probability, check.found) == (approx(expected, rel=1e-6), True)


@pytest.mark.parametrize(("n", "mean"), [(1000, 0.02), (100, 0.06), (10, 100), (60, 2)])
@pytest.mark.slow
def test_rows_that_suit_the_model_seldom_fail(n, mean):
    rng, failed = np.random.default_rng(1), []
    for _ in range(800):
        times, ends = rng.exponential([[1], [3]], (2, n))
        for name, data in [
            ("poisson", {"outcome": rng.poisson(mean, n)}),
            ("poisson", {"outcome": rng.poisson(mean * ends), "exposure": ends}),
            ("exponential", {"time": np.minimum(times, ends), "event": times < ends}),
        ]:
            checks = pp.PowerPrior(name, historical=data, discount=1).model_checks
            failed.append(any(check.found for check in checks))
    assert np.reshape(failed, (-1, 3)).mean(axis=0).max() < 0.08


@pytest.mark.parametrize("rounding", [np.round, np.ceil, np.floor])
def test_times_in_whole_months_raise_no_alarm(rounding):
    rng, model = np.random.default_rng(2), pp.model("exponential")
    times = rounding(rng.exponential(6, (300, 300)))
    priors = (pp.PowerPrior(model, historical={"time": t, "event": t >= 0}) for t in times)
    assert np.mean([prior.model_checks[0].found for prior in priors]) < 0.08


def test_checks_are_no_part_of_a_studys_data():
    fit = pp.fit("poisson", historical={"outcome": [0, 0, 19, 0]}, current={"outcome": [4, 5]})
    data = {"study": None, "weighted": False, "events": 19, "exposure": 4}
    assert attrs.asdict(fit.historical[0]) == data
    assert fit.given(0.5).model_checks[0].found
    assert "'_checks'" in html.unescape(pp.report(fit).html)


def test_empty_categories_are_no_degrees_of_freedom():
    found = heterogeneity("multinomial", [{"counts": [10, 20, 0, 0]}, {"counts": [20, 10, 0, 0]}])
    assert (found.found, found.degrees_of_freedom) == (True, 1)


def test_a_small_study_beside_a_huge_one_keeps_the_statistic():
    history = [{"events": 3 * 10**8, "n": 10**9}, {"events": 30, "n": 90}]
    found = pp.PowerPrior("beta-binomial", historical=history, discount=0.5).heterogeneity
    expected = 2 * (30 * np.log(30 / 27) + 60 * np.log(60 / 63))
    assert found.statistic == pytest.approx(expected, abs=2e-5)
