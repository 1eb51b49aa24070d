"""What a law is, and the comparisons that laws are written with."""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Values

#: Two closed forms agree to this, and a closed form agrees with a numerical integral to that.
EXACT = 1e-8
INTEGRATED = 1e-6
#: A random comparison allows this many standard errors: a false alarm in about 1e9 tries.
STANDARD_ERRORS = 6.0


class Broken(Exception):
    """The law does not hold."""


class Skip(Exception):
    """The law cannot run, for the reason given."""


@attrs.frozen
class Law:
    """A function whose name and docstring state a law, and that raises where it is broken."""

    run: Callable[[Any], None]
    likely_cause: str

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def statement(self) -> str:
        return inspect.getdoc(self.run) or self.name


def law(likely_cause: str) -> Callable[[Callable[[Any], None]], Law]:
    return lambda run: Law(run, likely_cause)


@contextlib.contextmanager
def given(inputs: str) -> Iterator[None]:
    """Name the input in whatever goes wrong inside."""
    try:
        yield
    except Exception as error:
        error.add_note(inputs)
        raise


def require(condition: Values, problem: str) -> None:
    if not np.all(condition):
        raise Broken(problem)


def agree(
    what: str, found: Values, expected: Values, tolerance: Values = EXACT, *, by: str = "expected"
) -> None:
    """Require an absolute difference within `tolerance`. NaN agrees with nothing."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    if expected.ndim and found.shape != expected.shape:
        raise Broken(f"{what} has shape {found.shape}, expected {expected.shape}")
    found, expected, tolerance = (
        x.ravel() for x in np.broadcast_arrays(found, expected, tolerance)
    )
    gaps = np.where(found == expected, 0, np.abs(found - expected))
    wrong = (gaps != 0) & ~((gaps <= tolerance) & np.isfinite(gaps))
    if wrong.any():
        worst = np.where(wrong, gaps, 0).argmax()
        raise Broken(
            f"{what} is {found[worst]:.10g}, {by} {expected[worst]:.10g}: "
            f"off by {gaps[worst]:.2g}, allowed {tolerance[worst]:.2g}"
        )


def agree_on_average(what: str, sample: Values, expected: float, slack: float = EXACT) -> None:
    """Require that a light-tailed sample has the expected mean, within its random error."""
    error = np.std(sample) / math.sqrt(len(sample))
    agree(what, np.mean(sample), expected, STANDARD_ERRORS * error + slack)


def require_uniform(what: str, probabilities: Values) -> None:
    """Require that the values of a cdf at draws from it look uniform."""
    size, scores = len(probabilities), special.ndtri(probabilities).clip(-6, 6)
    error = 1 / math.sqrt(size)
    agree(f"the mean normal score of {what}", scores.mean(), 0, STANDARD_ERRORS * error)
    agree(f"the SD of the normal scores of {what}", scores.std(), 1, STANDARD_ERRORS * error / 1.4)
    # The Dvoretzky-Kiefer-Wolfowitz bound, at the same level.
    ranks = (np.arange(size) + 0.5) / size
    agree(f"the cdf at a quantile of {what}", np.sort(probabilities), ranks, 3.3 * error)
