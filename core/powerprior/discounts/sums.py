"""The evidence as a function of the history's weighted statistic, where that has two dimensions.

    W = sum_k a_k w_k,   M = sum_k a_k w_k x_k / W,

for studies with weights w_k and means x_k. Then m(D | a) depends on a only through W and M.
"""

from __future__ import annotations

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.discounts.problem import Problem
from powerprior.quadrature.interface import Plane


@attrs.frozen(eq=False)
class Sums:
    """Any weighted sum of the studies equals a weighted sum of the two with the extreme means.

    So the model's own posteriors serve any sums, and no sum can leave its range.
    """

    problem: Problem
    #: The problem whose history is those two, on top of the studies whose discounts are fixed.
    pair: Problem
    #: The free studies' indices, their weights, and their means scaled to [0, 1].
    free: Array
    weights: Array
    places: Array
    #: The places of the two among the free studies.
    ends: Array

    @classmethod
    def of(cls, problem: Problem, free: Array, fixed: Array) -> Sums | None:
        """`fixed` is 0 at the `free` studies. None if the model has no additive statistic."""
        studies = [problem.historical[index] for index in free]
        used = np.array([problem.model.size(study) != 0 for study in studies])
        first = problem.bound.statistic(studies[used.argmax()]) if used.any() else None
        if first is None:
            return None
        pairs = zip(studies, used, strict=True)
        statistics = [problem.bound.statistic(study) if use else first for study, use in pairs]
        weights, means = np.array(statistics, float).T
        places = (means - means.min()) / (np.ptp(means) or 1)
        # An empty study gets a weight too small to count, which spares the rules a special case.
        weights = np.where(used, weights, weights.min() * 1e-30)
        real = np.flatnonzero(weights > weights.max() * 1e-29)
        ends = real[[places[real].argmin(), places[real].argmax()]]
        bound = problem.bound.only(free[ends].tolist(), fixed)
        pair = attrs.evolve(problem, historical=bound.historical, bound=bound)
        return cls(problem, pair, free, weights, places, ends)

    @property
    def plane(self) -> Plane:
        return Plane(self.weights, self.places, self.log_marginal, self.nodes)

    @property
    def unnormalized_plane(self) -> Plane:
        """The same times C(a). A study and its stand-in differ there by a constant factor."""
        alone = self.problem.log_normalizer(np.eye(len(self.problem.historical))[self.free])
        slopes = alone - self._log_normalizer(self.weights, self.places)
        return attrs.evolve(self.plane, log_value=self._log_joint, slopes=slopes)

    def _log_joint(self, totals: Array, places: Array) -> Array:
        return np.asarray(self.log_marginal(totals, places) + self._log_normalizer(totals, places))

    def _log_normalizer(self, totals: Array, places: Array) -> Array:
        return self.pair.log_normalizer(self._of_pair(totals, places)).T

    def _of_pair(self, totals: Array, places: Array) -> Array:
        """The discounts for the two extreme studies that give these sums."""
        places = np.minimum(np.maximum(places, 0), 1)
        return np.asarray(
            np.array([totals * (1 - places), totals * places]).T / self.weights[self.ends]
        )

    def log_marginal(self, totals: Array, places: Array) -> Array:
        return self.pair.log_marginal(self._of_pair(totals, places)).T

    def log_marginal_at(self, discounts: Array) -> Array:
        """At rows of discounts for the free studies."""
        totals = discounts @ self.weights
        return self.log_marginal(totals, discounts @ (self.weights * self.places) / totals)

    def nodes(self, totals: Array, places: Array) -> Array:
        ends, discounts = self.ends, self._of_pair(totals, places)
        nodes = np.zeros((len(totals), len(self.free)), order="F")
        nodes[:, ends[0]] += discounts[:, 0]
        nodes[:, ends[1]] += discounts[:, 1]
        return nodes
