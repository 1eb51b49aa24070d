"""Rules that give all the historical studies one discount.

    shared   a_1 = ... = a_K = a, with a prior for a
    robust   p(theta) = weight p(theta | a = upper) + (1 - weight) p0(theta)

The second has the form of the robust mixture of Schmidli et al. (2014), with a power prior for its
informative part.
"""

from __future__ import annotations

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array
from powerprior.discounts.independent import Learned, as_upper
from powerprior.discounts.interface import DiscountRule
from powerprior.discounts.learning import Learning
from powerprior.discounts.problem import Problem, Weighted
from powerprior.distributions.atoms import Atoms
from powerprior.distributions.base import Distribution


@attrs.frozen
class Shared(Learned):
    """One learned discount for all studies.

    Args:
        alpha: The first shape of its Beta prior, or a distribution, as in `Learned`.
        beta: The second shape.
        upper: Truncates the prior, so that the discount does not exceed it.

    Raises:
        InputError: As for `Learned`.

    Examples:
        >>> history = [{"events": 30, "n": 60}, {"events": 25, "n": 90}]
        >>> current = {"events": 14, "n": 50}
        >>> fit = pp.fit("beta-binomial", historical=history, current=current)
        >>> [round(a.mean(), 3) for a in fit.given(pp.Shared()).discounts]
        [0.519, 0.519]
    """

    name = "shared"

    def learning(self, problem: Problem) -> Learning:
        studies = len(problem.historical)
        return Learning(problem, (self.prior,), np.zeros(studies, int), np.zeros(studies))


@attrs.frozen
class Robust(DiscountRule):
    """The robust mixture prior: all studies are borrowed in full, or none is.

    Args:
        weight: The prior probability of full borrowing. The baseline, which must be proper, has
            the rest.
        upper: The discount that full borrowing stands for.

    Raises:
        InputError: `weight` is outside [0, 1], or `upper` is outside (0, 1].

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> round(fit.given(pp.Robust(0.5)).discounts[0].mean(), 3)  # P(borrowing | data)
        0.752
    """

    name = "robust"
    is_prior = True
    weight_option = "weight"

    weight: float = fields.checked(fields.as_fraction, 0.5)
    upper: float = attrs.field(default=1.0, kw_only=True, converter=as_upper)

    @property
    def _probabilities(self) -> Array:
        return np.array([1 - self.weight, self.weight])

    def check(self, problem: Problem) -> None:
        if 0 < self.weight < 1:
            problem.require_proper_baseline("the robust mixture")

    def apply(self, problem: Problem) -> Weighted:
        rows = np.outer([0, self.upper], np.ones(len(problem.historical)))
        return problem.among(rows, self._probabilities)

    def priors(self, problem: Problem) -> tuple[Distribution, ...]:
        possible = self._probabilities > 0
        prior = Atoms(np.array([0, self.upper])[possible], self._probabilities[possible])
        return (prior,) * len(problem.historical)

    @classmethod
    def examples(cls, studies: int) -> list[Robust]:
        return [cls(), cls(0.8, upper=0.6)]

    def __str__(self) -> str:
        return (
            f"robust, prior probability {self.weight:.10g} on a discount of {self.upper:.10g} "
            "and the rest on 0"
        )
