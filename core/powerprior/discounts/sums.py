"""The evidence as a function of the history's weighted statistic, where that has two dimensions."""

from __future__ import annotations

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.discounts.problem import Problem
from powerprior.interfaces import hyper as hypers
from powerprior.interfaces.likelihood import Study
from powerprior.quadrature.interface import Plane


@attrs.frozen(eq=False)
class Sums:
    """Any weighted sum of the studies equals a weighted sum of the two with the extreme means.

    So the model's own `update` maps sums to hyperparameters, and no sum can leave its range.
    """

    problem: Problem
    #: The hyperparameters after the studies whose discounts are fixed.
    start: hypers.Hyper
    #: The free studies' indices, their weights, and their means scaled to [0, 1].
    free: Array
    weights: Array
    places: Array

    @classmethod
    def of(cls, problem: Problem, free: Array, fixed: Array) -> Sums | None:
        """`fixed` is 0 at the `free` studies. None if the model has no additive statistic."""
        model, studies = problem.model, [problem.historical[index] for index in free]
        used = np.array([model.size(study) != 0 for study in studies])
        if not (model.supports("additive_statistic") and used.any()):
            return None
        first = studies[used.argmax()]
        statistics = [
            model.additive_statistic(s if u else first) for s, u in zip(studies, used, strict=True)
        ]
        weights, means = np.array(statistics, float).T
        places = (means - means.min()) / (np.ptp(means) or 1)
        # An empty study gets a weight too small to count, which spares the rules a special case.
        weights = np.where(used, weights, weights.min() * 1e-30)
        return cls(problem, problem.prior_at(fixed), free, weights, places)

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
        studies, discounts = self._stand_ins(totals, places)
        return np.asarray(hypers.log_evidence(self.problem.model, self.start, studies, discounts)).T

    def _stand_ins(self, totals: Array, places: Array) -> tuple[list[Study], Array]:
        ends, discounts = self._extremes(totals, places)
        return [self.problem.historical[index] for index in self.free[ends]], discounts

    def _extremes(self, totals: Array, places: Array) -> tuple[Array, Array]:
        """The two extreme studies, and the discounts for them that give these sums."""
        real = np.flatnonzero(self.weights > self.weights.max() * 1e-29)
        ends = real[[self.places[real].argmin(), self.places[real].argmax()]]
        places = np.minimum(np.maximum(places, 0), 1)
        return ends, np.array([totals * (1 - places), totals * places]).T / self.weights[ends]

    def log_marginal(self, totals: Array, places: Array) -> Array:
        problem, (studies, discounts) = self.problem, self._stand_ins(totals, places)
        hyper = hypers.updated(problem.model, self.start, studies, discounts)
        logs = problem.log_evidence_under(hyper)
        return np.asarray(logs + np.zeros(discounts.shape[:-1])).T

    def log_marginal_at(self, discounts: Array) -> Array:
        """At rows of discounts for the free studies."""
        totals = discounts @ self.weights
        return self.log_marginal(totals, discounts @ (self.weights * self.places) / totals)

    def nodes(self, totals: Array, places: Array) -> Array:
        ends, discounts = self._extremes(totals, places)
        nodes = np.zeros((len(totals), len(self.free)), order="F")
        nodes[:, ends[0]] += discounts[:, 0]
        nodes[:, ends[1]] += discounts[:, 1]
        return nodes
