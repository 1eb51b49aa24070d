"""The exponential model, against each patient's own density and simulated patients."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import powerprior as pp
from powerprior.errors import InputError, UnsupportedError

HISTORY, CURRENT = {"events": 30, "exposure": 100}, {"events": 14, "exposure": 25}


def test_evidence_is_the_density_of_the_times():
    times, events = np.array([0.4, 2.0, 1.1, 2.0]), np.array([True, False, True, False])

    def integrand(hazard):
        time = stats.expon(scale=1 / hazard)
        likelihood = np.where(events, time.pdf(times), time.sf(times)).prod()
        return likelihood * stats.gamma.pdf(hazard, 15.5, scale=1 / 50)

    current = {"time": times, "event": events}
    fit = pp.fit("exponential", historical=HISTORY, current=current, discount=0.5)
    assert fit.log_evidence == pytest.approx(np.log(integrate.quad(integrand, 0.01, 2)[0]))


@pytest.mark.parametrize("weight", [1e-140, 1e-9, 1])
@pytest.mark.parametrize("events", [0, 3, 10**9])
def test_evidence_at_extremes(events, weight):
    history, current = (
        {"events": 10**9, "exposure": 2e9},
        {"events": events, "exposure": 2 * events + 1},
    )
    with mp.workdps(60):
        shape, rate = 0.5 + mp.mpf(weight) * 10**9, mp.mpf(weight) * 2e9
        expected = mp.loggamma(shape + events) - mp.loggamma(shape) + shape * mp.log(rate)
        expected -= (shape + events) * mp.log(rate + 2 * events + 1)
    fit = pp.fit("exponential", historical=history, current=current, discount=weight)
    assert fit.log_evidence == pytest.approx(float(expected), rel=1e-12)


@given(st.integers(-30, 30))
def test_the_posterior_is_the_poisson_one_in_any_unit(power):
    unit = 10.0**power
    history, current = (s | {"exposure": s["exposure"] * unit} for s in (HISTORY, CURRENT))
    fit = pp.fit("exponential", historical=history, current=current)
    counts = pp.fit("poisson", historical=HISTORY, current=CURRENT)
    assert np.multiply(fit.theta.figures, unit) == pytest.approx(counts.theta.figures)
    constant = stats.poisson.logpmf(14, 25) + 25 + 14 * np.log(unit)
    assert fit.log_evidence == pytest.approx(counts.log_evidence - constant)


@pytest.mark.parametrize("hazard", [1e-2, 0.4, 300])
def test_a_fixed_follow_up_matches_simulated_patients(hazard):
    model, rng = pp.model("exponential", follow_up=2), np.random.default_rng(1)
    studies = [model.simulate({"theta": hazard}, model.planned(6), rng) for _ in range(3000)]
    times = rng.exponential(1 / hazard, (20_000, 6))
    events, exposure = (times < 2).sum(axis=1), times.clip(max=2).sum(axis=1)
    scores = events / hazard - exposure
    assert stats.ks_2samp([s.exposure for s in studies], exposure).pvalue > 1e-3
    assert stats.ks_2samp([s.events / hazard - s.exposure for s in studies], scores).pvalue > 1e-3
    assert 6 * model.fisher_information(hazard) == pytest.approx(scores.var(), rel=0.08)


def test_a_billion_patients_are_simulated_at_once():
    model = pp.model("exponential", follow_up=2)
    study = model.simulate({"theta": 0.4}, model.planned(10**9), np.random.default_rng(2))
    assert study.events / study.exposure == pytest.approx(0.4, rel=2e-4)


def test_a_fixed_number_of_events():
    model = pp.model("exponential", event_driven=True)
    exposure = model.sampling({"theta": 0.4}, model.planned(14))
    assert exposure.cdf(30) == pytest.approx(stats.gamma.cdf(30, 14, scale=2.5))
    fit = pp.fit(model, historical=HISTORY, current=CURRENT, discount=1)
    expected = stats.betaprime(14, 30.5, scale=100)
    assert fit.prior.predictive(events=14).interval() == pytest.approx(expected.interval(0.95))
    assert fit.conflict.probability == pytest.approx(expected.cdf(25))


@pytest.mark.parametrize("scheme", [{}, {"follow_up": 2}, {"event_driven": True}])
def test_follow_up_without_events_is_data(scheme):
    model = pp.model("exponential", **scheme)
    fit = pp.fit(model, historical=HISTORY, current={"events": 0, "exposure": 25}, discount=1)
    assert fit.theta.mean() == pytest.approx(30.5 / 125)
    assert fit.conflict.probability == pytest.approx(stats.nbinom.cdf(0, 30.5, 0.8))


def test_the_conflict_check_keeps_its_level_under_censoring():
    rng, prior = (
        np.random.default_rng(3),
        pp.PowerPrior("exponential", historical=HISTORY, discount=1),
    )
    found = []
    for hazard in prior.theta.rvs(1500, rng):
        times, censored = rng.exponential(1 / hazard, 40), rng.uniform(0, 6, 40)
        current = {"time": np.minimum(times, censored), "event": times < censored}
        found.append(prior.update(current).conflict.found)
    assert 0.02 < np.mean(found) < 0.06


def test_a_table_of_patients_needs_its_event_flags():
    patients = pd.DataFrame({"id": [7, 8, 9], "time": [1, 2, 4.5], "event": [1, 0, 1]})
    assert pp.fit("exponential", current=patients).theta.mean() == pytest.approx(2.5 / 7.5)
    for current in patients.rename(columns={"event": "status"}), {"time": [1, 2]}:
        with pytest.raises(InputError, match="event"):
            pp.fit("exponential", current=current)


def test_a_plan_needs_one_censoring_scheme():
    with pytest.raises(UnsupportedError, match="censoring scheme"):
        pp.model("exponential").planned(100)
    with pytest.raises(InputError, match="not both"):
        pp.model("exponential", follow_up=2, event_driven=True)
    prior = pp.PowerPrior(pp.model("exponential", follow_up=2), historical=HISTORY, discount=1)
    with pytest.raises(UnsupportedError, match="give exposure"):
        prior.predictive(n=50)
    assert prior.predictive(exposure=50).mean() == pytest.approx(15.25)


@pytest.mark.parametrize(("scheme", "size"), [({}, 100), ({"event_driven": True}, 30.5)])
def test_the_moment_size_is_in_the_unit_of_the_scheme(scheme, size):
    model = pp.model("exponential", **scheme)
    assert model.moment_size(*stats.gamma.stats(30.5, scale=0.01)) == pytest.approx(size)
