"""The discounts under which the current data are most probable.

    a = argmax of m(D | a) over [0, upper] ** K,

as in Gravestock and Held (2017) for one study.
"""

from __future__ import annotations

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.discounts.independent import Learned, as_upper
from powerprior.discounts.interface import DiscountRule
from powerprior.discounts.problem import Problem, Weighted
from powerprior.discounts.sums import Sums
from powerprior.errors import UndefinedError
from powerprior.numerics.maximum import maximize
from powerprior.quadrature.interface import LEAST_ERROR
from powerprior.quadrature.prior import FLOOR


@attrs.frozen
class EmpiricalBayes(DiscountRule):
    """Fixes the discounts at the global maximum of m(D | a), with each in [0, `upper`].

    Studies that the evidence cannot tell apart get equal discounts. The fit's `log_evidence` is
    that maximum, which overstates the evidence that a prior would have.

    Args:
        upper: The largest discount to consider.

    Raises:
        InputError: `upper` is outside (0, 1].

    Examples:
        >>> history = [{"events": 30, "n": 60}, {"events": 25, "n": 90}]
        >>> current = {"events": 14, "n": 50}
        >>> fit = pp.fit("beta-binomial", historical=history, current=current)
        >>> [round(a.mean(), 3) for a in fit.given(pp.EmpiricalBayes()).discounts]
        [0.034, 1.0]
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
        groups = np.arange(studies) if problem.is_numerical else _groups(problem, sums)

        def log_evidence(points: Array) -> Array:
            discounts = np.maximum(points * self.upper, FLOOR)[:, groups]
            return sums.log_marginal_at(discounts) if sums else problem.log_marginal(discounts)

        if problem.is_numerical:
            from powerprior.discounts.numerical_maximum import numerical_maximum

            best, doubt = numerical_maximum(problem, self.upper)
        else:
            best, doubt = maximize(log_evidence, groups.max() + 1, on_chains=sums is not None)
        result = problem.at(best[groups] * self.upper)
        error = max(LEAST_ERROR, np.abs(doubt).max())
        if doubt.any():
            other = problem.at((best + doubt)[groups] * self.upper)
            for name in problem.model.parameters[: 1 if problem.is_numerical else None]:
                first, second = result.marginal(name).figures, other.marginal(name).figures
                error = max(error, first.distance(second) / first.spread)
        error = max(error, result.error) if problem.is_numerical else error + result.error
        source = "the search for the maximum of a flat evidence"
        problem.settings.require(error, source, problem.bound.aim)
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
        f"{model.bind([study]).condense(np.ones((1, 1)), ()).tolist()}{model.data(study)}"
        if model.size(study) != 0
        else ""
        for study in problem.historical
    ]
    keys = [key or max(keys) for key in keys]
    return np.unique(keys, return_inverse=True)[1]
