"""The stent design, against BayesPPD's simulation and RBesT's enumeration."""

import resource
import sys

import numpy as np
from harness import peer_seconds, seconds, show

import powerprior as pp

HISTORY = [{"events": 44, "n": 535}, {"events": 33, "n": 304}]
TIMED_TRIALS, DEFAULT_TRIALS = 200, 10_000
BAYESPPD = f"""power.two.grp.random.a0(
    data.type = "Bernoulli", n.t = 750, n.c = 250, historical = cbind(c(44, 33), c(535, 304)),
    samp.prior.mu.t = 0.092, samp.prior.mu.c = 0.092, delta = 0.041, gamma = 0.95,
    prior.mu.t.shape1 = 1e-4, prior.mu.t.shape2 = 1e-4,
    prior.mu.c.shape1 = 1e-4, prior.mu.c.shape2 = 1e-4, N = {TIMED_TRIALS}
)"""
RBEST = """oc2S(
    mixbeta(c(1, 1, 1)), mixbeta(c(1, 1 + 0.3 * 77, 1 + 0.3 * 762)), 750, 250,
    decision2S(0.95, 0.041), eps = 1e-6
)(c(0.092, 0.133), c(0.092, 0.092))"""


def stents(discount=None, shape=1e-4, n_control=250, n_treatment=750):
    model = pp.model("beta-binomial", baseline={"alpha": shape, "beta": shape})
    return pp.Design(
        control=pp.PowerPrior(model, historical=HISTORY, discount=discount),
        treatment=pp.PowerPrior(model),
        n_control=n_control,
        n_treatment=n_treatment,
        success=pp.Success(below=0.041, probability=0.95, scale="difference"),
    )


def main():
    truths = {"control": 0.092, "treatment": [0.092, 0.133]}
    trials = peer_seconds("BayesPPD", BAYESPPD, repeats=3)
    scenario = trials and trials * DEFAULT_TRIALS / TIMED_TRIALS
    learned = seconds(lambda: stents().power(**truths))
    show("design: build and power, learned discounts", learned, "BayesPPD", scenario, 2000)
    fixed = seconds(lambda: stents(0.3, 1).power(**truths))
    show(
        "design: build and power, fixed discount", fixed, "RBesT", peer_seconds("RBesT", RBEST), 10
    )
    search = seconds(lambda: stents().sample_size(power=0.8, control=0.092, treatment=0.092), 3)
    show("design: sample size, against 200 simulated trials", search, "BayesPPD", trials, 1)

    drift = np.linspace(0.05, 0.15, 11)
    calibrated = seconds(lambda: stents().calibrate(type_one_error=0.05, control=drift), 3)
    show("design: threshold over a range of drift", calibrated)
    table = seconds(lambda: stents().characteristics(control=drift, treatment=drift), 1)
    show("design: all characteristics, 11 scenarios, 3 priors", table)
    large = seconds(lambda: stents(None, 1e-4, 10**5, 10**5).type_one_error(control=drift), 1)
    show("design: 100,000 an arm, 11 scenarios", large)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"design: peak memory {peak / (2**20 if sys.platform == 'darwin' else 2**10):.0f} MB")


if __name__ == "__main__":
    main()
