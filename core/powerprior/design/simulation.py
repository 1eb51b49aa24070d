"""Seeded trials, for a model whose outcomes cannot be enumerated or integrated."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.axes import Axis
from powerprior.basics.scales import Scale
from powerprior.design.arm import Arm
from powerprior.design.exact.characteristics import borrowed_by, linked_effect
from powerprior.design.exact.posteriors import posteriors_of
from powerprior.design.running import run
from powerprior.design.scenarios import TrueValues
from powerprior.distributions.base import Distribution
from powerprior.effects.success import Success
from powerprior.errors import InputError
from powerprior.fitting.power_prior import Fit
from powerprior.interfaces.study import Study

#: The limit on the trials of one call, over all its scenarios.
MOST_TRIALS = 10**7
_CHUNK = 100


class Simulation(NamedTuple):
    arms: Sequence[Arm]
    success: Success
    trials: int
    seed: int

    def each(self, truths: Sequence[TrueValues], executor: Executor | None, *, full: bool) -> Array:
        """Every trial's figures, with shape (figures, scenarios, trials).

        The first is success. With `full` there follow the estimate's error, whether the interval
        holds the truth, its width, and `borrowed_by` for each arm with a history.
        """
        scenarios = [
            [truth.take(np.array([at])) for truth in truths] for at in range(len(truths[0]))
        ]
        return self._run(scenarios, executor, full)

    def pooled(self, truths: Sequence[TrueValues], executor: Executor | None) -> Array:
        """Whether each trial succeeds, when its scenario is drawn at random."""
        return np.asarray(self._run([truths], executor, False)[0, 0])

    def _run(
        self, pools: Sequence[Sequence[TrueValues]], executor: Executor | None, full: bool
    ) -> Array:
        if len(pools) * self.trials > MOST_TRIALS:
            raise InputError(
                f"{len(pools)} scenarios of {self.trials} simulations are more than the limit of "
                f"{MOST_TRIALS:,} trials"
            )
        starts = range(0, self.trials, _CHUNK)
        quick = run("preparing", _quick_fits, [(self, pool, full) for pool in pools], executor)
        tasks = [
            (self, *each, start, full)
            for each in zip(pools, quick, strict=True)
            for start in starts
        ]
        figures = np.concatenate(run("simulating", _chunk, tasks, executor)).T
        return figures.reshape(len(figures), len(pools), self.trials)


def share(hits: Array) -> Array:
    """The share of hits along the last axis, and its standard error, which is never 0."""
    trials = hits.shape[-1]
    smoothed = (hits.sum(axis=-1) + 0.5) / (trials + 1)
    return np.array([hits.mean(axis=-1), np.sqrt(smoothed * (1 - smoothed) / trials)])


def _trials(
    simulation: Simulation, truths: Sequence[TrueValues], start: int, count: int
) -> list[tuple[list[dict[str, Array]], list[tuple[Study, ...]]]]:
    """Each trial's true values and its studies, by arm."""
    arms = simulation.arms
    # The stream depends only on the trials' numbers, not on the scenario or the worker.
    chooser, *streams = np.random.default_rng([simulation.seed, start]).spawn(3)
    scenarios = chooser.integers(len(truths[0]), size=count)
    drawn = [t.draw(a, scenarios, rng) for a, t, rng in zip(arms, truths, streams, strict=False)]
    trials = []
    for trial in range(count):
        values = [{name: column[trial] for name, column in each.items()} for each in drawn]
        studies: list[tuple[Study, ...]] = [
            (arm.model.simulate(own, arm.planned, rng),) if arm.planned else ()
            for arm, own, rng in zip(arms, values, streams, strict=False)
        ]
        trials.append((values, studies))
    return trials


def _quick_fits(simulation: Simulation, truths: Sequence[TrueValues], full: bool) -> list[Any]:
    """What judges a numerical model's trials and, with `full`, the same without borrowing."""
    arm = simulation.arms[0]
    if not (len(simulation.arms) == 1 and arm.is_quick):
        return []
    from powerprior.design.mixed_prior import PILOTS, MixedPrior
    from powerprior.design.quick_trials import QuickFits

    pilots = [studies[0][0] for _, studies in _trials(simulation, truths, MOST_TRIALS, PILOTS)]
    priors = [MixedPrior.of(arm, pilots)]
    priors += [MixedPrior.at(arm, 0 * priors[0].rows[:1])] * bool(full and arm.prior.historical)
    with np.errstate(all="ignore"):
        return [QuickFits.of(prior, pilots) for prior in priors]


def _chunk(
    simulation: Simulation, truths: Sequence[TrueValues], quick: list[Any], start: int, full: bool
) -> Array:
    arms, success = simulation.arms, simulation.success
    trials = _trials(simulation, truths, start, min(_CHUNK, simulation.trials - start))
    if quick:
        name, own = arms[0].model.parameter(success.criteria[0].parameter), quick[0]
        name = arms[0].model.ratio_term(name) or name
        truth = np.array([values[0][name] for values, _ in trials])
        with np.errstate(all="ignore"):
            each = own.trials([studies[0][0] for _, studies in trials], start)
            more = own.figures(name, each, truth, *quick[1:]) if full else []
            return np.column_stack([own.verdicts(success, each), *more]).astype(float)
    rows = []
    for values, studies in trials:
        fits = {arm.name: arm.remembered(own) for arm, own in zip(arms, studies, strict=True)}
        verdict = success.evaluate(**fits)
        figures = _figures(success, list(fits.values()), values, verdict.effects[0]) if full else []
        rows.append([verdict.met, *figures])
    return np.array(rows, float)


def _figures(
    success: Success, fits: list[Fit], truths: list[dict[str, Array]], effect: Distribution
) -> list[float]:
    scale, name = success.criteria[0].scale, fits[0].model.parameter(success.criteria[0].parameter)
    if term := fits[0].model.ratio_term(name):  # a ratio is judged by its log
        name, effect = term, fits[0].parameters[term]
    truth = float(linked_effect(scale, [values[name] for values in truths]))
    means = [_linked_mean(fit.parameters[name], scale) for fit in fits]
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = np.array(effect.interval())
        low, high = np.log(ends) if scale and scale.is_ratio else ends
        width = high - low if np.isfinite(high - low) else np.nan
    covered = np.nan if np.isnan(truth) else low <= truth <= high
    amounts = [each for fit in fits if fit.historical for each in borrowed_by(fit, name)]
    return [means[-1] - sum(means[:-1]) - truth, covered, width, *amounts]


def _linked_mean(theta: Distribution, scale: Scale | None) -> float:
    if scale is None or not scale.is_ratio:
        return theta.figures.mean if np.isfinite(theta.figures.mean) else np.nan
    return float(posteriors_of([theta], Axis(*theta.support()), np.zeros(1)).moments(scale)[0, 0])
