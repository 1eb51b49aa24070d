"""Designs from one table of the prior's density, against loops over real fits by another rule."""

import numpy as np
import pytest
from scipy import stats

import powerprior as pp

approx = pytest.approx
HISTORIES = {
    "registry": ({}, [(10_000, 50_000), (30, 120)]),
    "rare events": ({"alpha": 1e-3, "beta": 1e-3}, [(0, 40), (2, 90)]),
}
RULE = pp.Success(above=0, probability=0.9, scale="difference")


@pytest.mark.parametrize("kind", HISTORIES)
@pytest.mark.slow
def test_power_and_borrowing_are_those_of_a_loop_over_fits(kind):
    baseline, counts = HISTORIES[kind]
    model = pp.model("beta-binomial", baseline=baseline)
    prior = pp.PowerPrior(model, historical=[{"events": x, "n": n} for x, n in counts])
    design = pp.Design(
        control=prior, treatment=pp.PowerPrior(model), n_control=8, n_treatment=6, success=RULE
    )
    assert design.arms[0].table is not None
    row = design.characteristics(control=0.2, treatment=0.5, compare=False)[0]

    controls = [prior.update({"events": x, "n": 8}, quadrature="product") for x in range(9)]
    treated = [pp.fit(model, current={"events": x, "n": 6}) for x in range(7)]
    met = [[RULE.evaluate(treatment=t, control=c).met for t in treated] for c in controls]
    chances = stats.binom.pmf(range(9), 8, 0.2)
    assert row["power"] == approx(chances @ met @ stats.binom.pmf(range(7), 6, 0.5), abs=1e-8)
    assert row["ess_mean"] == approx(chances @ [c.borrowing.borrowed for c in controls], rel=1e-5)
    means = chances @ [[a.mean() for a in c.discounts] for c in controls]
    assert [row[name] for name in row if name.startswith("discount[")] == approx(means, abs=1e-6)


@pytest.mark.slow
def test_a_continuous_design_agrees_with_the_fits_of_another_rule():
    model = pp.model("normal", sigma=2)
    past = [{"estimate": 0.1, "se": 0.05}, {"estimate": -0.3, "se": 0.2}]
    powers = [
        pp.Design(
            control=pp.PowerPrior(model, historical=past, quadrature=rule),
            treatment=pp.PowerPrior(model),
            n_control=40,
            n_treatment=80,
            success=RULE,
        ).power(control=np.array([0.0, 1.5]), treatment=[0.5, 2.0])
        for rule in ("contour", "product")
    ]
    assert powers[0] == approx(powers[1], abs=1e-7)
