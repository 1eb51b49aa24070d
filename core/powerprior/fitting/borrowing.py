"""How much a fit borrowed: the posterior's size, less that of the posterior without the history.

    by moments          size(p(theta | D, D0)) - size(p(theta | D))
    by variance ratio   n (var(theta | D) / var(theta | D, D0) - 1), for the current size n

The second is from FDA's guidance on Bayesian statistics in device trials (2010).

A distribution's size by moments is that of the conjugate prior with its mean and variance. Sizes
add under conjugate updating, so at fixed discounts the difference is the history's weighted size.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from powerprior.basics.content import Block, Detail, Facts, Missing, Printable, Text
from powerprior.basics.text import number
from powerprior.discounts.problem import Problem
from powerprior.distributions.atoms import Simulated
from powerprior.distributions.base import Distribution
from powerprior.distributions.density import Density
from powerprior.distributions.smoothed import Smoothed
from powerprior.errors import UnsupportedError
from powerprior.fitting.joint import JointDistribution
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import Study

MOMENTS, VARIANCE_RATIO = "moments", "variance ratio"
_BY_MOMENTS = (
    "By moments, what was borrowed is the posterior's size less that of the posterior without "
    "borrowing. At fixed discounts it is the weighted size of the history. "
)
_BY_RATIO = (
    "By the variance ratio, the size in all is the current size times the ratio of posterior "
    "variances without and with borrowing, here {}. That also reflects how the history moved the "
    "estimate, and can exceed the history's size. Borrowing is negative if the history widened the "
    "posterior."
)
Predict = Callable[[Study], dict[str, Distribution]]


class Precision(NamedTuple):
    """A parameter's variance, and its size by moments. That is None if the model has none."""

    variance: float
    size: float | None

    @classmethod
    def of(
        cls,
        model: Model,
        parameter: str,
        theta: Distribution,
        predict: Predict | None = None,
    ) -> Precision:
        """`theta` is the parameter's distribution, and `predict` gives a new study's."""
        size = None
        with np.errstate(all="ignore"), contextlib.suppress(UnsupportedError):
            variance = float(theta.unchecked.var())
            size = moment_size(model, parameter, theta, predict)
        return cls(variance, size)


def moment_size(
    model: Model, parameter: str, theta: Distribution, predict: Predict | None
) -> float:
    """The size of the conjugate prior with the moments of `theta`. NaN if those are not finite."""
    first = model.parameters[0]
    if parameter != first and not {parameter, first} <= set(model.simplex or ()):
        raise UnsupportedError(f"a size by moments is that of {first}, not of {parameter}")
    mean, variance = theta.unchecked.mean(), np.float64(theta.unchecked.var())
    is_known = 0 < variance < math.inf
    if model.supports("moment_size"):
        return float(model.moment_size(mean, variance)) if is_known else math.nan
    if isinstance(theta, Density) and theta.unit_variance is not None:
        return float(theta.unit_variance / variance) if is_known else math.nan
    if first in model.outcome_fields and not isinstance(theta, Smoothed) and predict is not None:
        # One unit's outcome estimates theta, and varies by its own noise and by the prior.
        unit = predict(model.planned(1))[first]
        if isinstance(unit, Simulated):
            raise model.lacks("moment_size")
        return float(unit.unchecked.var() / variance - 1) if is_known else math.nan
    # The mean of one unit's sampling variance, from those two moments alone.
    low, high = theta.support()
    step = min(np.sqrt(variance), (mean - low) / 2, (high - mean) / 2)
    below, at, above = 1 / model.fisher_information(mean + step * np.array([-1, 0, 1]))
    size = at / variance + (below - 2 * at + above) / (2 * step**2)
    return float(size) if is_known else math.nan


@attrs.frozen(repr=False, kw_only=True)
class Borrowing(Printable):
    """The effective sample size that the history added to a fit. An undefined figure is None.

    Attributes:
        borrowed: What the history added, in `unit`. It is negative if the history widened the
            posterior.
        method: How that was measured: by "moments" or, if the model has no such size, "variance
            ratio".
        variance_ratio: The posterior variance without borrowing, over that with it.
        current: The size of the current data, in `unit`.
        unit: What the sizes count, such as patients.
        reason: Why `borrowed` is None, if it is.
    """

    borrowed: float | None
    method: str
    variance_ratio: float | None
    current: float | None
    unit: str
    reason: str | None = None

    @classmethod
    def between(cls, problem: Problem, alone: Precision | None, after: Precision) -> Borrowing:
        """From the posteriors without and with borrowing. The first is None if it is improper."""
        model, borrowed, ratio, reason = problem.model, None, None, None
        sizes = [model.size(study) for study in problem.current]
        current = None if None in sizes else float(sum(filter(None, sizes)))
        if not problem.has_current:
            reason = "there are no current data to compare with"
        elif alone is None:
            reason = "the fit without borrowing needs a proper baseline"
        elif not (0 < alone.variance < math.inf and 0 < after.variance < math.inf):
            reason = "a posterior variance is not a finite, positive number"
        else:
            ratio = alone.variance / after.variance
            if after.size is not None and alone.size is not None:
                borrowed = after.size - alone.size
            elif current is not None:
                borrowed = current * (ratio - 1)
            else:
                reason = f"the model does not know the current study's size in {model.size_unit}"
        return cls(
            borrowed=borrowed,
            method=VARIANCE_RATIO if after.size is None else MOMENTS,
            variance_ratio=ratio,
            current=current,
            unit=model.size_unit,
            reason=reason,
        )

    @property
    def total(self) -> float | None:
        """The current data's size plus what was borrowed."""
        if self.borrowed is None or self.current is None:
            return None
        return self.current + self.borrowed

    @property
    def by_variance_ratio(self) -> float | None:
        """What was borrowed by FDA's 2010 measure: the current size times the ratio, less it.

        It also reflects how the history moved the estimate, and can exceed the history's size.
        """
        if self.variance_ratio is None or self.current is None:
            return None
        return self.current * (self.variance_ratio - 1)

    def to_dict(self) -> dict[str, float | str | None]:
        """The same content as plain numbers and text."""
        derived = {"total": self.total, "by_variance_ratio": self.by_variance_ratio}
        return attrs.asdict(self) | derived

    def blocks(self) -> Iterator[Block]:
        facts = {"Effective sample size": str(self)}
        if self.method == MOMENTS and self.by_variance_ratio is not None:
            facts["  by variance ratio"] = f"{number(self.by_variance_ratio)} borrowed"
        yield Facts(facts)
        if self.variance_ratio is not None:
            meaning = _BY_MOMENTS * (self.method == MOMENTS) + _BY_RATIO
            own = f"The current size is {number(self.current)}. " * (self.current is not None)
            yield Detail(Text(own + meaning.format(number(self.variance_ratio)), "note"))
        if self.reason:
            yield Detail(Missing("Effective sample size borrowed", self.reason))

    def __str__(self) -> str:
        if self.variance_ratio is None:
            return f"undefined: {self.reason}"
        if self.borrowed is None:
            return f"{number(self.variance_ratio)} times the current data (by variance ratio)"
        total = "" if self.total is None else f", {number(self.total)} in all"
        return f"{number(self.borrowed)} {self.unit} borrowed{total} (by {self.method})"


def borrowing(fit: JointDistribution, parameter: str | None = None) -> Borrowing:
    """The effective sample size that a fit's history added to one parameter."""
    name, weighted = fit.model.parameter(parameter), fit.weighted
    name = fit.model.ratio_term(name) or name
    return borrowing_of(
        fit.problem, name, fit.parameters[name], weighted.predictives, weighted.discounts
    )


def borrowing_of(
    problem: Problem,
    name: str,
    posterior: Distribution,
    predict: Predict | None,
    discounts: Sequence[Distribution],
) -> Borrowing:
    """The same from the parameter's posterior, of which only the moments count."""
    model, without = problem.model, problem.marginal_at(0.0, name)
    alone = (
        None
        if without is None
        else Precision.of(model, name, without, lambda study: problem.at(0.0).predictives(study))
    )
    after = Precision.of(model, name, posterior, predict)
    found = Borrowing.between(problem, alone, after)
    if after.size is None or found.borrowed is None:
        return found
    sizes: list[Any] = [model.size(study) for study in problem.historical]
    if model.supports("moment_size"):
        # Such a size may count a planned study's patients, who are not followed as the history's.
        full = Precision.of(model, name, problem.marginal_at(1.0, name) or posterior)
        added = (full.size or 0) - after.size + found.borrowed
        if None not in sizes and added > 0:
            found = attrs.evolve(found, borrowed=found.borrowed * sum(sizes) / added)
    ranges = [each.support() for each in discounts]
    if None not in sizes and all(low == high for low, high in ranges):
        # The same number, with the digits that a difference of two large sizes loses.
        return attrs.evolve(found, borrowed=float(np.dot([low for low, _ in ranges], sizes)))
    return found
