"""Seeded random regressions: does the stated error hold against a much finer run?

    python tests/random_regressions.py FIRST LAST

The data have rare events, separation, conflict, weights and covariates on odd scales.
"""

import sys
import time
import warnings

import attrs
import numpy as np

import powerprior as pp
from powerprior.discounts.problem import Settings
from powerprior.errors import InputError
from powerprior.fitting.summary import CrossCheck

MODELS = (
    *("logistic", "logistic", "poisson-regression", "negative-binomial-regression"),
    *("piecewise-exponential", "weibull"),
)
FINER = 4e-4


def patients(rng, name, size, slopes, level, treated):
    columns = {"treated": (rng.random(size) < treated) * 1.0}
    for place in range(1, len(slopes)):
        columns[f"x{place}"] = rng.normal(size=size) if place % 2 else rng.random(size) < 0.3
    eta = level + np.column_stack(list(columns.values())) @ slopes
    if name == "logistic":
        return columns | {"y": rng.random(size) < 1 / (1 + np.exp(-eta))}
    if name.endswith("regression"):
        years = rng.uniform(0.3, 2, size)
        frailty = rng.gamma(2, 0.5, size) if name.startswith("negative") else 1
        return columns | {"y": rng.poisson(years * np.exp(eta) * frailty), "years": years}
    times, ends = (rng.exponential(size=size) / np.exp(eta)) ** 0.8, rng.uniform(0.5, 3, size)
    return columns | {"time": np.minimum(times, ends), "event": times < ends}


def regression(seed):
    """The model, the arguments of its fit, and words for what makes it hard."""
    rng = np.random.default_rng([14, seed])
    name, kind = rng.choice(MODELS), rng.choice(["plain", "rare", "separated", "conflict"])
    slopes = rng.normal(0, 0.4, rng.choice([1, 2, 3, 4, 6]))
    slopes[0] = -8 if kind == "separated" else slopes[0]
    level, count = (
        rng.normal(-3.2 if kind == "rare" else -0.4, 0.4),
        rng.choice([1] * 8 + [2, 2, 3]),
    )
    treated = rng.choice([0, 0.5])
    drifts = (
        rng.normal(0, 0.15, count)
        + (kind == "conflict") * rng.choice([-1.5, 1.5]) * np.eye(count)[0]
    )
    history = [
        patients(rng, name, rng.integers(30, 300), slopes, level + d, treated) for d in drifts
    ]
    current = patients(rng, name, rng.integers(30, 200), slopes, level, 0.5)
    if rng.random() < 0.2:
        history[0]["patient_weight"] = rng.uniform(0.1, 2, len(history[0]["treated"]))
    terms = " + ".join(["treated", *(f"x{place}" for place in range(1, len(slopes)))])
    constants = {"formula": f"{'y' if 'y' in current else 'Surv(time, event)'} ~ {terms}"}
    constants |= {"exposure": "years"} if "years" in current else {}
    constants |= {"separate": ["intercept"]} if count < 3 and rng.random() < 0.15 else {}
    if rng.random() < 0.3:
        constants["baseline"] = {"mean": 0, "sd": rng.choice([2, 5, 10])}
    elif len(slopes) > 1:
        unit, origin = rng.choice([1, 1e-3, 365]), rng.choice([0, 2020])
        for study in (*history, current):
            study["x1"] = (study["x1"] + origin) * unit
    rules = [pp.Learned()] * 6 + [pp.Learned(0.5, 0.5), pp.Learned(3, 1.5, upper=0.8), pp.Shared()]
    rules += [
        0.5,
        0.05,
        1.0,
        pp.Robust(0.5),
        pp.Robust(0.8),
        pp.EmpiricalBayes(),
        pp.Unnormalized(),
    ]
    rules += [pp.Ordered(list(range(count)))] * int(count == 2)
    rule = rules[rng.integers(len(rules))]
    words = f"{name}, {kind}, {len(slopes)} terms, {count} studies, {rule}, {[*constants][1:]}"
    return (
        pp.model(name, **constants),
        {"historical": history, "current": current, "discount": rule},
        words,
    )


def checked(seed):
    """The stated error, the finer run's, their difference and the first fit's seconds."""
    model, arguments, _ = regression(seed)
    start = time.perf_counter()
    fit = pp.fit(model, **arguments)
    str(fit.summary())
    seconds = time.perf_counter() - start
    problem = attrs.evolve(fit.problem, settings=Settings(FINER, None, seed + 1, strict=False))
    finer = pp.Fit(fit.prior, problem, fit.prior.discount.apply(problem))
    return (
        fit.numerical_error,
        finer.numerical_error,
        CrossCheck.between(fit, finer).difference,
        seconds,
    )


def main(first, last):
    warnings.simplefilter("error", RuntimeWarning)
    misses = 0
    for seed in range(first, last):
        try:
            error, finer, difference, seconds = checked(seed)
            verdict = (
                "MISS" if difference > np.hypot(error, finer) else "rough" if error > 3e-3 else "ok"
            )
            found = f"stated {error:.1e} finer {finer:.1e} off {difference:.1e} in {seconds:.1f} s"
        except InputError as error:  # as when a small study happens to have one arm
            verdict, found = "invalid", str(error)
        except Exception as error:
            verdict, found = "FAILED", repr(error)
        misses += verdict.isupper()
        print(seed, verdict, found, "|", regression(seed)[2], flush=True)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
