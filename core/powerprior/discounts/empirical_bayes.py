"""The discounts under which the current data are most probable."""

from __future__ import annotations

import attrs
import numpy as np

from powerprior.arrays import Array
from powerprior.discounts.independent import Learned, as_upper
from powerprior.discounts.interface import DiscountRule
from powerprior.discounts.maximum import maximize
from powerprior.discounts.problem import Problem
from powerprior.discounts.sums import Sums
from powerprior.discounts.weighted import Weighted
from powerprior.errors import UndefinedError
from powerprior.quadrature.interface import LEAST_ERROR
from powerprior.quadrature.prior import FLOOR


@attrs.frozen
class EmpiricalBayes(DiscountRule):
    """Fixes the discounts at the global maximum of m(D | a), with each in [0, `upper`].

    Studies that the evidence cannot tell apart get equal discounts. The fit's `log_evidence` is
    that maximum, which overstates the evidence that a prior would have.
    """

    name = "empirical-bayes"

    upper: float = attrs.field(default=1.0, kw_only=True, converter=as_upper)

    def check(self, problem: Problem) -> None:
        Learned(upper=self.upper).check(problem)

    def apply(self, problem: Problem) -> Weighted:
        if not problem.has_current:
            raise UndefinedError("empirical Bayes needs current data to choose the discounts")
        studies = len(problem.historical)
        sums = Sums.of(problem, np.arange(studies), np.zeros(studies))
        groups = _groups(problem, sums)

        def log_evidence(points: Array) -> Array:
            discounts = np.maximum(points * self.upper, FLOOR)[:, groups]
            return sums.log_marginal_at(discounts) if sums else problem.log_marginal(discounts)

        best, doubt = maximize(log_evidence, groups.max() + 1, on_chains=sums is not None)
        result = problem.at(best[groups] * self.upper)
        error = max(LEAST_ERROR, np.abs(doubt).max())
        if doubt.any():
            other = problem.at((best + doubt)[groups] * self.upper)
            for name in problem.model.parameters:
                first, second = result.marginal(name).figures, other.marginal(name).figures
                error = max(error, first.distance(second) / first.spread)
        problem.settings.require(error, "the search for the maximum of a flat evidence")
        return attrs.evolve(result, error=float(error))

    @classmethod
    def examples(cls, studies: int) -> list[EmpiricalBayes]:
        return [cls(), cls(upper=0.6)]

    def __str__(self) -> str:
        return "empirical Bayes" + (f" up to {self.upper:.10g}" if self.upper < 1 else "")


def _groups(problem: Problem, sums: Sums | None) -> Array:
    """A number for each study, equal for those that act alike, and independent of their order.

    With an additive statistic the numbers rise with the studies' means.
    """
    if sums:
        return np.unique(sums.places.round(13), return_inverse=True)[1]
    model = problem.model
    keys = [
        repr([np.asarray(field).tolist() for field in model.update(model.initial(), study, 1.0)])
        if model.size(study) != 0
        else ""
        for study in problem.historical
    ]
    keys = [key or max(keys) for key in keys]
    return np.unique(keys, return_inverse=True)[1]
