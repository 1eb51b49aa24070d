"""Simulated designs of regressions, against large-sample formulas and against whole fits."""

import concurrent.futures

import numpy as np
import pytest
from scipy import stats

import powerprior as pp
from powerprior.design.mixed_prior import PILOTS, MixedPrior
from powerprior.design.quick_trials import QuickFits
from powerprior.errors import InputError
from support.trials import FORMULAS, patients

HISTORY = patients(0, 150)


def design(name="logistic", n=200, discount=0, history=HISTORY, formula=None, **options):
    model = pp.model(name, formula=formula or FORMULAS[name])
    claim = {"scale": model.ratio.replace(" ", "-"), "parameter": options.pop("parameter", None)}
    return pp.Design(
        prior=pp.PowerPrior(model, historical=history, discount=discount),
        n=n,
        success=pp.Success(below=1, probability=0.975, **claim),
        **{"simulations": 600} | options,
    )


def assert_near(power, z, simulations=600):
    expected = stats.norm.cdf(z - 1.96)
    noise = np.sqrt(expected * (1 - expected) / simulations)
    assert float(power) == pytest.approx(expected, abs=3.5 * noise + 0.01)


@pytest.mark.parametrize("ratio", [1, 0.55])
@pytest.mark.slow
def test_logistic_power_is_about_that_of_woolfs_variance(ratio):
    truth, risk = {"odds_ratio": ratio, "age": 0, "intercept": 0}, ratio / (1 + ratio)
    se = np.sqrt((4 + 1 / risk / (1 - risk)) / 150)
    assert_near(design(n=300).power(treatment=truth), -np.log(ratio) / se)


@pytest.mark.parametrize("name", ["piecewise-exponential", "weibull"])
@pytest.mark.slow
def test_survival_power_is_about_schoenfelds(name):
    planned = design(name, {"n": 240, "accrual": 1, "dropout": 0.05, "events": 150})
    assert_near(planned.power(treatment={"hazard_ratio": 0.7}), -np.log(0.7) * np.sqrt(150 / 4))


def test_a_survival_trial_stops_at_its_events():
    model = pp.PowerPrior(
        pp.model("weibull", formula=FORMULAS["weibull"]), historical=HISTORY
    ).model
    planned = model.planned(n=100, accrual=2, dropout=0.1, events=40, allocation=0.7)
    truth = {"treated": -0.3, "age": 0.2, "intercept": 0, "shape": 1.2}
    trial = model.simulate(truth, planned, np.random.default_rng(0))
    assert (trial.response[1].sum(), trial.by_column["treated"].sum()) == (40, 70)


@pytest.mark.slow
def test_quick_verdicts_are_those_of_whole_fits():
    planned, rng = design(n=100, discount=pp.Learned()), np.random.default_rng(1)
    (arm,), truth = planned.arms, {"treated": -0.7, "age": 0.3, "intercept": 0.3}
    trials = [arm.model.simulate(truth, arm.planned, rng) for _ in range(8)]
    quick = QuickFits.of(MixedPrior.of(arm, trials[:PILOTS]), trials[:PILOTS])
    for sketched in quick.trials(trials, 0):
        exact = arm.prior.update(sketched.study).theta
        rules = (pp.Success(below=exact.ppf(p), probability=0.975) for p in (0.97, 0.98))
        assert [quick.verdicts(rule, [sketched])[0] for rule in rules] == [False, True]


@pytest.mark.slow
def test_an_executor_gives_the_same_power():
    planned, truth = design(discount=0.5, simulations=150), {"odds_ratio": [0.6, 1]}
    with concurrent.futures.ThreadPoolExecutor(2) as executor:
        shared = planned.power(treatment=truth, executor=executor)
    assert np.array_equal(shared, planned.power(treatment=truth))


def test_a_true_value_must_say_what_it_is_of():
    with pytest.raises(InputError, match=r"say what the true value is of.*odds_ratio\(treated\)"):
        design().power(treatment=0.5)
    second = design(formula="cured ~ age + treated", parameter="treated")
    with pytest.raises(InputError, match="say what the true value is of"):
        second.power(treatment={"odds_ratio": 1})


def test_an_arm_that_nobody_would_be_put_in_is_refused():
    controls = HISTORY[HISTORY.treated == 0]
    with pytest.raises(InputError, match="every planned patient would have the same treated"):
        design(history=controls, formula="cured ~ age + treated", parameter="treated").power(
            treatment={"treated": -1}
        )


@pytest.mark.slow
def test_a_report_and_a_table_show_the_true_ratio_of_a_labelled_arm():
    history = HISTORY.assign(rx=np.where(HISTORY.treated, "drug", "placebo"))
    planned = design(n=60, discount=0.5, history=history, formula="cured ~ rx", simulations=8)
    truth = {"odds_ratio": [1, 0.625]}
    assert "0.625" in str(planned.characteristics(treatment=truth))
    assert "Type I error" in pp.report(planned, treatment=truth).html
