"""The success threshold, fixed discount or mixture weight that holds type I error under a bound."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

import attrs
import numpy as np

from powerprior.design.evaluation import probabilities
from powerprior.design.exact.outcomes import beside
from powerprior.design.results import Calibration, Probability
from powerprior.design.running import progress
from powerprior.design.scenarios import KnownValues, at_margin, columns_of
from powerprior.design.setup import Setup
from powerprior.effects.success import Success
from powerprior.effects.tipping import at_value, what_to_vary
from powerprior.errors import InputError, UndefinedError

_THRESHOLD_STEPS = 100_000
_POINTS_PER_WINDOW = 96  # eight to an SD
_ZOOM = 33


def lowest_threshold(
    design: Setup, nulls: list[KnownValues], bound: float, executor: Executor | None
) -> Calibration[Any]:
    """Type I error falls as the first criterion's threshold rises, so bisect."""
    first, *others = design.success.criteria

    def at(threshold: float) -> Setup:
        criteria = attrs.evolve(first, probability=threshold), *others
        return design.replace(success=Success.read([each.to_dict() for each in criteria]))

    with progress("thresholds") as advance:
        tried = functools.partial(_calibrated, "threshold", at, nulls, bound, executor, advance)
        steps = range(1, _THRESHOLD_STEPS)
        place = bisect.bisect_left(steps, True, key=lambda k: _holds(tried(k / _THRESHOLD_STEPS)))
        return _required(tried(steps[min(place, len(steps) - 1)] / _THRESHOLD_STEPS))


def largest_borrowing(
    varied: str, design: Setup, nulls: list[KnownValues], bound: float, executor: Executor | None
) -> Calibration[Any]:
    """Type I error need not rise with the discount or the weight, so go down from 1."""
    priors = {arm.name: arm.prior for arm in design.arms if arm.prior.historical}
    if not priors:
        raise InputError(f"neither arm has a history, so there is no {varied} to calibrate")
    what_to_vary(varied, priors.values())

    def at(value: float) -> Setup:
        return design.replace(**{k: at_value(prior, varied, value) for k, prior in priors.items()})

    def first_of(thousandths: Iterable[int]) -> Calibration[Any]:
        for each in thousandths:
            if _holds(result := tried(each / 1000)):
                break
        return result

    with progress(f"{varied}s") as advance:
        tried = functools.partial(_calibrated, varied, at, nulls, bound, executor, advance)
        rough = round(_required(first_of(range(1000, -1, -10))).value * 1000)
        return first_of(range(min(rough + 9, 1000), rough - 1, -1))


def _holds(result: Calibration[Any]) -> bool:
    return result.type_one_error.value <= result.bound


def _required(result: Calibration[Any]) -> Calibration[Any]:
    if not _holds(result):
        raise UndefinedError(
            f"no {result.varied} holds type I error to {result.bound:g}: at {result.value:g} it "
            f"is still {result.type_one_error}"
        )
    return result


def _calibrated(
    varied: str,
    build: Callable[[float], Setup],
    nulls: list[KnownValues],
    bound: float,
    executor: Executor | None,
    advance: Callable[[], Any],
    value: float,
) -> Calibration[Any]:
    """The design at `value`, with its largest type I error over the control's range in `nulls`."""
    design = build(value)
    arm = design.arms[0]

    def spread(low: float, high: float, count: int) -> list[KnownValues]:
        control = KnownValues({arm.model.parameters[0]: np.linspace(low, high, count)})
        return at_margin(design.arms, design.success, control)

    values = nulls[0].first
    ranged = design.method != "simulation" and np.ptp(values) > 0
    if ranged:
        windows = nulls[0].windows(arm)
        count = _POINTS_PER_WINDOW * (1 + np.ptp(windows)) / (1 + np.ptp(windows, axis=1).max())
        nulls = spread(values.min(), values.max(), math.ceil(count) + 1)
    errors = probabilities(design, nulls, executor)
    worst = int(errors[0].argmax())
    if ranged and errors[0, worst] <= bound:
        nulls = spread(*beside(nulls[0].first, worst), _ZOOM)
        errors = probabilities(design, nulls, executor)
        worst = int(errors[0].argmax())
    advance()
    where = {name: float(each[worst]) for name, each in columns_of(design.arms, nulls).items()}
    largest = Probability(float(errors[0, worst]), float(errors[1, worst]), design.method)
    return Calibration(varied, value, bound, design, largest, where)
