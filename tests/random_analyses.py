"""Seeded random analyses over all models and rules: python tests/random_analyses.py FIRST STOP

Every fit must give finite, ordered figures with no warning, or a refusal that the input explains.
Every tenth is also compared with an independent route.
"""

import collections
import sys
import time
import warnings

import numpy as np

import powerprior as pp
from powerprior.errors import ImproperError
from support import oracle

RULES = ["learned", "shared", "fixed", "each", "ordered", "empirical", "robust", "unnormalized"]


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_data(rng, name, count, proper):
    """A baseline, `count` historical studies and a current one."""
    largest = rng.choice([1e2, 1e3, 1e3, 1e6, 1e9])
    sizes = [round(log_uniform(rng, 1, largest)) for _ in range(count + 1)]
    shifts = rng.choice([0, 0.03, 0.3, 3]) * rng.standard_normal(count + 1)
    unit, offset = log_uniform(rng, 1e-6, 1e6), rng.choice([0, 0, 1e3, 1e6, 1e9])
    strength = lambda: log_uniform(rng, 1e-4, 1e3)  # noqa: E731
    studies = []
    if name in ("beta-binomial", "multinomial"):
        centre = rng.normal(0, rng.choice([1, 8]), 2 if name == "beta-binomial" else 3)
        for n, shift in zip(sizes, shifts, strict=True):
            odds = np.exp(centre + shift * np.eye(len(centre))[0])
            counts = rng.multinomial(n, odds / odds.sum()).tolist()
            studies.append(
                {"events": counts[0], "n": n} if len(counts) == 2 else {"counts": counts}
            )
        baseline = {"alpha": strength()} | ({"beta": strength()} if len(centre) == 2 else {})
    elif name in ("poisson", "exponential"):
        rate = log_uniform(rng, 1e-4, 3)
        for n, shift in zip(sizes, shifts, strict=True):
            events = int(rng.poisson(n * rate * np.exp(shift)))
            studies.append({"events": events, "exposure": n * unit})
        baseline = {"shape": strength(), "rate": strength() * unit}
    elif name == "linear":
        for n, shift in zip(sizes, shifts, strict=True):
            x = np.c_[np.ones(3 + n % 12), rng.normal(size=3 + n % 12)]
            y = x @ [offset + shift, 0.5] + rng.normal(size=len(x))
            studies.append({"X": x.tolist(), "y": (y * unit).tolist()})
        baseline = {"kappa": strength(), "shape": strength(), "scale": strength() * unit**2}
    else:
        for n, shift in zip(sizes, shifts, strict=True):
            mean = float(unit * (offset + shift + rng.normal() / n**0.5))
            sd = unit * float(np.sqrt(rng.chisquare(n) / n) * np.exp(shift * rng.random()))
            known = {"estimate": mean, "se": unit / n**0.5}
            studies.append(known if name == "normal" else {"mean": mean, "sd": sd, "n": n + 1})
        baseline = {"mean": float(unit * (offset + rng.normal()))}
        if name == "normal":
            baseline["sd"] = unit / strength()
        else:
            baseline |= {"kappa": strength(), "shape": strength(), "scale": strength() * unit**2}
    return baseline if proper or rng.random() < 0.3 else {}, studies[:-1], studies[-1]


def random_case(seed):
    rng = np.random.default_rng(seed)
    name = str(rng.choice(sorted(oracle.FAMILIES)))
    kind = str(rng.choice(RULES, p=[0.5, 0.1, 0.08, 0.05, 0.04, 0.12, 0.05, 0.06]))
    count = int(rng.choice([1, 2, 3, 5, 12], p=[0.8, 0.14, 0.03, 0.025, 0.005]))
    extreme = rng.random() < 0.3
    shapes = [log_uniform(rng, 0.03, 500) if extreme else rng.choice([0.5, 1, 1, 2]) for _ in "ab"]
    discounts = [rng.choice([0, 1, rng.random(), log_uniform(rng, 1e-9, 1)]) for _ in range(count)]
    rule = {
        "learned": lambda: pp.Learned(*shapes),
        "shared": lambda: pp.Shared(*shapes),
        "fixed": lambda: discounts,
        "each": lambda: [pp.Learned(*shapes, upper=rng.uniform(0.05, 1)), *discounts[1:]],
        "ordered": lambda: pp.Ordered(rng.permutation(count), rng.choice([0.5, 1, 3])),
        "empirical": lambda: pp.EmpiricalBayes(upper=rng.choice([1, 0.5])),
        "robust": lambda: pp.Robust(rng.random()),
        "unnormalized": lambda: pp.Unnormalized(*shapes),
    }[kind]()
    data = random_data(rng, name, count, proper=kind in ("robust", "unnormalized"))
    return name, kind, shapes, rule, *data


def run(seed, compare):
    """What happened to one analysis. A fault raises."""
    name, kind, shapes, rule, baseline, historical, current = random_case(seed)
    model = pp.model(name, baseline=baseline)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            fit = pp.fit(model, historical=historical, current=current, discount=rule)
        except ImproperError:
            assert not baseline, "a proper baseline was refused"
            return "improper"
        assert "nan" not in str(fit.summary()).lower().split()
    for each in (*fit.parameters.values(), *fit.discounts):
        (low, high), (_, sd, lower, median, upper) = each.support(), each.figures
        assert low <= lower <= median <= upper <= high, each.figures
        assert sd >= 0, each.figures
    error = fit.numerical_error
    assert 0 <= error <= 1e-3
    if not compare:
        return "sound"
    if kind == "shared" or (kind == "learned" and len(historical) == 1):
        for step in (1 / 48, 1 / 200, 1 / 1000):
            miss, own = oracle.one_discount_miss(
                fit, name, baseline, historical, current, shapes, step
            )
            if own < 1e-8:
                break
        assert miss <= error + own + 1e-10, f"off by {miss:.1e}, but claims {error:.1e}"
        return "agrees with 80 digits" if own < 1e-8 else "agrees with a coarse oracle"
    if kind in ("fixed", "empirical"):
        miss = oracle.fixed_miss(fit, name, baseline, historical, current)
        assert miss <= 1e-9, f"off by {miss:.1e}"
        return "agrees with 80 digits"
    if fit.weighted.quadrature is None:
        return "sound"
    check = fit.cross_check()
    assert check.agrees, str(check)
    return "agrees with another rule"


def main(first, stop):
    outcomes, slowest = collections.Counter(), (0, None)
    for seed in range(first, stop):
        start = time.process_time()
        try:
            outcomes[run(seed, compare=seed % 10 == 0)] += 1
        except Exception as error:
            outcomes[type(error).__name__] += 1
            name, _, _, rule, _, historical, _ = random_case(seed)
            print(seed, name, len(historical), rule, repr(error)[:200], flush=True)
        slowest = max(slowest, (round(time.process_time() - start, 1), seed))
    print(dict(outcomes), "slowest (seconds, seed):", slowest)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
