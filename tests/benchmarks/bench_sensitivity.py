"""A sensitivity table of 1,000 one-study, two-arm rows, against 200 fits by BayesPPD."""

import numpy as np
import pandas as pd
from harness import peer_seconds, seconds, show

import powerprior as pp

TRIAL = pd.DataFrame(
    {
        "source": ["historical", "current", "current"],
        "arm": ["control", "control", "treatment"],
        "events": [932, 426, 415],
        "n": [1236, 592, 558],
    }
)
PEER_FIT = """two.grp.random.a0(
    data.type = "Bernoulli", y.c = 426, n.c = 592, historical = matrix(c(932, 1236), 1),
    prior.a0.shape1 = 1, prior.a0.shape2 = 1
)"""


def fixed(count):
    return list(np.linspace(0, 1, count))


def learned(count):
    return [pp.Learned(a, b) for a in np.linspace(0.5, 5, count // 10) for b in range(1, 11)]


def main():
    trial = pp.Trial(TRIAL)
    rule = pp.Success(above=-0.03, probability=0.95, scale="difference")
    one = peer_seconds("BayesPPD", PEER_FIT, number=10)
    theirs = one and 200 * one
    three = ["beta-binomial", "poisson", "normal"]
    for label, models, discounts, target in [
        ("500 fixed, 500 learned", three[:1], lambda: fixed(500) + learned(500), 1),
        ("all fixed", three[:1], lambda: fixed(1000), None),
        ("all learned", three[:1], lambda: learned(1000), None),
        ("three models, half learned", three, lambda: fixed(164) + learned(170), None),
    ]:

        def table(models=models, discounts=discounts):
            rows = pp.sensitivity(trial, models=models, discounts=discounts(), success=rule)
            assert not any(rows["reason"])

        show(f"1,000 rows, {label}", seconds(table, repeats=3), "BayesPPD", theirs, target)


if __name__ == "__main__":
    main()
