"""Estimation, borrowing, assurance, interim prediction and simulation."""

import numpy as np
import pytest
from scipy import integrate, stats

import powerprior as pp
from support.designs import brute_force, design_of, difference, every_fit, stents

Z = stats.norm.ppf(0.975)
HISTORY = {"events": 30, "n": 100}


def linked_mean(fit, link):
    return integrate.quad(lambda p: link(p) * fit.theta.pdf(p), 0, 1, epsabs=1e-10)[0]


@pytest.mark.parametrize(
    ("scale", "link", "discount"),
    [("difference", np.positive, pp.Learned()), ("ratio", np.log, pp.EmpiricalBayes())],
)
@pytest.mark.slow
def test_every_column_by_brute_force(scale, link, discount):
    prior = pp.PowerPrior("beta-binomial", historical=HISTORY, discount=discount)
    rule = pp.Success(above=float(scale == "ratio"), probability=0.8, scale=scale)
    design = design_of(prior, 6, 7, rule)
    (row,) = design.characteristics(control=0.4, treatment=0.6, compare=False)

    controls, treatments = every_fit(prior, 6), every_fit(design.treatment, 7)
    weights = stats.binom.pmf(np.arange(7), 6, 0.4)
    pairs = np.outer(weights, stats.binom.pmf(np.arange(8), 7, 0.6))
    null = np.outer(weights, stats.binom.pmf(np.arange(8), 7, 0.4))
    truth = link(0.6) - link(0.4)
    means = [np.array([linked_mean(fit, link) for fit in arm]) for arm in (controls, treatments)]
    errors = means[1] - means[0][:, None] - truth
    effects = [
        [pp.contrast(treatment=t, control=c, scale=scale) for t in treatments] for c in controls
    ]
    low, high = np.moveaxis(link([[each.interval() for each in line] for line in effects]), -1, 0)
    alone = np.array([fit.theta.var() for fit in every_fit(design.treatment, 6)])
    means, variances = np.transpose([(fit.theta.mean(), fit.theta.var()) for fit in controls])
    borrowed = means * (1 - means) / variances - 1 - (6 + 2)
    verdicts = brute_force(design)
    expected = {
        "power": (pairs * verdicts).sum(),
        "type_one_error": (null * verdicts).sum(),
        "bias": (pairs * errors).sum(),
        "mse": (pairs * errors**2).sum(),
        "coverage": (pairs * ((low <= truth) & (truth <= high))).sum(),
        "width": (pairs * (high - low)).sum(),
        "discount": weights @ [fit.discounts[0].mean() for fit in controls],
        "ess_mean": weights @ borrowed,
        "ess_max": borrowed.max(),
        "ess_mean_by_variance_ratio": weights @ (6 * (alone / variances - 1)),
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_normal_columns_have_closed_forms_beside_no_and_full_borrowing():
    model = pp.model("normal", sigma=1)
    prior = pp.PowerPrior(model, historical={"estimate": 0, "se": 0.1}, discount=0.3)
    table = design_of(prior, 20, 50, difference(above=0)).characteristics(control=0.2, treatment=1)
    assert table["borrowing"] == ("planned", "none", "full")
    for row, discount in zip(table, (0.3, 0, 1), strict=True):
        precision = 20 + 100 * discount
        bias, spread = 0.2 * (1 - 20 / precision), np.sqrt(20 / precision**2 + 1 / 50)
        half = Z * np.sqrt(1 / precision + 1 / 50)
        expected = {
            "bias": bias,
            "mse": bias**2 + spread**2,
            "coverage": np.diff(stats.norm.cdf([-half, half], bias, spread))[0],
            "width": 2 * half,
            "discount": discount,
            "ess_mean": 100 * discount,
            "ess_max": 100 * discount,
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_averages_cross_the_kinks_of_empirical_bayes():
    model = pp.model("normal", sigma=1)
    history = {"estimate": 0, "se": 0.1}
    prior = pp.PowerPrior(model, historical=history, discount=pp.EmpiricalBayes())
    design = pp.Design(control=prior, n_control=25, success=pp.Success(above=0, probability=0.9))
    (row,) = design.characteristics(control=0.15, compare=False)

    def mean(function):
        def term(estimate):
            discount = 0.01 / max(estimate**2 - 0.04, 0.01)
            return function(estimate, discount) * stats.norm.pdf(estimate, 0.15, 0.2)

        return integrate.quad(term, -1.5, 1.8, points=[-(0.05**0.5), 0.05**0.5])[0]

    assert row["discount"] == pytest.approx(mean(lambda _, a: a), abs=1e-5)
    assert row["bias"] == pytest.approx(mean(lambda x, a: x / (1 + 4 * a)) - 0.15, abs=1e-5)
    assert row["width"] == pytest.approx(mean(lambda _, a: 2 * Z / (25 + 100 * a) ** 0.5), abs=1e-5)
    assert row["ess_max"] == pytest.approx(100)


def test_a_large_arm_by_brute_force():
    history = {"events": 3000, "n": 10_000}
    prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
    rule = pp.Success(above=0.3, probability=0.9)
    (row,) = pp.Design(control=prior, n_control=20_000, success=rule).characteristics(
        control=0.31, compare=False
    )
    events = np.arange(5600, 6800)
    weights = stats.binom.pmf(events, 20_000, 0.31)
    posteriors = stats.beta(1501 + events, 3501 + 20_000 - events)
    low, high = posteriors.interval(0.95)
    ratios = stats.beta(1 + events, 20_001 - events).var() / posteriors.var()
    assert row["width"] == pytest.approx(weights @ (high - low), rel=1e-6)
    assert row["coverage"] == pytest.approx(weights @ ((low < 0.31) & (high > 0.31)), abs=1e-7)
    assert row["ess_mean"] == pytest.approx(5000)
    assert row["ess_mean_by_variance_ratio"] == pytest.approx(
        20_000 * (weights @ ratios - 1), rel=1e-6
    )


def test_both_arms_may_borrow():
    prior = pp.PowerPrior("beta-binomial", historical=HISTORY)
    design = design_of(prior, 5, 5, difference(above=0)).replace(treatment=prior.given(0.25))
    row = design.characteristics(control=0.3, compare=False)[0]
    assert (row["treatment"], row["treatment_discount"]) == pytest.approx((0.3, 0.25))
    assert 0.5 < row["control_discount"] < 0.6


def test_what_is_undefined_is_left_empty():
    # With no events the log of the rate lies beyond the floats.
    design = stents(0, 20).replace(success=pp.Success(below=1, probability=0.9, scale="ratio"))
    row = design.characteristics(control=0.1, treatment=0.1, compare=False)[0]
    assert (row["bias"], row["mse"], row["width"]) == (None, None, None)
    assert 0 < row["coverage"] < 1
    row = stents(0.3, 20).characteristics(control=0.99, treatment=0.9, compare=False)[0]
    assert row["type_one_error"] is None


def test_an_improper_comparator_is_left_out_with_its_reason():
    table = stents(0.3, 10, shape=0).replace(treatment=pp.PowerPrior("beta-binomial"))
    table = table.characteristics(control=0.1)
    assert table["borrowing"] == ("planned", "full")
    assert "no fit for events=0, n=10" in " ".join(table.notes)


def test_assurance_is_the_predictive_sum():
    prior = pp.PowerPrior("beta-binomial", historical=HISTORY, discount=0.5)
    design = design_of(prior, 6, 7, difference(0.8, above=0))
    verdicts, treated = brute_force(design), stats.betabinom.pmf(np.arange(8), 7, 6, 4)
    expected = stats.betabinom.pmf(np.arange(7), 6, 16, 36) @ verdicts @ treated
    for control in prior, stats.beta(16, 36):
        assurance = design.assurance(control=control, treatment=stats.beta(6, 4))
        assert (float(assurance), assurance.method) == (pytest.approx(expected), "enumeration")
    known = design.assurance(control=0.3, treatment=stats.beta(6, 4)).value
    assert known == pytest.approx(stats.binom.pmf(np.arange(7), 6, 0.3) @ verdicts @ treated)
    draws = {"control": [0.2, 0.4], "treatment": [0.5, 0.7]}
    assert design.assurance(**draws).value == pytest.approx(design.power(**draws).mean())


def test_normal_assurance_and_interim_prediction():
    design = design_of(pp.PowerPrior(pp.model("normal", sigma=2)), 40, 40, difference(above=0))
    needed = stats.norm.ppf(0.95) * 0.2**0.5
    assurance = design.assurance(control=stats.norm(0, 0.3), treatment=stats.norm(1, 0.4))
    assert assurance.value == pytest.approx(stats.norm.sf(needed, 1, 0.45**0.5), abs=1e-7)

    seen = {"control": {"estimate": 0, "se": 2 / 10**0.5}}
    seen["treatment"] = {"estimate": 0.9, "se": 2 / 40**0.5}
    expected = stats.norm.sf(needed, 0.9, 0.75 * np.sqrt(4 / 10 + 4 / 30))
    assert design.predictive_success(**seen).value == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("discount", [pp.Learned(), pp.EmpiricalBayes()], ids=str)
def test_interim_prediction_by_brute_force(discount):
    prior = pp.PowerPrior("beta-binomial", historical=HISTORY, discount=discount)
    design = design_of(prior, 8, 8, difference(0.8, above=0))
    control, treatment = {"events": 1, "n": 4}, {"events": 2, "n": 3}
    more = prior.update(control).predictive(n=4).pmf(np.arange(5))
    expected = more @ brute_force(design)[1:6, 2:8] @ stats.betabinom.pmf(np.arange(6), 5, 3, 2)
    predicted = design.predictive_success(control=control, treatment=treatment)
    assert predicted.value == pytest.approx(expected, abs=1e-8)
    finished = {"control": {"events": 1, "n": 8}, "treatment": {"events": 7, "n": 8}}
    assert design.predictive_success(**finished).value == 1


def test_a_design_prior_with_heavy_tails_is_simulated():
    rule = pp.Success(above=0, probability=0.5)
    prior = pp.PowerPrior(pp.model("normal", sigma=1))
    design = pp.Design(control=prior, n_control=10_000, success=rule, simulations=1000)
    assurance = design.assurance(control=stats.cauchy(1))
    assert assurance.method == "simulation"
    assert assurance.value == pytest.approx(0.75, abs=3.5 * assurance.error)


def test_simulation_agrees_with_the_exact_method():
    prior = pp.PowerPrior("beta-binomial", historical=HISTORY, discount=0.5)
    design = design_of(prior, 20, 20, pp.Success(above=1, probability=0.9, scale="ratio"))
    truths = {"control": 0.25, "treatment": 0.5, "compare": False}
    (exact,) = design.characteristics(**truths)
    (row,) = design.replace(method="simulation", simulations=300).characteristics(**truths)
    assert (exact["method"], row["method"]) == ("enumeration", "simulation")
    for name in "power", "bias", "mse", "coverage", "width":
        assert row[name] == pytest.approx(exact[name], abs=3.5 * row[f"{name}_se"])
    assert row["ess_mean"] == pytest.approx(exact["ess_mean"], rel=0.1)


@pytest.mark.slow
def test_a_model_with_two_outcomes_is_simulated_and_gives_the_t_test():
    # This baseline is the reference prior, under which the rule is the one-sided t test.
    model = pp.model("normal-unknown-variance", baseline={"shape": -0.5})
    rule = pp.Success(above=0, probability=0.95)
    design = pp.Design(
        treatment=pp.PowerPrior(model), n_treatment=6, success=rule, simulations=6000
    )
    assert design.method == "simulation"
    power = design.power(treatment={"mean": [0, 1.5], "sd": 2})
    expected = stats.nct.sf(stats.t.ppf(0.95, 5), 5, np.array([0, 0.75]) * 6**0.5)
    assert (np.abs(power - expected) < 3.5 * np.sqrt(expected * (1 - expected) / 6000)).all()
    assert design.type_one_error(treatment={"sd": 2}) == power[0]
    assert design.replace(seed=1).type_one_error(treatment={"sd": 2}) != power[0]


def test_shares_make_room_for_the_margin_in_a_simulated_type_one_error():
    design = pp.Design(
        control=pp.PowerPrior("multinomial", historical={"counts": [10, 20, 30]}, discount=0.5),
        treatment=pp.PowerPrior("multinomial"),
        n_control=30,
        n_treatment=30,
        success=difference(0.6, above=0.25),
        simulations=50,
    )
    control, null = {"p1": 0.25, "p2": 0.25, "p3": 0.5}, {"p1": 0.5, "p2": 1 / 6, "p3": 1 / 3}
    row = design.characteristics(control=control, treatment=control, compare=False)[0]
    assert row["type_one_error"] == design.power(control=control, treatment=null) > row["power"]
    assert 0.05 < row["type_one_error_se"] < 0.08


def test_a_design_prior_with_heavy_tails_is_still_integrated():
    prior = pp.PowerPrior(pp.model("normal", sigma=1))
    design = pp.Design(
        treatment=prior, n_treatment=25, success=pp.Success(above=0, probability=0.9)
    )
    truth, scores = stats.t(2, 0.1, 0.2), np.linspace(-8, 8, 161)
    expected = truth.sf((stats.norm.ppf(0.9) - scores) / 5) @ stats.norm.pdf(scores) / 10
    found = design.assurance(treatment=truth)
    assert found.method == "integration"
    assert abs(found.value - expected) <= found.error < 3e-4


@pytest.mark.parametrize("events", [1, 2, 8])
def test_a_moment_that_diverges_over_the_outcomes_is_not_shown(events):
    model = pp.model("exponential", baseline={"shape": 1, "rate": 0}, event_driven=True)
    rule = pp.Success(below=2, probability=0.8)
    design = pp.Design(treatment=pp.PowerPrior(model), n_treatment=events, success=rule)
    row, estimate = design.characteristics(treatment=1)[0], stats.invgamma(events, scale=events + 1)
    bias = estimate.mean() - 1
    for name, value in {"bias": bias, "mse": estimate.var() + bias**2}.items():
        assert row[name] == (pytest.approx(value, rel=1e-4) if np.isfinite(value) else None)
