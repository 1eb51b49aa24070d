"""Sample size and calibration, against scans of every candidate."""

import numpy as np
import pytest
from scipy import stats

import powerprior as pp
from powerprior.errors import UndefinedError
from support.designs import design_of, difference, stents


def one_arm(history=None, discount=0.5):
    prior = pp.PowerPrior("beta-binomial", historical=history, discount=discount)
    rule = pp.Success(above=0.2, probability=0.95)
    return pp.Design(treatment=prior, n_treatment=30, success=rule)


def one_arm_power(n, truth, alpha=1, beta=1):
    events = np.arange(n + 1)
    met = stats.beta.sf(0.2, alpha + events, beta + n - events) > 0.95
    return stats.binom.pmf(events, n, truth) @ met


def test_the_published_stent_size():
    found = stents(0.3).sample_size(power=0.8, control=0.092, treatment=0.092)
    assert found.smallest.sizes == {"n_control": 216, "n_treatment": 648}
    assert found.power.value == pytest.approx(0.80051, abs=5e-6)
    assert "first reaches 0.8 at n_control=216, n_treatment=648" in str(found)


@pytest.mark.parametrize(
    ("events", "n", "truth", "target"),
    [(0, 0, 0.35, 0.8), (0, 0, 0.26, 0.9), (12, 40, 0.3, 0.7), (20, 50, 0.25, 0.8)],
)
@pytest.mark.slow
def test_sizes_match_a_scan_of_all(events, n, truth, target):
    sizes = np.arange(1, 701)
    power = np.array([one_arm_power(k, truth, 1 + events / 2, 1 + (n - events) / 2) for k in sizes])
    design = one_arm({"events": events, "n": n})
    found = design.sample_size(power=target, treatment=truth, largest=700)
    assert found.smallest.n_treatment == sizes[power >= target].min()
    assert found.stable.n_treatment == sizes[power < target].max() + 1 > found.smallest.n_treatment


def test_two_arms_keep_their_ratio_and_match_a_scan():
    prior = pp.PowerPrior("beta-binomial", historical={"events": 30, "n": 100}, discount=0.4)
    design, truths = (
        design_of(prior, 20, 30, difference(above=0)),
        {"control": 0.3, "treatment": 0.6},
    )
    sizes = np.arange(1, 41)
    scan = [design.replace(n_control=k, n_treatment=np.ceil(1.5 * k)) for k in sizes]
    reached = np.array([each.power(**truths) >= 0.8 for each in scan])
    found = design.sample_size(power=0.8, **truths)
    assert found.smallest.sizes == scan[reached.argmax()].sizes
    assert found.stable.n_control == sizes[~reached].max() + 1


def test_a_normal_size_is_the_textbook_one():
    design = design_of(
        pp.PowerPrior(pp.model("normal", sigma=1)), 10, 10, difference(0.975, above=0)
    )
    found = design.sample_size(power=0.9, control=0, treatment=0.4)
    textbook = np.ceil(2 * (stats.norm.ppf([0.975, 0.9]).sum() / 0.4) ** 2)
    assert found.smallest.n_control == found.stable.n_control == textbook
    assert (
        design.sample_size(power=0.9, control=0, treatment=0.4, step=25).smallest.n_control == 150
    )


def test_power_that_only_the_history_gives_does_not_last():
    found = one_arm({"events": 40, "n": 100}).sample_size(power=0.8, treatment=0.15, largest=300)
    assert (found.smallest.n_treatment, found.stable) == (1, None)
    assert found.to_dict()["stable"] is None
    assert "below that again" in str(found)


def test_a_target_out_of_reach():
    with pytest.raises(UndefinedError, match="no size up to n_treatment=100000 reaches"):
        one_arm().sample_size(power=0.8, treatment=0.2001)
    with pytest.raises(UndefinedError, match="no size up to n_treatment=1000 reaches"):
        one_arm({"events": 10, "n": 100}).sample_size(power=0.8, treatment=0.1)


def misled(effect):
    """A design whose history flatters the treatment, and its power at each size from 1."""
    model, n = pp.model("normal", sigma=1), np.arange(1, 20_001)
    prior = pp.PowerPrior(model, historical={"estimate": -0.4, "se": 0.05}, discount=1)
    weight = 400 / (400 + n)
    needed = stats.norm.ppf(0.975) * np.sqrt(1 / n + 1 / (n + 400))
    power = stats.norm.sf(needed, effect + 0.4 * weight, np.sqrt((1 + (1 - weight) ** 2) / n))
    return design_of(prior, 10, 10, difference(0.975, above=0)), power


def test_a_narrow_hump_in_power_is_found():
    design, power = misled(-0.05)
    target = power.max() - 1e-4
    found = design.sample_size(power=target, control=0, treatment=-0.05)
    assert np.ptp(np.log1p(np.flatnonzero(power >= target))) < 0.1
    assert (found.smallest.n_control, found.stable) == ((power >= target).argmax() + 1, None)


def test_power_is_stable_only_after_a_distant_dip():
    design, power = misled(0.03)
    found = design.sample_size(power=0.9, control=0, treatment=0.03)
    assert found.smallest.n_control == (power >= 0.9).argmax() + 1 < 100
    assert found.stable.n_control == np.flatnonzero(power < 0.9).max() + 2 > 5000


def test_a_large_exposure_grows_in_steps_of_three_digits():
    rule = pp.Success(above=5e-5, probability=0.95)
    design = pp.Design(treatment=pp.PowerPrior("poisson"), n_treatment=1e5, success=rule)
    exposures, events = np.arange(1, 601) * 1000, np.arange(200)[:, None]
    met = stats.gamma.sf(5e-5 * exposures, events + 0.5) > 0.95
    reached = (stats.poisson.pmf(events, 1e-4 * exposures) * met).sum(axis=0) >= 0.8
    found = design.sample_size(power=0.8, treatment=1e-4)
    assert found.smallest.n_treatment == exposures[reached].min()
    assert found.stable.n_treatment == exposures[~reached].max() + 1000
    assert "steps of 1000" in str(found)


def test_the_threshold_is_the_lowest_that_holds_over_the_whole_range():
    prior = pp.PowerPrior("beta-binomial", historical={"events": 60, "n": 200})
    design = design_of(prior, 60, 60, difference(below=0))
    found = design.calibrate(type_one_error=0.05, control=(0.05, 0.35))
    drift = np.linspace(0.05, 0.35, 601)
    errors = found.design.type_one_error(control=drift)
    lower = design.replace(success=difference(found.value - 1e-5, below=0))
    assert errors.max() <= 0.05 < lower.type_one_error(control=drift).max()
    assert found.type_one_error.value == pytest.approx(errors.max(), abs=1e-6)
    assert 0.06 < found.worst["control"] < 0.3  # not at an end of the range


def test_a_normal_threshold_and_discount_have_closed_forms():
    model = pp.model("normal", sigma=1)
    prior = pp.PowerPrior(model, historical={"estimate": 0.2, "se": 0.1}, discount=0.25)
    design = pp.Design(control=prior, n_control=50, success=pp.Success(above=0, probability=0.975))
    threshold = stats.norm.cdf((stats.norm.ppf(0.95) * 50**0.5 + 5) / 75**0.5)
    assert 0 <= design.calibrate(type_one_error=0.05).value - threshold < 1e-5

    discounts = np.arange(1001) / 1000
    needed = stats.norm.ppf(0.975) * np.sqrt(50 + 100 * discounts) - 20 * discounts
    allowed = discounts[stats.norm.sf(needed / 50**0.5) <= 0.06]
    found = design.calibrate("discount", type_one_error=0.06)
    assert found.value == found.design.control.discounts[0].mean() == allowed.max()
    with pytest.raises(UndefinedError, match=r"no discount holds type I error to 0.01: at 0"):
        design.calibrate("discount", type_one_error=0.01)


def test_a_discount_can_hold_where_both_none_and_full_borrowing_fail():
    prior = pp.PowerPrior(pp.model("normal", sigma=1), historical={"estimate": 0.1, "se": 0.1})
    design = pp.Design(control=prior, n_control=50, success=pp.Success(above=0, probability=0.975))
    discounts = np.arange(1001) / 1000
    needed = stats.norm.ppf(0.975) * np.sqrt(50 + 100 * discounts) - 10 * discounts
    allowed = discounts[stats.norm.sf(needed / 50**0.5) <= 0.022]
    assert 0 < allowed.min() < allowed.max() < 1
    assert design.calibrate("discount", type_one_error=0.022).value == allowed.max()
