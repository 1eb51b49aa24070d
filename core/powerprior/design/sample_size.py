"""The search for a sample size."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from fractions import Fraction
from typing import Any

import attrs
import numpy as np
from scipy import special

from powerprior.basics import fields
from powerprior.basics.result_table import ResultTable
from powerprior.basics.text import describe
from powerprior.design.evaluation import probabilities
from powerprior.design.exact.outcomes import TooManyOutcomesError
from powerprior.design.results import Probability, SampleSize
from powerprior.design.running import progress
from powerprior.design.scenarios import KnownValues
from powerprior.design.setup import Setup
from powerprior.errors import ImproperError, InputError, PowerPriorError, UndefinedError

_GROWTH = 1.6
_DEFAULT_LARGEST = 100_000
_MOST_TRIED = 2000
_SCREENING_TAIL = 2e-4
#: The most that the trend of power's normal score is taken to bend, against the log of the size.
#: A term in the square root of the size, or in its inverse, bends by a quarter of its own value.
_CURVATURE = 8


@attrs.define
class _PowerCurve:
    """A design's power against a target, at sizes that are counted in steps."""

    design: Setup
    sizes: Callable[[int], dict[str, Any]]
    truths: list[KnownValues]
    target: float
    executor: Executor | None
    advance: Callable[[], Any]
    #: The power, its error and its grain at each size.
    tried: dict[int, list[float]] = attrs.Factory(dict)

    def sized(self, steps: int) -> Setup:
        return self.design.replace(**self.sizes(steps))

    def _evaluate(self, steps: int, truths: list[KnownValues]) -> list[float]:
        self.advance()
        self.tried[steps] = probabilities(self.sized(steps), truths, self.executor)[:, 0].tolist()
        return self.tried[steps]

    def exactly(self, steps: int) -> Probability:
        if self.design.method != "simulation":
            self._evaluate(steps, self.truths)
        value, error, _ = self.tried[steps]
        return Probability(value, error, self.design.method)

    def at(self, steps: int) -> list[float]:
        if steps not in self.tried:
            if len(self.tried) >= _MOST_TRIED:
                raise InputError(
                    f"power is too near {self.target:g} to rule out more than {_MOST_TRIED} "
                    "sizes, which is the limit; give a larger step"
                )
            # Most sizes are plainly above or below the target without their rarest outcomes.
            screened = [attrs.evolve(truth, tail=_SCREENING_TAIL) for truth in self.truths]
            try:
                value, error, _ = self._evaluate(steps, screened)
            except ImproperError:  # too small a trial to analyse
                return [0.0, 0.0, 0.0]
            if abs(value - self.target) <= error:
                self.exactly(steps)
        return self.tried[steps]

    def reaches(self, steps: int) -> bool:
        return self.at(steps)[0] >= self.target

    def clearance(self, steps: int, sign: int) -> float:
        """How far power stays above the target (`sign` 1) or below it (-1), teeth and all."""
        value, _, grain = self.at(steps)
        worst, target = special.ndtri(
            np.clip([value - sign * grain, self.target], 1e-16, 1 - 1e-16)
        )
        return float(sign * (worst - target))

    def exceptions(self, start: int, end: int, sign: int) -> Iterator[int]:
        """The sizes after `start`, up to `end`, at which power is not on the side `sign`.

        Power is a smooth trend plus teeth no taller than its grain. A stretch is passed over only
        if neither the teeth nor a bend in the trend could take it across the target.
        """
        if abs(end - start) == 1:
            yield from [end] if self.reaches(end) != (sign > 0) else []
            return
        bend = _CURVATURE / 8 * math.log(end / start) ** 2
        if min(self.clearance(start, sign), self.clearance(end, sign)) <= bend:
            yield from self.exceptions(start, (start + end) // 2, sign)
            yield from self.exceptions((start + end) // 2, end, sign)


def search_size(
    design: Setup,
    truths: list[KnownValues],
    target: float,
    step: float | None,
    largest: float | None,
    executor: Executor | None,
) -> SampleSize[Any]:
    """Sizes are whole numbers of `step` in the smaller arm. The other keeps its ratio to that."""
    model = design.arms[0].model
    plans = {
        k: dict(v)
        for k, v in design.sizes.items()
        if isinstance(v, Mapping) and model.size_field in v
    }
    own = design.sizes | {name: plan[model.size_field] for name, plan in plans.items()}
    given = {name: fields.as_real(name, size) for name, size in own.items()}
    smaller = min(filter(None, given.values()), default=0)
    if not smaller:
        raise InputError("a sample size search needs an arm whose size is above 0")
    step = step or _default_step(design, smaller)
    whole = all(size.is_integer() for size in (*given.values(), step))
    ratios = {name: Fraction(str(size)) / Fraction(str(smaller)) for name, size in given.items()}
    limit = largest or max(_reach(design, truths, float(max(ratios.values()))), 10 * smaller)
    most = int(min(limit / step + 1e-9, fields.LARGEST_COUNT))
    if most < 1:
        raise InputError(f"step must be at most the largest size, {limit:g}, got {step:g}")

    def sizes(steps: int) -> dict[str, Any]:
        exact = {name: ratio * steps * Fraction(str(step)) for name, ratio in ratios.items()}
        return {name: math.ceil(size) if whole else float(size) for name, size in exact.items()}

    def arguments(steps: int) -> dict[str, Any]:
        return {k: model.resized(plans[k], v) if k in plans else v for k, v in sizes(steps).items()}

    with progress("sizes") as advance:
        curve = _PowerCurve(design, arguments, truths, target, executor, advance)
        first, ladder = _climb(curve, most if largest else smaller / step, most)
        if first is None:
            curve.exactly(most)  # says why, if no size can be analysed
            best = max(curve.tried, key=curve.tried.__getitem__)
            raise UndefinedError(
                f"no size up to {describe(sizes(most))} reaches a power of {target:g}; the "
                f"most found is {curve.tried[best][0]:.3f}, at {describe(sizes(best))}"
            )
        stable = _stable(curve, first, ladder)
        power = curve.exactly(first)
        lasting, then = (curve.sized(stable), curve.exactly(stable)) if stable else (None, None)
    tried = sorted(curve.tried.items())
    rows = [sizes(steps) | {"power": value, "error": error} for steps, (value, error, _) in tried]
    table = ResultTable.of("sample size", rows, title=f"Power by size, by {design.method}")
    return SampleSize(target, curve.sized(first), power, lasting, then, table, step)


def _default_step(design: Setup, smaller: float) -> float:
    """1, except where a count saw-tooths over a size in any unit: there three digits of it."""
    arm = design.arms[-1]
    try:
        arm.model.planned(0.5)
    except PowerPriorError:
        return 1.0
    teeth = arm.is_exact and arm.discrete
    return 10.0 ** max(math.floor(math.log10(smaller)) - 2, 0) if teeth else 1.0


def _reach(design: Setup, truths: list[KnownValues], ratio: float) -> float:
    """How far to search. A false claim has only the history to give it power."""
    for claim in design.success.criteria:
        name = design.arms[-1].model.parameter(claim.parameter)
        control, value = truths[0].values[name], truths[-1].values[name]
        edge = claim.scale.threshold(control, claim.margin) if claim.scale else claim.margin
        if value >= edge if claim.side == "below" else value <= edge:
            sizes = [arm.model.size(past) for arm in design.arms for past in arm.prior.historical]
            return min(10 * sum(filter(None, sizes)), _DEFAULT_LARGEST / ratio)
    return _DEFAULT_LARGEST / ratio


def _climb(curve: _PowerCurve, least: float, most: int) -> tuple[int | None, list[int]]:
    """The first size that reaches the target, and the ladder of sizes on the way and beyond.

    Power that is owed to the history can go again as the trial grows. So the ladder goes on until
    the trial would reach the target without borrowing too.
    """
    borrows = any(arm.prior.historical for arm in curve.design.arms)
    alone = attrs.evolve(curve, design=curve.design.given(0), tried={}) if borrows else curve
    first, ladder = None, [0]
    while (top := ladder[-1]) < most:
        far = first and top >= max(2 * first, least)
        if far and curve.clearance(top, 1) > 0 and alone.reaches(top):
            break
        rung = min(int(top * _GROWTH) + 1, most)
        try:
            curve.at(rung)
        except TooManyOutcomesError:
            if far and least < most:
                break
            raise
        first = first or next(curve.exceptions(top, rung, -1), None)
        ladder.append(rung)
    return first, ladder


def _stable(curve: _PowerCurve, first: int, ladder: list[int]) -> int | None:
    """The size after the last that falls short."""
    if not curve.reaches(ladder[-1]):
        return None
    down = itertools.pairwise([*(size for size in reversed(ladder) if size > first), first])
    return next((size + 1 for pair in down for size in curve.exceptions(*pair, 1)), first)
