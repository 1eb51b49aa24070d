"""The probability of success, by whichever method the design takes."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from concurrent.futures import Executor

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.design.arm import Arm
from powerprior.design.exact.outcomes import TooManyOutcomesError, batches
from powerprior.design.exact.power import success_probability
from powerprior.design.results import Probability
from powerprior.design.running import run
from powerprior.design.scenarios import TAIL, DesignPrior, TrueValues
from powerprior.design.setup import Setup
from powerprior.design.simulation import Simulation, share
from powerprior.effects.success import Success

_TAILS = TAIL, 1e-7, 1e-5, 1e-4


def simulation_of(design: Setup, arms: Sequence[Arm] = ()) -> Simulation:
    return Simulation(arms or design.arms, design.success, design.simulations, design.seed)


def probabilities(design: Setup, truths: Sequence[TrueValues], executor: Executor | None) -> Array:
    """The three rows of `success_probability`. A simulation has a standard error and no grain."""
    if not len(truths[0]):
        return np.zeros((3, 0))
    if design.method != "simulation":
        return _exact(design.arms, truths, design.success, executor)
    hits = simulation_of(design).each(truths, executor, full=False)[0]
    return np.pad(share(hits), [(0, 1), (0, 0)])


def averaged(
    design: Setup, arms: Sequence[Arm], truths: Sequence[TrueValues], executor: Executor | None
) -> Probability:
    """The mean over the scenarios, for `arms` in place of the design's own."""
    # A design prior's heavy tails can spread the outcomes too far to go through. The error counts
    # what is left out, and is still far below a simulation's.
    for tail in _TAILS if design.method != "simulation" else ():
        cut = [attrs.evolve(t, tail=tail) if isinstance(t, DesignPrior) else t for t in truths]
        with contextlib.suppress(TooManyOutcomesError):
            value, error, _ = _exact(arms, cut, design.success, executor).mean(axis=1).tolist()
            return Probability(value, error, design.method)
    value, error = share(simulation_of(design, arms).pooled(truths, executor)).tolist()
    return Probability(value, error, "simulation")


def _exact(
    arms: Sequence[Arm], truths: Sequence[TrueValues], success: Success, executor: Executor | None
) -> Array:
    groups, results = list(batches(arms, truths)), np.empty((3, len(truths[0])))
    parts = run("scenarios", success_probability, [(s, success) for _, s in groups], executor)
    for (chosen, _), part in zip(groups, parts, strict=True):
        results[:, chosen] = part
    return results
