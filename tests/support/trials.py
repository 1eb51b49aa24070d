"""Patients for the regression models: made-up ones, and the reference data."""

import numpy as np
import pandas as pd

from support import ROOT

FORMULAS = {
    "logistic": "cured ~ treated + age",
    "poisson-regression": "flares ~ treated + age",
    "negative-binomial-regression": "flares ~ treated + age",
    "piecewise-exponential": "Surv(time, event) ~ treated + age",
    "weibull": "Surv(time, event) ~ treated + age",
}


def data(path):
    return pd.read_csv(ROOT / "tests" / "reference" / path)


def patients(seed, size=80):
    rng = np.random.default_rng(seed)
    treated, age = np.arange(size) % 2, rng.normal(size=size)
    eta = 0.3 * age - 0.6 * treated
    times, ends = rng.exponential(np.exp(-eta)), rng.uniform(1, 3, size)
    columns = {
        "treated": treated,
        "age": age,
        "sex": rng.choice(["F", "M"], size),
        "cured": rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "flares": rng.poisson(2 * np.exp(eta) * rng.gamma(2, 0.5, size)),
        "score": eta + rng.normal(size=size),
        "time": np.minimum(times, ends),
        "event": 1 * (times < ends),
    }
    return pd.DataFrame(columns)
