"""The headline measure of borrowing: how far the history narrowed the posterior."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import attrs
import numpy as np

from powerprior.belief import Printable
from powerprior.discounts.problem import Problem
from powerprior.distributions.base import Distribution
from powerprior.text import number

if TYPE_CHECKING:
    from powerprior.power_prior import Fit


@attrs.frozen(repr=False)
class Borrowing(Printable):
    """The effective sample size from the ratio of posterior variances.

    A figure that is undefined is None, and `reason` says why.
    """

    #: The posterior variance without borrowing, over that with it.
    variance_ratio: float | None
    #: The size of the current data, in `unit`.
    current: float | None
    unit: str
    reason: str | None = None

    @classmethod
    def between(cls, problem: Problem, without: float | None, variance: float) -> Borrowing:
        """From the two posterior variances. The first is None if that posterior is improper."""
        model, ratio, reason = problem.model, None, None
        sizes = [model.size(study) for study in problem.current]
        current = None if None in sizes else float(sum(filter(None, sizes)))
        if not problem.has_current:
            reason = "there are no current data to compare with"
        elif without is None:
            reason = "the fit without borrowing needs a proper baseline"
        elif not (0 < without < math.inf and 0 < variance < math.inf):
            reason = "a posterior variance is not a finite, positive number"
        else:
            ratio = without / variance
            if current is None:
                reason = f"the model does not know the current study's size in {model.size_unit}"
        return cls(ratio, current, model.size_unit, reason)

    @property
    def total(self) -> float | None:
        """The size of a study that would give this variance with no history."""
        if self.variance_ratio is None or self.current is None:
            return None
        return self.current * self.variance_ratio

    @property
    def borrowed(self) -> float | None:
        """The part of `total` that the history added. It is negative if the posterior widened."""
        return None if self.total is None or self.current is None else self.total - self.current

    def to_dict(self) -> dict[str, float | str | None]:
        """The same content as plain numbers and text."""
        sizes = {"method": "variance ratio", "borrowed": self.borrowed, "total": self.total}
        return sizes | attrs.asdict(self)

    def __str__(self) -> str:
        if self.variance_ratio is None:
            return f"undefined: {self.reason}"
        if self.borrowed is None:
            return f"{number(self.variance_ratio)} times the current data (variance ratio)"
        return (
            f"{number(self.borrowed)} {self.unit} borrowed, {number(self.total)} in all "
            "(variance ratio)"
        )


def borrowing(fit: Fit, parameter: str | None = None) -> Borrowing:
    """The effective sample size of a fit: n times the ratio of variances, less n if borrowed."""
    name = fit.model.parameter(parameter)
    alone = at_one_discount(fit.problem, 0.0, name)
    with np.errstate(all="ignore"):
        without = None if alone is None else float(alone._var())
        return Borrowing.between(fit.problem, without, float(fit.parameters[name]._var()))


def at_one_discount(problem: Problem, discount: float, parameter: str) -> Distribution | None:
    """A parameter's posterior when every study has this discount, or None if it is improper."""
    hyper = problem.posterior_at(np.full(len(problem.historical), discount))
    return problem.model.marginal(hyper, parameter) if problem.model.is_proper(hyper) else None
