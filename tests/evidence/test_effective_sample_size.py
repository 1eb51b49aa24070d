import itertools
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import powerprior as pp
from powerprior.errors import InputError, ToleranceError, UndefinedError, UnsupportedError

ess = pp.effective_sample_size


def beta_prior(alpha, beta):
    return pp.PowerPrior(pp.model("beta-binomial", baseline={"alpha": alpha, "beta": beta}))


def test_published_mixture():
    # 0.2 Beta(1, 1) + 0.8 Beta(10, 2), from RBesT's page on ess
    history = {"events": 9, "n": 10}
    size = ess(pp.PowerPrior("beta-binomial", historical=history, discount=pp.Robust(0.8)))
    assert size.elir == pytest.approx(7.65152, abs=1e-5)
    assert size.moment == pytest.approx(3.161034, abs=1e-6)


@given(st.floats(1e-3, 1e5), st.floats(1e-3, 1e5))
def test_a_beta_prior_counts_its_shapes(first, second):
    size = ess(beta_prior(1 + first, 1 + second))
    assert size.elir == pytest.approx(2 + first + second, rel=1e-7)
    assert size.moment == pytest.approx(2 + first + second, rel=1e-10)


@pytest.mark.parametrize(
    ("model", "history", "elir", "moment"),
    [
        ("poisson", {"events": 90, "exposure": 200}, 100, 100),
        ("poisson", {"events": 90, "exposure": 2e-7}, 1e-7, 1e-7),
        (pp.model("normal", sigma=8), {"estimate": 1e9, "se": 0.4}, 200, 200),
        ("beta-binomial", {"events": 3 * 10**8, "n": 10**9}, 5e8 + 2, 5e8 + 2),
        (pp.model("exponential", event_driven=True), {"events": 40, "exposure": 9}, None, None),
    ],
)
def test_a_conjugate_prior_is_exact(model, history, elir, moment):
    prior = pp.PowerPrior(model, historical=history, discount=0.5)
    if elir is None:  # Neuenschwander et al. (2020), Table 1: shape - 1, and shape
        moment = 20 + model.baseline.shape
        elir = moment - 1
    assert ess(prior).elir == pytest.approx(elir, rel=1e-7)
    assert ess(prior).moment == pytest.approx(moment, rel=1e-10)


@pytest.mark.parametrize(
    ("alpha", "beta"), [(1e9, 1.5), (1e9, 1.001), (1.5, 1e9), (1e9, 1e9), (1, 1e6), (1e6, 1)]
)
def test_the_stated_error_covers_extreme_shapes(alpha, beta):
    size, exact = ess(beta_prior(alpha, beta)), 1 if 1 in (alpha, beta) else alpha + beta
    assert abs(size.elir - exact) <= size.elir_error < 1e-6 * exact


@pytest.mark.slow
def test_the_stated_error_covers_quasi_monte_carlo():
    history = [{"events": x, "n": n} for x, n in [(12, 40), (30, 100), (21, 70), (55, 200)]]
    prior = pp.PowerPrior("beta-binomial", historical=history)
    sampled = ess(prior.replace(quadrature="quasi-monte-carlo"))
    assert abs(sampled.elir - ess(prior).elir) < sampled.elir_error


def test_a_prior_narrower_than_floats_is_refused():
    model = pp.model("normal", sigma=1)
    size = ess(pp.PowerPrior(model, historical={"estimate": 1e15, "se": 1e-3}, discount=1))
    with pytest.raises(ToleranceError, match="too narrow"):
        _ = size.elir


def test_an_unknown_variance_has_a_moment_size_only():
    history = {"mean": 5, "sd": 2, "n": 60}
    size = ess(pp.PowerPrior("normal-unknown-variance", historical=history, discount=0.5))
    assert size.moment == pytest.approx(30)
    with pytest.raises(UnsupportedError, match="fisher_information"):
        _ = size.elir


@pytest.mark.parametrize(("alpha", "beta", "elir"), [(1, 26, 1), (26, 1, 1), (1, 1, 0)])
def test_elir_at_the_boundary(alpha, beta, elir):
    assert ess(beta_prior(alpha, beta)).elir == pytest.approx(elir, abs=1e-7)


@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 26), (26, 0.999), (1e-4, 1e-4)])
def test_a_shape_below_one_diverges(alpha, beta):
    size = ess(beta_prior(alpha, beta))
    with pytest.raises(UndefinedError, match="diverges"):
        _ = size.elir
    assert "diverges" in str(size)
    assert size.moment == pytest.approx(alpha + beta)


@pytest.mark.parametrize("discount", [pp.Learned(), pp.Learned(1000, 1)])
def test_a_poisson_elir_only_looks_converged(discount):
    prior = pp.PowerPrior("poisson", historical={"events": 90, "exposure": 200}, discount=discount)
    with pytest.raises(UndefinedError, match="diverges"):
        _ = ess(prior).elir


@pytest.mark.parametrize(
    ("model", "history"),
    [
        ("poisson", {"events": 90, "exposure": 200}),
        (pp.model("normal", sigma=1), {"estimate": 1, "se": 0.1}),
        ("normal-unknown-variance", {"mean": 5, "sd": 2, "n": 60}),
    ],
)
def test_an_improper_baseline_leaves_no_moment_size(model, history):
    size = ess(pp.PowerPrior(model, historical=history))
    with pytest.raises(UndefinedError, match="no finite variance"):
        _ = size.moment
    assert size.to_dict()["moment"] is None
    assert "undefined" in str(size)


@pytest.mark.parametrize(("events", "n"), [(8, 20), (0, 50), (29, 30)])
def test_a_learned_prior_against_analytic_scores(events, n):
    # ELIR = the components' mean ELIR - E[variance of their scores / information], in logits.
    steps = np.arange(-30, 30, 0.1)
    a = special.expit(steps)
    weights = 0.1 * a * special.expit(-steps)
    first, second = a * events, a * (n - events)

    def lost(logit):
        log_p, log_q = special.log_expit(logit), special.log_expit(-logit)
        logs = first * log_p + second * log_q - special.betaln(1 + first, 1 + second)
        masses = weights * np.exp(logs)
        scores = first * np.exp(log_q) - second * np.exp(log_p)
        return masses @ (scores - masses @ scores / masses.sum()) ** 2

    edges = [-1e7, -1e5, -1e3, -30, 0, 30, 1e3, 1e5, 1e7]
    total = sum(integrate.quad(lost, *pair, limit=200)[0] for pair in itertools.pairwise(edges))
    own = 2 + n / 2 if events else 1
    prior = pp.PowerPrior("beta-binomial", historical={"events": events, "n": n})
    assert ess(prior).elir == pytest.approx(own - total, abs=1e-6)


def test_a_learned_normal_prior_against_its_closed_form():
    # With a uniform discount the density is proportional to P(3/2, z^2/2) / |z|^3.
    def information(z):
        density = stats.gamma.cdf(z * z / 2, 1.5) / z**3
        return (z * 3 * stats.gamma.cdf(z * z / 2, 2.5) / z**5) ** 2 / density

    expected = 2 * integrate.quad(information, 0, np.inf)[0]
    prior = pp.PowerPrior(pp.model("normal", sigma=10), historical={"estimate": 3, "se": 1})
    assert ess(prior).elir == pytest.approx(100 * expected, rel=1e-7)


def test_discounts_that_round_to_zero_still_count():
    # Every component has both shapes above 1, so the ELIR tends to 2, not to Beta(1, 1)'s 0.
    discount = pp.Learned(1e-3, 1)
    prior = pp.PowerPrior("beta-binomial", historical={"events": 8, "n": 20}, discount=discount)
    assert ess(prior).elir == pytest.approx(2, abs=0.01)


def test_elir_is_predictively_consistent():
    history, rule = {"events": 30, "n": 100}, pp.Robust(0.7)
    model = pp.model("beta-binomial", baseline={"alpha": 2, "beta": 2})
    prior = pp.PowerPrior(model, historical=history, discount=rule)
    after = 0
    for events in range(6):
        updated = pp.model(model, baseline={"alpha": 2 + events, "beta": 7 - events})
        weight = prior.update({"events": events, "n": 5}).discounts[0].mean()
        posterior = pp.PowerPrior(updated, historical=history, discount=pp.Robust(weight))
        after += prior.predictive(n=5).pmf(events) * ess(posterior).elir
    assert after == pytest.approx(ess(prior).elir + 5, rel=1e-8)


def test_a_fit_adds_the_variance_ratio():
    fit = pp.fit(
        "beta-binomial",
        historical={"events": 8, "n": 20},
        current={"events": 4, "n": 10},
        discount=0.5,
    )
    size = pickle.loads(pickle.dumps(ess(fit)))
    assert size.borrowed == 10
    assert size.by_variance_ratio == pytest.approx(
        10 * (stats.beta.var(5, 7) / stats.beta.var(9, 13) - 1)
    )
    assert json.loads(json.dumps(size.to_dict()))["elir"] == pytest.approx(12)
    with pytest.raises(UndefinedError, match="current data"):
        _ = ess(fit.prior).borrowed


def test_what_is_missing_is_named():
    studies = {"historical": {"estimate": 1, "se": 1}, "current": {"estimate": 1, "se": 1}}
    assert "sigma" in str(ess(pp.fit("normal", **studies, discount=0.5)))
    assert "no prior" in str(ess(pp.fit("normal", **studies, discount=pp.EmpiricalBayes())))
    with pytest.raises(InputError, match="float"):
        ess(0.5)
