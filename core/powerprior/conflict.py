"""The prior-predictive check for conflict between the history and the current data."""

from __future__ import annotations

import attrs
import numpy as np

from powerprior import hyper as hypers
from powerprior.belief import Printable
from powerprior.discounts.problem import Problem
from powerprior.errors import UndefinedError

#: The chance that data which do come from the pooled prior are said to conflict, at most.
LEVEL = 0.05


@attrs.frozen(repr=False)
class Conflict(Printable):
    """The current outcome that lies furthest out in the predictive at full borrowing."""

    outcome: str
    #: "lower" or "upper", and the probability of that tail, the observed value included.
    side: str
    probability: float
    #: The tail probability below which the studies conflict.
    threshold: float

    @property
    def found(self) -> bool:
        """Whether the studies conflict."""
        return self.probability < self.threshold

    def __str__(self) -> str:
        size = f"{self.probability:.2g}" if self.probability > 1e-100 else "below 1e-100"
        tail = f"the {self.side} prior-predictive tail probability of {self.outcome} is {size}"
        if self.found:
            return f"The historical and current studies conflict: with full borrowing, {tail}."
        return f"The current data are in line with the history: with full borrowing, {tail}."


def check_conflict(problem: Problem) -> Conflict:
    """Compare the current data with their predictive when the history has full weight."""
    model = problem.model
    current = [study for study in problem.current if model.size(study) != 0]
    if not current or all(model.size(study) == 0 for study in problem.historical):
        raise UndefinedError("the check needs both historical and current data")
    hyper = hypers.batched(model, problem.prior_at(np.ones(len(problem.historical))), 1)
    if not np.all(model.can_learn(hyper)):
        raise problem.improper("the check needs a proper baseline, or more history")
    tails = []
    for study in current:
        predictives = hypers.predictives(model, hyper, np.ones(1), study)
        observed = model.outcomes(study)
        for name, predictive in predictives.items():
            tail, side = predictive.cdf(observed[name]), "lower"
            if tail > 0.5:
                upper = predictive.sf(observed[name] - predictive.discrete)
                tail, side = min((tail, side), (upper, "upper"))
            tails.append((tail, side, name))
    if not tails:
        raise UndefinedError("the history predicts none of the current outcomes")
    tail, side, name = min(tails)
    return Conflict(name, side, tail, LEVEL / 2 / len(tails))
