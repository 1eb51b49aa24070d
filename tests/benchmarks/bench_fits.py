"""A fit with its printed summary, against BayesPPD's at its default 10,000 draws."""

import subprocess
import sys

import numpy as np
from harness import peer_seconds, seconds, show

import powerprior as pp

PEER_TYPES = {
    "beta-binomial": "Bernoulli",
    "poisson": "Poisson",
    "normal-unknown-variance": "Normal",
}
SPONDYLITIS = [(23, 107), (12, 44), (19, 51), (9, 39), (39, 139), (6, 20), (9, 78), (10, 35)]


def study(model, total, n, variance=None):
    if variance is not None:
        return {"mean": total / n, "sd": variance**0.5, "n": n}
    return {"events": total, "exposure" if model == "poisson" else "n": n}


def ours(model, history, current, **timing):
    studies = {
        "historical": [study(model, *row) for row in history],
        "current": study(model, *current),
    }
    return seconds(lambda: str(pp.fit(model, **studies).summary()), **timing)


def peer_fit(model, history, current, **timing):
    count, numbers = len(history), ", ".join(str(x) for row in history for x in row)
    data = ", ".join(
        f"{name} = {x}" for name, x in zip(["y.c", "n.c", "v.c"], current, strict=False)
    )
    # The peer's defaults for the discounts' priors hold ten entries.
    each = {"prior.a0.shape1": 1, "prior.a0.shape2": 1, "lower.limits": 0, "upper.limits": 1}
    options = ", ".join(
        f"{k} = rep({v}, {count})" for k, v in (each | {"slice.widths": 0.1}).items()
    )
    call = (
        f"print(summary(two.grp.random.a0('{PEER_TYPES[model]}', {data}, "
        f"historical = matrix(c({numbers}), {count}, byrow = TRUE), {options})))"
    )
    return peer_seconds("BayesPPD", call, number=max(1, 5 // count), **timing)


def versus(label, model, history, current, target=None):
    count, theirs = len(history), peer_fit(model, history, current)
    show(
        label,
        ours(model, history, current, number=max(1, 50 // count**2)),
        "BayesPPD",
        theirs,
        target,
    )


def simulated(count):
    rng = np.random.default_rng(count)
    sizes = rng.integers(40, 400, count)
    events = rng.binomial(sizes, rng.normal(0.25, 0.04, count))
    return list(zip(events.tolist(), sizes.tolist(), strict=True))


def process(code):
    return seconds(lambda: subprocess.check_call([sys.executable, "-c", code]), repeats=21)


def main():
    binomial = "beta-binomial"
    versus("one binomial study, 44/535 then 23/250", binomial, [(44, 535)], (23, 250), 10)
    versus("one binomial study, 8/20 then 4/10", binomial, [(8, 20)], (4, 10), 10)
    versus("one binomial study, 932/1236 then 426/592", binomial, [(932, 1236)], (426, 592), 10)
    versus("one binomial study in conflict, 43/50 then 12/30", binomial, [(43, 50)], (12, 30), 10)
    versus("one Poisson study", "poisson", [(90, 200)], (40, 100), 5)
    versus("one normal study", "normal-unknown-variance", [(90, 200, 1.1025)], (40, 100, 1), 5)
    versus(
        "one normal study, 2 then 2.5", "normal-unknown-variance", [(300, 150, 4)], (150, 60, 4), 5
    )
    versus("2 binomial studies", binomial, [(44, 535), (33, 304)], (23, 250), 2)
    versus("8 binomial studies", binomial, SPONDYLITIS, (1, 6), 2)
    versus("50 binomial studies", binomial, simulated(50), (30, 100), 2)
    versus("3 binomial studies", binomial, SPONDYLITIS[:3], (14, 50))
    versus("8 binomial studies in conflict", binomial, SPONDYLITIS, (600, 1000))
    few, many = (ours(binomial, simulated(count), (30, 100), repeats=3) for count in (20, 200))
    show("20 binomial studies", few)
    show(f"200 binomial studies: {many / few:.1f} times as long (target 15)", many)

    floor = process("import scipy.special")
    first = process(
        "import powerprior as pp; pp.fit('beta-binomial', historical={'events': 8, 'n': 20},"
        "current={'events': 4, 'n': 10})"
    )
    show("import scipy.special", floor)
    show(f"import and one fit: {first / floor:.2f} times as long (target 1.5)", first)


if __name__ == "__main__":
    main()
