"""Searches over designs: the sample size, the success threshold and the fixed discount."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from powerprior import fields
from powerprior.arrays import Array
from powerprior.design.evaluation import probabilities
from powerprior.design.results import Calibration, Probability, SampleSize
from powerprior.design.running import progress
from powerprior.design.sides import beside
from powerprior.design.truths import Known, at_margin, columns_of
from powerprior.discounts.problem import describe
from powerprior.errors import ImproperError, InputError, UndefinedError
from powerprior.result_table import ResultTable
from powerprior.success import Success

if TYPE_CHECKING:
    from powerprior.design.design import Design

_GROWTH = 1.6
_DEFAULT_LARGEST = 100_000
_THRESHOLD_STEPS = 100_000
_POINTS_PER_WINDOW = 96  # eight to an SD
_SCREENING_TAIL = 2e-4
_ZOOM = 33


def sample_size(
    design: Design,
    truths: list[Known],
    target: float,
    step: float,
    largest: float | None,
    executor: Executor | None,
) -> SampleSize:
    """Sizes are whole numbers of `step` in the smaller arm. The other keeps its ratio to that."""
    given = {name: fields.as_real(name, size) for name, size in design.sizes.items()}
    smaller = min(filter(None, given.values()), default=0)
    if not smaller:
        raise InputError("a sample size search needs an arm whose size is above 0")
    whole = all(size.is_integer() for size in (*given.values(), step))
    ratios = {name: Fraction(str(size)) / Fraction(str(smaller)) for name, size in given.items()}
    limit = largest or max(_DEFAULT_LARGEST / float(max(ratios.values())), 10 * smaller)
    most = int(min(limit / step + 1e-9, fields.LARGEST_COUNT))
    if most < 1:
        raise InputError(f"step must be at most the largest size, {limit:g}, got {step:g}")
    tried: dict[int, Array] = {}
    # Most sizes are plainly above or below the target without their rarest outcomes.
    screened = [attrs.evolve(truth, tail=_SCREENING_TAIL) for truth in truths]
    simulated = design.method == "simulation"

    def sizes(steps: int) -> dict[str, Any]:
        exact = {name: ratio * steps * Fraction(str(step)) for name, ratio in ratios.items()}
        return {name: math.ceil(size) if whole else float(size) for name, size in exact.items()}

    @functools.cache
    def power(steps: int, exactly: bool) -> Array:
        advance()
        sized = design.replace(**sizes(steps))
        tried[steps] = probabilities(sized, truths if exactly else screened, executor)[:, 0]
        return tried[steps]

    def surplus(steps: int, grains: int = 0) -> float:
        try:
            value, error, grain = power(steps, simulated)
        except ImproperError:
            if steps == most:
                raise
            return -1.0  # too small a trial to analyse
        if abs(value - target) <= error:
            value, error, grain = power(steps, True)
        return float(value + grains * grain - target)

    def found(steps: int) -> tuple[Design, Probability]:
        value, error, _ = power(steps, True).tolist()
        return design.replace(**sizes(steps)), Probability(value, error, design.method)

    with progress("sizes") as advance:
        first, stable = _crossings(surplus, most, to_the_end=largest is not None)
        if first is None:
            best = max(tried, key=surplus)
            raise UndefinedError(
                f"no size up to {describe(sizes(max(tried)))} reaches a power of {target:g}; the "
                f"most found is {tried[best][0]:.3f}, at {describe(sizes(best))}"
            )
        smallest = found(first)
        lasting, then = found(stable) if stable else (None, None)
    rows = [sizes(k) | {"power": tried[k][0], "error": tried[k][1]} for k in sorted(tried)]
    title = f"Power by size, by {design.method}"
    curve = ResultTable.of("sample size", rows, title=title)
    return SampleSize(target, *smallest, lasting, then, curve)


def _crossings(
    surplus: Callable[..., float], most: int, *, to_the_end: bool
) -> tuple[int | None, int | None]:
    """The first size with no shortfall, and the size after the last with one.

    Power is a smooth trend plus teeth no taller than its grain. A ladder follows the trend, which
    can fall as well as rise when the history is wrong. Around a crossing every size is tried, until
    power is a whole grain clear of the target.
    """
    ladder, reached = [0], None
    while ladder[-1] < most and (to_the_end or reached is None or ladder[-1] < 2 * reached):
        ladder.append(min(int(ladder[-1] * _GROWTH) + 1, most))
        if surplus(ladder[-1]) >= 0 and reached is None:
            reached = ladder[-1]

    def crossing(low: int, high: int) -> int:
        return bisect.bisect_left(range(high), True, low + 1, key=lambda size: surplus(size) >= 0)

    if reached is None:
        return None, None
    first = size = crossing(ladder[ladder.index(reached) - 1], reached)
    while (size := size - 1) > 0 and surplus(size, +1) >= 0:
        first = size if surplus(size) >= 0 else first

    short = max(size for size in ladder if size == 0 or surplus(size) < 0)
    if short == most or (short == ladder[-1] and surplus(short, +1) < 0):
        return first, None
    stable = size = (
        short + 1 if short == ladder[-1] else crossing(short, ladder[ladder.index(short) + 1])
    )
    while size <= most and surplus(size, -1) < 0:
        stable, size = size + 1 if surplus(size) < 0 else stable, size + 1
    return first, stable if stable <= most else None


def lowest_threshold(
    design: Design, nulls: list[Known], bound: float, executor: Executor | None
) -> Calibration:
    """Type I error falls as the first criterion's threshold rises, so bisect."""
    first, *others = design.success.criteria

    def at(threshold: float) -> Design:
        criteria = attrs.evolve(first, probability=threshold), *others
        return design.replace(success=Success.read([each.to_dict() for each in criteria]))

    with progress("thresholds") as advance:
        tried = functools.partial(_calibrated, "threshold", at, nulls, bound, executor, advance)
        steps = range(1, _THRESHOLD_STEPS)
        place = bisect.bisect_left(steps, True, key=lambda k: _holds(tried(k / _THRESHOLD_STEPS)))
        return _required(tried(steps[min(place, len(steps) - 1)] / _THRESHOLD_STEPS))


def largest_discount(
    design: Design, nulls: list[Known], bound: float, executor: Executor | None
) -> Calibration:
    """Type I error need not rise with the discount, so go down from 1."""
    if not any(arm.prior.historical for arm in design.arms):
        raise InputError("neither arm has a history, so there is no discount to calibrate")

    def first_of(thousandths: Iterable[int]) -> Calibration:
        for each in thousandths:
            if _holds(result := tried(each / 1000)):
                break
        return result

    with progress("discounts") as advance:
        tried = functools.partial(
            _calibrated, "discount", design.given, nulls, bound, executor, advance
        )
        rough = round(_required(first_of(range(1000, -1, -10))).value * 1000)
        return first_of(range(min(rough + 9, 1000), rough - 1, -1))


def _holds(result: Calibration) -> bool:
    return result.type_one_error.value <= result.bound


def _required(result: Calibration) -> Calibration:
    if not _holds(result):
        raise UndefinedError(
            f"no {result.varied} holds type I error to {result.bound:g}: at {result.value:g} it "
            f"is still {result.type_one_error}"
        )
    return result


def _calibrated(
    varied: str,
    build: Callable[[float], Design],
    nulls: list[Known],
    bound: float,
    executor: Executor | None,
    advance: Callable[[], Any],
    value: float,
) -> Calibration:
    """The design at `value`, with its largest type I error over the control's range in `nulls`."""
    design = build(value)
    arm = design.arms[0]

    def spread(low: float, high: float, count: int) -> list[Known]:
        control = Known({arm.model.parameters[0]: np.linspace(low, high, count)})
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
