"""Seeded random analyses over all models and rules: python tests/random_analyses.py FIRST STOP

The options are random too: `upper`, SciPy priors, discounts by label, an order's steps, the
model's constants, a weighted history, `tolerance`, `quadrature` and `seed`.

Every fit must give finite, ordered figures with no warning, or a refusal that the input explains.
Every tenth is also compared with an independent route.
"""

import collections
import functools
import sys
import time
import warnings
from typing import NamedTuple

import mpmath as mp
import numpy as np
from scipy import stats

import powerprior as pp
from powerprior.errors import ImproperError, ToleranceError
from support import oracle

RULES = ["learned", "shared", "fixed", "each", "ordered", "empirical", "robust", "unnormalized"]
#: The rules that learn a separate discount for each study.
SEPARATE = "learned", "ordered", "unnormalized"
ADDITIVE = "beta-binomial", "poisson", "exponential", "normal"
#: None of these changes a posterior, so the oracle need not know them.
CONSTANTS = {
    "exponential": [{"follow_up": 2.0}, {"event_driven": True}],
    "linear": [{"coefficients": ["intercept", "dose"]}],
    "multinomial": [{"categories": ["none", "mild", "severe"]}],
    "normal": [{"sigma": 1e-3}, {"sigma": 40.0}],
}
NewBeta = stats.make_distribution(stats.beta)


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


def weighted(study, weight):
    """A summary of counts, when each of its patients has this weight."""
    names = {"events", "n", "exposure", "counts"} & study.keys()
    if not names or ("sd" in study and study["n"] * weight <= 1):
        return study
    return study | {k: np.multiply(study[k], weight).tolist() for k in names} | {"weighted": True}


class Case(NamedTuple):
    name: str
    kind: str
    #: The Beta prior of a learned discount, and where it is cut off.
    shapes: list
    upper: float
    rule: object
    constants: dict
    #: The fit's `tolerance`, `quadrature` and `seed`, where they are given.
    options: dict
    baseline: dict
    historical: list
    current: dict


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_options(rng, name, kind, learned):
    """Options for a fit with this many learned discounts."""
    has_table = name in ADDITIVE and kind != "ordered"
    rules = {
        "adaptive": learned == 1,
        "grid": learned == 1,
        "contour": has_table or (name == "normal-unknown-variance" and kind != "ordered"),
        "product": learned <= 3,
        "nested": learned == 2,
        "table": learned > 1 and has_table,
        "quasi-monte-carlo": learned > 1,
    }
    options = {}
    if rng.random() < 0.2:
        options["quadrature"] = pick(rng, [rule for rule, applies in rules.items() if applies])
    if rng.random() < 0.2:
        is_sampled = "quasi-monte-carlo" in options.values() or (learned > 3 and not has_table)
        options["tolerance"] = log_uniform(rng, 5e-4 if is_sampled else 1e-8, 1e-2)
    if rng.random() < 0.2:
        options["seed"] = int(rng.integers(2**32))
    return options


def random_case(seed):
    rng = np.random.default_rng(seed)
    name = str(rng.choice(sorted(oracle.FAMILIES)))
    kind = str(rng.choice(RULES, p=[0.44, 0.1, 0.08, 0.08, 0.06, 0.11, 0.05, 0.08]))
    count = int(rng.choice([1, 2, 3, 5, 12], p=[0.75, 0.16, 0.04, 0.045, 0.005]))
    extreme = rng.random() < 0.3
    shapes = [log_uniform(rng, 0.03, 500) if extreme else rng.choice([0.5, 1, 1, 2]) for _ in "ab"]
    upper = pick(rng, [1.0, 1.0, 1.0, rng.uniform(0.05, 1), log_uniform(rng, 1e-3, 1)])
    form = rng.choice(["shapes", "frozen", "new style"], p=[0.7, 0.15, 0.15])
    discounts = [rng.choice([0, 1, rng.random(), log_uniform(rng, 1e-9, 1)]) for _ in range(count)]
    labels = [f"trial {k}" for k in rng.permutation(count)] if rng.random() < 0.4 else None
    order = rng.permutation(count)

    def learned(rule):
        if form == "shapes":
            return rule(*shapes, upper=upper)
        prior = stats.beta(*shapes) if form == "frozen" else NewBeta(a=shapes[0], b=shapes[1])
        return rule(prior, upper=upper)

    def by_study(entries):
        return {labels[k]: entries[k] for k in order} if labels else entries

    if kind == "ordered":
        steps = pick(rng, [rng.choice([0.5, 1, 3]), rng.uniform(0.5, 4, count + 1).tolist()])
        shapes = np.broadcast_to(steps, count + 1)[:2].tolist()  # the prior, if there is one study
    rule = {
        "learned": lambda: learned(pp.Learned),
        "shared": lambda: learned(pp.Shared),
        "fixed": lambda: by_study(discounts),
        "each": lambda: by_study([learned(pp.Learned), *discounts[1:]]),
        "ordered": lambda: pp.Ordered(
            [labels[k] for k in order] if labels else order, steps, upper=upper
        ),
        "empirical": lambda: pp.EmpiricalBayes(upper=upper),
        "robust": lambda: pp.Robust(rng.random(), upper=upper),
        "unnormalized": lambda: learned(pp.Unnormalized),
    }[kind]()
    constants = pick(rng, [{}, *CONSTANTS.get(name, [])])
    options = random_options(rng, name, kind, count if kind in SEPARATE else 1)
    baseline, historical, current = random_data(
        rng, name, count, proper=kind in ("robust", "unnormalized")
    )
    for study, label in zip(historical, labels or (), strict=False):
        study["study"] = label
    if rng.random() < 0.2:
        historical = [weighted(study, log_uniform(rng, 0.02, 5)) for study in historical]
    return Case(name, kind, shapes, upper, rule, constants, options, baseline, historical, current)


def entries(case):
    """The entries of a list or dict of discounts, in the order of the studies."""
    if isinstance(case.rule, dict):
        return [case.rule[study["study"]] for study in case.historical]
    return case.rule


def one_discount_miss(fit, case, step):
    """As `oracle.one_discount_miss`, with `upper`, fixed discounts beside it, or no 1 / C(a)."""
    family = functools.partial(oracle.FAMILIES[case.name], case.baseline)
    with mp.workdps(oracle.DIGITS):
        alpha, beta, upper = map(mp.mpf, (*case.shapes, case.upper))
        fixed = [mp.mpf(float(a)) for a in entries(case)[1:]] if case.kind == "each" else []
        # The rule works in the logit of a / upper. A prior that peaks past the cut piles up at it.
        peak = max(alpha, 1) / (max(alpha, 1) + max(beta, 1))
        centre = mp.log(peak / max(upper - peak, peak / max(alpha, 1)))
        width = min(1, 2 * mp.sqrt(1 / alpha + 1 / beta) / max(1 - peak / upper, 1e-9))
        mass = mp.betainc(alpha, beta, 0, upper)
        reach = float(mp.asinh(max(110, 45 / alpha, 45 / beta) / width))
        t, rows, priors = np.arange(-reach, reach, step), [], []
        for point in t:
            logit = centre + width * mp.sinh(point)
            a, room = upper / (1 + mp.exp(-logit)), 1 / (1 + mp.exp(logit))
            weights = [max(a, mp.mpf(10) ** -45)] * (len(case.historical) - len(fixed)) + fixed
            weighted = list(zip(case.historical, weights, strict=True))
            before = family(weighted)[0]
            after, *theta = family([*weighted, (case.current, mp.mpf(1))])
            prior = a**alpha * (1 - upper + upper * room) ** (beta - 1) * room / mass
            prior *= width * mp.cosh(point) * (mp.exp(before) if case.kind == "unnormalized" else 1)
            priors.append(prior)
            rows.append((prior * mp.exp(after - before), a, *theta))

        def place(a):
            return float(mp.asinh((mp.log(a / max(upper - a, 1e-30)) - centre) / width))

        def misses(k):
            total = sum(priors[::k]) * step * k if case.kind == "unnormalized" else 1
            scaled = [(weight / total, *rest) for weight, *rest in rows[::k]]
            return oracle._misses(fit, t[::k], scaled, place)

        fine, coarse = misses(1), misses(2)
    return np.abs(fine).max(), np.abs(fine - coarse).max()


def robust_miss(fit, case):
    """The larger miss of a robust mixture's log evidence and mean discount."""
    family = functools.partial(oracle.FAMILIES[case.name], case.baseline)
    with mp.workdps(oracle.DIGITS):
        masses = []
        for a, weight in (0, 1 - case.rule.weight), (case.upper, case.rule.weight):
            weighted = [(study, mp.mpf(a)) for study in case.historical]
            after = family([*weighted, (case.current, mp.mpf(1))])[0]
            masses.append(weight * mp.exp(after - family(weighted)[0]))
        rounding = 16 * np.spacing(abs(fit.log_evidence))
        evidence = abs(fit.log_evidence - mp.log(sum(masses))) - rounding
        discount = abs(fit.discounts[0].mean() - case.upper * masses[1] / sum(masses))
        return float(max(evidence, discount))


def run(seed, compare):
    """What happened to one analysis. A fault raises."""
    case = random_case(seed)
    kind, options, data = case.kind, case.options, (case.baseline, case.historical, case.current)
    model = pp.model(case.name, baseline=case.baseline, **case.constants)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            fit = pp.fit(
                model,
                historical=case.historical,
                current=case.current,
                discount=case.rule,
                **options,
            )
            text = str(fit.summary())  # a prior's discounts can need the named rule too
        except ImproperError:
            assert not case.baseline, "a proper baseline was refused"
            return "improper"
        except ToleranceError:
            if options.keys() & {"tolerance", "quadrature"}:
                return "refused for the tolerance or the rule that was asked for"
            raise
        assert "nan" not in text.lower().split()
    for each in (*fit.parameters.values(), *fit.discounts):
        (low, high), (_, sd, lower, median, upper) = each.support(), each.figures
        assert low <= lower <= median <= upper <= high, each.figures
        assert sd >= 0, each.figures
    if kind in ("fixed", "each"):
        for each, entry in zip(fit.discounts, entries(case), strict=True):
            assert isinstance(entry, pp.Learned) or each.mean() == entry, "another study's discount"
    if kind != "fixed":
        for each in fit.discounts[: 1 if kind == "each" else None]:
            assert each.figures.upper <= case.upper, f"{each.figures} passes upper={case.upper}"
    error = fit.numerical_error
    assert 0 <= error <= options.get("tolerance", 1e-3 if "quadrature" in options else 0.1)
    if error > options.get("tolerance", 1e-3):
        assert any("digits below that" in note for note in fit.summary().notes)
        return "rough, and says so"
    if not compare:
        return "sound"
    if kind in ("shared", "each") or (kind in SEPARATE and len(case.historical) == 1):
        for step in (1 / 48, 1 / 200, 1 / 1000):
            miss, own = one_discount_miss(fit, case, step)
            if own < 1e-8:
                break
        assert miss <= error + own + 1e-10, f"off by {miss:.1e}, but claims {error:.1e}"
        return "agrees with 80 digits" if own < 1e-8 else "agrees with a coarse oracle"
    if kind not in SEPARATE:
        miss = (
            robust_miss(fit, case) if kind == "robust" else oracle.fixed_miss(fit, case.name, *data)
        )
        assert miss <= 1e-9, f"off by {miss:.1e}"
        return "agrees with 80 digits"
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
            case = random_case(seed)
            what = case.name, case.constants, len(case.historical), case.rule, case.options
            print(seed, *what, repr(error)[:200], flush=True)
        slowest = max(slowest, (round(time.process_time() - start, 1), seed))
    print(dict(outcomes), "slowest (seconds, seed):", slowest)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
