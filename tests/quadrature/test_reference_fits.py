"""Fits against values from a separate program."""

import numpy as np
import pytest

from support.references import cases, prior_of

LEVELS = [0.025, 0.5, 0.975]
READ = {
    "log_evidence": lambda fit: fit.log_evidence,
    "discount_means": lambda fit: [a.mean() for a in fit.discounts[:3]],
    "discount_sd": lambda fit: fit.discounts[0].std(),
    "discount_quantiles": lambda fit: fit.discounts[0].ppf(LEVELS),
    "theta_mean": lambda fit: fit.theta.mean(),
    "theta_sd": lambda fit: fit.theta.std(),
    "theta_quantiles": lambda fit: fit.theta.ppf(LEVELS),
}


def largest_miss(fit, case):
    misses = []
    for key, expected in case["expect"].items():
        scale = case["expect"]["theta_sd"] if key.startswith("theta") else 1
        gap = np.abs(np.subtract(READ[key](fit), expected)) - 16 * np.spacing(np.abs(expected))
        misses.append(np.max(gap) / scale)
    return max(misses)


@pytest.mark.parametrize(
    "case", cases("one-study") + cases("many-studies") + cases("hard-histories")
)
def test_default_rule_meets_the_tolerance_and_its_own_claim(case):
    fit = prior_of(case).update(case["current"])
    assert fit.numerical_error <= case["tolerance"]
    # The reference values are themselves good to about a tenth of the tolerance.
    assert largest_miss(fit, case) <= fit.numerical_error + case["tolerance"] / 10
    for key in case["expect"].keys() & {"discount_means", "discount_quantiles"}:
        np.testing.assert_allclose(READ[key](fit), case["expect"][key], rtol=1e-4)


@pytest.mark.parametrize("case", cases("one-study"))
def test_grid_is_an_honest_second_opinion(case):
    check = prior_of(case).update(case["current"]).cross_check()
    assert check.other.weighted.quadrature == "grid"
    assert check.agrees
    assert largest_miss(check.other, case) <= check.other.numerical_error + case["tolerance"] / 10
    assert check.other.numerical_error < 1e-5


@pytest.mark.parametrize("case", cases("many-studies")[:-1])
@pytest.mark.slow
def test_quasi_monte_carlo_is_within_its_stated_error(case):
    fit = prior_of(case, quadrature="quasi-monte-carlo", tolerance=4e-3).update(case["current"])
    assert 1e-7 < largest_miss(fit, case) <= fit.numerical_error <= 4e-3


@pytest.mark.parametrize("case", cases("many-studies")[:3])
def test_table_reaches_eight_digits_on_request(case):
    fit = prior_of(case, quadrature="table", tolerance=1e-8).update(case["current"])
    assert largest_miss(fit, case) <= 1e-8
