"""Studies for every built-in model, from a size and a shift in SDs of one patient."""

import numpy as np
from scipy import special

import powerprior as pp

PROPER = {
    "beta-binomial": {},
    "multinomial": {},
    "poisson": {"shape": 1, "rate": 2},
    "exponential": {"shape": 1, "rate": 2},
    "normal": {"mean": 0, "sd": 3},
    "normal-unknown-variance": {"kappa": 0.5, "shape": 2, "scale": 2},
    "linear": {"kappa": 0.5, "shape": 2, "scale": 2},
}
MODELS = list(PROPER)
ADDITIVE = [name for name in MODELS if pp.model(name).supports("additive_statistic")]


def proper(name):
    return pp.model(name, baseline=PROPER[name])


def study(name, n, shift=0.0):
    events = round(n * special.expit(2 * shift - 1))
    rate = {"events": round(n * 0.4 * np.exp(1.5 * shift)), "exposure": n}
    groups = {"n": [n // 2, n - n // 2], "sd": [1.0, 1.1]}
    return {
        "beta-binomial": {"events": events, "n": n},
        "multinomial": {"counts": [events, (n - events) // 3, n - events - (n - events) // 3]},
        "poisson": rate,
        "exponential": rate,
        "normal": {"estimate": shift, "se": n**-0.5},
        "normal-unknown-variance": {"mean": shift, "sd": 1 + abs(shift) / 4, "n": n},
        "linear": {"X": [[1, 0], [1, 1]], "y": [shift, shift + 0.5], **groups},
    }[name]


def distance(first, second, discounts=None):
    """The largest gap between two fits' summaries. `discounts` pairs their studies' places."""
    gaps = [abs(first.log_evidence - second.log_evidence)]
    for name, marginal in first.parameters.items():
        ours, theirs = marginal.figures, second.parameters[name].figures
        gaps.append(np.abs(np.subtract(ours, theirs)).max() / ours.sd)
    for i, j in discounts or []:
        gaps.append(
            np.abs(np.subtract(first.discounts[i].figures, second.discounts[j].figures)).max()
        )
    return max(gaps)
