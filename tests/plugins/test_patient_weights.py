"""A patient's weight multiplies that patient's log likelihood, in every model and feature."""

import html
import pickle
import re

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import powerprior as pp
from matrix.regressions import REGRESSIONS
from powerprior import plugin
from powerprior.errors import InputError, UndefinedError
from powerprior_binomial.binomial import BetaBinomial

ROWS = 12
SHARES = {"0": np.array([0.2, 0.5]), "1": np.array([0.3, 0.4]), "2": np.array([0.5, 0.1])}
THETA, SD = np.array([0.3, 0.6]), np.array([0.8, 2.5])
#: Each model's constants, two values of its parameters, and a row's log likelihood by SciPy.
MODELS = {
    "beta-binomial": ({}, {"theta": THETA}, lambda r: stats.bernoulli(THETA).logpmf(r.outcome)),
    "multinomial": ({"categories": list(SHARES)}, SHARES, lambda r: np.log(SHARES[r.outcome])),
    "poisson": (
        {},
        {"theta": THETA},
        lambda r: stats.poisson(THETA * r.exposure).logpmf(r.outcome),
    ),
    "exponential": (
        {},
        {"theta": THETA},
        lambda r: getattr(stats.expon(scale=1 / THETA), "logpdf" if r.event else "logsf")(r.time),
    ),
    "normal": ({"sigma": 2}, {"theta": THETA}, lambda r: stats.norm(THETA, 2).logpdf(r.outcome)),
    "normal-unknown-variance": (
        {},
        {"mean": THETA, "sd": SD},
        lambda r: stats.norm(THETA, SD).logpdf(r.outcome),
    ),
    "linear": (
        {},
        {"age": THETA, "intercept": -THETA, "sd": SD},
        lambda r: stats.norm(THETA * r.x_age - THETA, SD).logpdf(r.y),
    ),
}


def patients(name, seed=0, size=ROWS):
    rng = np.random.default_rng(seed)
    flags, times, values = (
        np.arange(size) % 3 == 0,
        rng.uniform(0.5, 3, size),
        rng.normal(size=size),
    )
    columns = {
        "beta-binomial": {"outcome": flags},
        "multinomial": {"outcome": (np.arange(size) % 3).astype(str)},
        "poisson": {"outcome": rng.poisson(times), "exposure": times},
        "exponential": {"time": times, "event": flags},
        "linear": {"y": values, "x_age": times},
    }
    return pd.DataFrame(columns.get(name, {"outcome": values}))


def model_of(name):
    return pp.model(name, **MODELS[name][0])


def test_every_model_is_here():
    # The matrix gives every regression's first study weights.
    assert {*MODELS, *(each.name for each in REGRESSIONS.values())} == set(pp.models())


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=25, deadline=None)
@given(
    st.lists(st.just(0) | st.floats(0.01, 3), min_size=ROWS, max_size=ROWS).filter(any),
    st.sampled_from([1, 0.01]),
)
def test_weight_multiplies_the_log_likelihood(name, weights, scale):
    _, point, of_row = MODELS[name]
    rows = patients(name).assign(patient_weight=np.multiply(weights, scale))
    expected = sum(row.patient_weight * of_row(row) for row in rows.itertuples())
    found = pp.PowerPrior(model_of(name), historical=rows, discount=1).log_likelihood(**point)
    assert np.diff(found) == pytest.approx(np.diff(expected), rel=1e-9, abs=1e-11)


@pytest.mark.parametrize("name", MODELS)
def test_whole_weights_are_repeated_rows(name):
    rows, counts = patients(name), np.arange(ROWS) % 4
    weighted, repeated = (
        pp.fit(model_of(name), historical=each, current=each, discount=0.5)
        for each in (rows.assign(patient_weight=counts), rows.loc[rows.index.repeat(counts)])
    )
    assert weighted.theta.figures == pytest.approx(repeated.theta.figures)
    assert weighted.log_evidence == pytest.approx(repeated.log_evidence)
    assert weighted.conflict.probability == pytest.approx(repeated.conflict.probability)


@pytest.mark.parametrize(
    "model", [*map(model_of, MODELS), pp.model("normal")], ids=lambda m: m.name
)
def test_equal_weights_are_a_discount(model):
    old, new = patients(model.name), patients(model.name, 1)
    weighted = pp.fit(model, historical=old.assign(patient_weight=0.07), current=new, discount=1)
    discounted = pp.fit(model, historical=old, current=new, discount=0.07)
    assert weighted.theta.figures == pytest.approx(discounted.theta.figures)


@pytest.mark.parametrize("name", MODELS)
def test_weights_meet_the_checks_and_the_report(name, tmp_path, monkeypatch):
    rng = np.random.default_rng(3)
    labels = [("A", "historical"), ("B", "historical"), ("C", "current")]
    parts = [patients(name, 0, 60).assign(study=s, source=t) for s, t in labels]
    plain = pd.concat(parts)
    rows = plain.assign(patient_weight=rng.uniform(0.1, 1, len(plain)))
    fit = pickle.loads(pickle.dumps(pp.Trial(rows).fit(model_of(name), discount=0.5)))
    unweighted = pp.Trial(plain).fit(model_of(name), discount=0.5)
    assert fit.model_checks == unweighted.model_checks
    assert not fit.heterogeneity.found
    assert fit.summary().to_dict()["studies"][0]["data"]["weighted"] is True
    with pytest.raises(UndefinedError, match="weighted patients"):
        _ = fit.conflict
    assert not fit.prior.update(parts[2]).conflict.found

    monkeypatch.chdir(tmp_path)
    page = pp.report(pp.Trial(rows), model=model_of(name), discount=0.5).html
    script = html.unescape(re.findall(r'<code class="python">(.*?)</code>', page, re.DOTALL)[-1])
    fits = []
    monkeypatch.setattr(pp, "report", lambda fit, *_, **__: fits.append(fit))
    exec(script, {})
    assert fits[0].historical + fits[0].current == fit.historical + fit.current


def test_weighted_studies_can_still_disagree():
    history = [{"events": y, "n": 100.5, "weighted": True} for y in (10.2, 40.7)]
    table = np.array([[10.2, 90.3], [40.7, 59.8]])
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").pvalue
    found = pp.PowerPrior("beta-binomial", historical=history).heterogeneity.probability
    assert found == pytest.approx(expected, rel=1e-4)


def test_evidence_of_counts_below_one():
    fit = pp.fit("beta-binomial", current={"events": 0.3, "n": 0.8, "weighted": True})
    assert fit.log_evidence == pytest.approx(
        np.log(special.binom(0.8, 0.3) * special.beta(1.3, 1.5))
    )


def test_weighted_summaries_must_be_declared():
    table = pd.DataFrame({"source": ["historical", "current"], "events": [5.5, 4], "n": [49.5, 10]})
    with pytest.raises(InputError, match=r"whole number, got 5\.5.*'weighted'"):
        pp.Trial(table).fit("beta-binomial")
    with pytest.raises(InputError, match=r"row 1, column 'patient_weight': .*one row for each"):
        pp.Trial(table.assign(patient_weight=0.5)).fit("beta-binomial")
    declared = pp.Trial(table.assign(weighted=["yes", "no"]))
    assert declared.fit("beta-binomial", discount=1).theta.mean() == pytest.approx(10.5 / 61.5)
    rows = pp.sensitivity(declared, models=["beta-binomial", "poisson", "normal"], discounts=[1])
    assert rows["reason"] == (None,) * 3
    assert rows[1]["estimate"] == pytest.approx(10 / 59.5)
    counts = {"count_a": 1.5, "count_b": 2}
    with pytest.raises(InputError, match="counts of 'a' must be a whole number"):
        pp.fit("multinomial", current=counts)
    fit = pp.fit("multinomial", current=pd.DataFrame([counts | {"weighted": 1}]))
    assert fit.theta.mean() == pytest.approx(2.5 / 5.5)


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf, 1e300, "heavy", True])
def test_bad_weight_is_named(weight):
    with pytest.raises(InputError) as caught:
        pp.fit("beta-binomial", current={"outcome": [1], "patient_weight": [weight]})
    assert (caught.value.field, caught.value.row) == ("patient_weight", 1)


def test_design_borrows_a_weighted_history_and_enrols_whole_patients():
    study = {"events": 5.5, "n": 20.25, "weighted": True}
    prior = pp.PowerPrior("beta-binomial", historical=study, discount=1)
    design = pp.Design(control=prior, n_control=30, success=pp.Success(above=0.2, probability=0.9))
    y = np.arange(31)
    succeeds = stats.beta(6.5 + y, 15.75 + 30 - y).sf(0.2) > 0.9
    assert design.power(control=0.4) == pytest.approx(stats.binom(30, 0.4).pmf(y) @ succeeds)
    with pytest.raises(InputError, match="interim data are weighted"):
        design.predictive_success(control=study)
    with pytest.raises(InputError, match="n_control cannot be weighted"):
        design.replace(n_control={"n": 10.5, "weighted": True}).power(control=0.4)


@attrs.frozen(kw_only=True)
class Counts(plugin.Study):
    events: int = plugin.fields.count()
    n: int = plugin.fields.count()


@attrs.frozen(kw_only=True)
class Unaware(BetaBinomial):
    """A plugin with its own study and reading, which knows nothing of weights."""

    name, study_type = "unaware", Counts

    def from_observations(self, columns):
        return Counts(events=sum(columns["outcome"]), n=len(columns["outcome"]))


def test_plugin_without_weights_refuses_them():
    rows = {"outcome": [1, 0], "patient_weight": [2, 1]}
    for data in rows, pd.DataFrame(rows), {"events": 1, "n": 2, "weighted": True}:
        with pytest.raises(InputError, match="the model 'unaware' takes no weights"):
            pp.fit(Unaware(), current=data)
    passed_on = attrs.asdict(BetaBinomial().study({"events": 1, "n": 2}))
    assert Unaware().study(passed_on) == Counts(events=1, n=2)
