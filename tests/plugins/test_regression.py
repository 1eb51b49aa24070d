"""The regression models: the reference cases, what must not matter, and the effects."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import powerprior as pp
from powerprior.errors import InputError
from random_regressions import checked
from support.references import cases
from support.trials import FORMULAS, data, patients


def figures(fit):
    return [*fit.theta.figures, fit.discounts[0].mean()]


def fitted(name, history, current, discount=0.5, **constants):
    model = pp.model(name, **{"formula": FORMULAS[name]} | constants)
    return pp.fit(model, historical=history, current=current, discount=discount)


@pytest.mark.parametrize("case", cases("regression"))
@pytest.mark.slow
def test_a_reference_case(case):
    fit = pp.fit(
        pp.model(case["model"], baseline=case["baseline"], **case["constants"]),
        historical=[data(path) for path in case["historical"]],
        current=data(case["current"]),
        discount=case["discount"].get("fixed"),
    )
    known, error = case["expect"], fit.numerical_error + case["reference_error"]
    theta = [known["theta_mean"], known["theta_sd"], *known["theta_quantiles"]]
    assert fit.numerical_error <= case["tolerance"]
    assert fit.log_evidence == pytest.approx(known["log_evidence"], abs=error)
    assert fit.theta.figures == pytest.approx(theta, abs=error * known["theta_sd"])
    assert [a.mean() for a in fit.discounts] == pytest.approx(known["discount_means"], abs=error)


@pytest.mark.parametrize("seed", [57, 58, 60, 66, 68, 70, 75])
@pytest.mark.slow
def test_the_stated_error_holds_against_a_finer_run(seed):
    error, finer, difference, _ = checked(seed)
    assert difference <= np.hypot(error, finer)
    assert error <= 3e-3


@pytest.mark.parametrize("name", FORMULAS)
@settings(max_examples=3, phases=[Phase.generate])
@given(
    unit=st.sampled_from([1e-4, -3, 365]),
    origin=st.sampled_from([-50, 2020]),
    time=st.sampled_from([1 / 12, 365.25]),
)
@pytest.mark.slow
def test_units_and_origins_do_not_matter(name, unit, origin, time):
    studies = patients(0), patients(1)
    moved = [s.assign(age=(s.age + origin) * unit, time=s.time * time) for s in studies]
    exposure = {"exposure": "time"} if name.endswith("regression") else {}
    first, second = (fitted(name, *each, **exposure) for each in (studies, moved))
    error = (first.numerical_error + second.numerical_error) * first.theta.std()
    assert figures(second) == pytest.approx(figures(first), abs=error)


def test_groups_give_the_fit_of_their_patients():
    studies = patients(0), patients(1)
    groups = [
        s.groupby(["treated", "sex"]).cured.agg(["sum", "size"]).reset_index() for s in studies
    ]
    each = fitted("logistic", *studies, formula="cured ~ treated + sex")
    grouped = fitted("logistic", *groups, formula="sum ~ treated + sex", trials="size")
    assert figures(grouped) == pytest.approx(figures(each), abs=1e-3)


def assert_like_sample(distribution, values):
    error = 4 * values.std() / np.sqrt(len(values))
    assert distribution.mean() == pytest.approx(values.mean(), abs=error)
    assert distribution.std() == pytest.approx(values.std(), abs=error)


def test_the_risk_difference_averages_over_the_trials_patients():
    current = patients(1)
    fit = fitted("logistic", patients(0), current, formula="cured ~ treated * age")
    b = {name: values[0][:, None] for name, values in fit.draws(4000).items()}
    age = current.age.to_numpy()
    base = b["intercept"] + b["age"] * age
    control = special.expit(base).mean(axis=1)
    treated = special.expit(base + b["treated"] + b["treated:age"] * age).mean(axis=1)
    assert_like_sample(fit.parameters["risk_difference"], treated - control)
    assert_like_sample(fit.parameters["risk_ratio"], treated / control)
    assert fit.parameters["odds_ratio"].ppf(0.1) == pytest.approx(np.exp(fit.theta.ppf(0.1)))


@pytest.mark.parametrize("name", ["weibull", "piecewise-exponential"])
@pytest.mark.slow
def test_survival_and_its_restricted_mean(name):
    current, cuts = patients(1, 40), {} if name == "weibull" else {"cuts": [0.5]}
    fit = fitted(name, patients(0), current, **cuts)
    b = {key: values[0][:, None] for key, values in fit.draws(1500).items()}
    t = np.linspace(0, 1, 41)
    if cuts:
        early, late = np.exp(b["log_hazard_1"]), np.exp(b["log_hazard_2"])
        hazards = early * np.minimum(t, 0.5) + late * np.maximum(t - 0.5, 0)
    else:
        hazards = np.exp(b["intercept"]) * t ** b["shape"]
    control, treated = (
        np.exp(-hazards[:, None] * np.exp(arm + b["age"] * current.age.to_numpy())[..., None])
        for arm in (0, b["treated"])
    )
    gaps = (treated - control).mean(axis=1)
    assert_like_sample(fit.parameters["survival_control(1)"], control.mean(axis=1)[:, -1])
    assert_like_sample(fit.parameters["rmst_difference(1)"], integrate.simpson(gaps, x=t))


@pytest.mark.parametrize("method", ["log_likelihood", "rough_log_likelihood"])
@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("negative-binomial-regression", {"treated": 2, "intercept": 1, "dispersion": 1e-60}),
        ("poisson-regression", {"treated": -200, "intercept": 3}),
    ],
)
def test_a_count_likelihood_is_right_far_out(name, point, method):
    rows, model = patients(0), pp.model(name, formula="flares ~ treated")
    study = model.study(rows.to_dict("list"))
    means = np.exp(point["intercept"] + point["treated"] * rows.treated)
    found = getattr(model.for_studies([study]), method)(study, point)
    assert found == pytest.approx(stats.poisson.logpmf(rows.flares, means).sum(), rel=1e-5)


@pytest.mark.slow
def test_a_history_at_twenty_times_the_rate_is_set_aside():
    history = patients(0, 200).assign(flares=lambda rows: 20 * rows.flares + 10)
    fit = fitted("poisson-regression", history, patients(1), pp.Learned())
    assert fit.discounts[0].ppf(0.975) < 0.01
    assert fit.theta.mean() == pytest.approx(fit.given(0).theta.mean(), abs=0.1)


def test_an_event_at_time_0_is_refused_under_weibull_alone():
    current = patients(1)
    current.loc[4, ["time", "event"]] = 0, 1
    with pytest.raises(InputError, match=r"(row|observation) 5.* is 0 for an event"):
        fitted("weibull", patients(0), current)
    assert fitted("piecewise-exponential", patients(0), current).numerical_error <= 3e-3


def test_too_many_parameters_are_refused():
    rows = pd.concat([patients(0, 200), patients(1, 200)]).assign(site=np.arange(400) % 70)
    with pytest.raises(InputError, match="the limit is 60"):
        fitted("logistic", [], rows, formula="cured ~ treated + C(site)")
