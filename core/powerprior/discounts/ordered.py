"""Discounts that rise from the oldest study to the newest.

    (a_1, a_2 - a_1, ..., 1 - a_K) ~ Dirichlet(concentration).

Stick-breaking turns those steps into independent Beta variables, which is what a rule integrates.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import attrs
import numpy as np
from scipy import special

from powerprior.basics import fields
from powerprior.basics.arrays import Array
from powerprior.discounts.independent import as_shape, as_upper
from powerprior.discounts.interface import DiscountRule
from powerprior.discounts.learning import Learning
from powerprior.discounts.problem import Problem, Weighted
from powerprior.distributions.base import Distribution
from powerprior.distributions.beta import Beta
from powerprior.errors import InputError
from powerprior.interfaces.study import study_index, study_names
from powerprior.quadrature.interface import Integral, Integrand
from powerprior.quadrature.prior import FLOOR, DiscountPrior, beta_prior
from powerprior.quadrature.product import Product
from powerprior.quadrature.quasi_monte_carlo.conditional import conditional_marginal
from powerprior.quadrature.quasi_monte_carlo.rule import QuasiMonteCarlo


def _as_order(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str | Set | Mapping) or not isinstance(value, Iterable):
        raise InputError(f"{name} must list the studies from oldest to newest, got {value!r}")
    return tuple(value)


def _as_concentration(name: str, value: Any) -> float | tuple[float, ...]:
    return tuple(as_shape(name, v) for v in value) if np.ndim(value) else as_shape(name, value)


@attrs.frozen
class Ordered(DiscountRule):
    """An older study counts no more than a newer one. The steps have a Dirichlet prior.

    Args:
        order: The studies' labels, from oldest to newest. For studies with no labels, their
            positions in the history, counted from 0.
        concentration: The Dirichlet parameter of each step from 0, through the discounts, to 1:
            one number for all, or one more than there are studies.
        upper: Truncates the prior, so that no discount exceeds it.

    Raises:
        InputError: `order` is empty, `concentration` has the wrong length, or a number is out of
            range. An order that does not match the history is refused when the prior is built.

    Examples:
        >>> history = [{"events": 30, "n": 60}, {"events": 25, "n": 90}]
        >>> current = {"events": 14, "n": 50}
        >>> fit = pp.fit("beta-binomial", historical=history, current=current)
        >>> [round(a.mean(), 3) for a in fit.given(pp.Ordered([0, 1])).discounts]
        [0.311, 0.684]
    """

    name = "ordered"
    is_prior = True

    order: Sequence[str | int] = fields.checked(_as_order, ())
    concentration: float | Sequence[float] = fields.checked(_as_concentration, 1.0)
    upper: float = attrs.field(default=1.0, kw_only=True, converter=as_upper)

    def __attrs_post_init__(self) -> None:
        if not self.order:
            raise InputError("an ordered discount needs order: the studies, from oldest to newest")
        if isinstance(self.concentration, tuple) and len(self.concentration) != len(self.order) + 1:
            raise InputError(
                f"concentration needs {len(self.order) + 1} entries for {len(self.order)} studies, "
                f"got {len(self.concentration)}"
            )

    @property
    def _steps(self) -> Array:
        return np.full(len(self.order) + 1, self.concentration)

    def _ranks(self, problem: Problem) -> Array:
        """Each historical study's rank, with 0 the oldest."""
        studies = problem.historical
        by_position = all(study.study is None for study in studies) and all(
            isinstance(entry, int | np.integer) for entry in self.order
        )
        places = list(self.order) if by_position else [study_index(studies, s) for s in self.order]
        if sorted(places) != list(range(len(studies))):
            valid = map(str, range(len(studies))) if by_position else study_names(studies)
            raise InputError(
                f"order must name each historical study once ({', '.join(valid)}), "
                f"got {list(self.order)}"
            )
        return np.argsort(places)

    def _learning(self, problem: Problem, pivot: int) -> _Sticks:
        ranks = self._ranks(problem)
        steps = self._steps
        # Under truncation the last step's own factor moves into the integrand.
        used = steps if self.upper == 1 else np.append(steps[:-1], 1.0)
        below, above = used.cumsum(), used[::-1].cumsum()[::-1]
        shapes = [(below[k], used[k + 1]) for k in range(pivot)]
        shapes += [(below[pivot], above[pivot + 1])]
        shapes += [(used[k], above[k + 1]) for k in range(pivot + 1, len(ranks))]
        priors = [beta_prior(*pair) for pair in shapes]
        if self.upper < 1:
            from scipy import stats

            priors[pivot] = DiscountPrior(stats.beta(*shapes[pivot], scale=self.upper))
        fixed = np.zeros(len(ranks))
        return _Sticks(problem, tuple(priors), ranks, fixed, pivot=pivot, steps=steps)

    def check(self, problem: Problem) -> None:
        self._learning(problem, len(self.order) - 1).check()

    def apply(self, problem: Problem) -> Weighted:
        # From the oldest study up, small discounts are nearly sums, which suits sampling.
        is_long = len(self.order) > Product.most_discounts
        first = self._learning(problem, 0 if is_long else len(self.order) - 1)
        result = first.solve()
        problem = result.problem  # a numerical model is by now tabulated for these discounts
        # A rule resolves only its own variables, so let each discount be one of them in turn.
        marginals, error = [], result.error
        for rank in first.sources:
            if rank == first.pivot and result.discounts:
                marginals.append(result.discounts[rank])
            else:
                marginal, own_error = self._learning(problem, rank).pivot_marginal()
                marginals.append(marginal)
                error = max(error, own_error + result.posteriors.error)
        return attrs.evolve(result, discounts=tuple(marginals), error=error)

    def priors(self, problem: Problem) -> tuple[Distribution, ...]:
        if self.upper < 1:
            return tuple(
                self._learning(problem, k).pivot_marginal()[0] for k in self._ranks(problem)
            )
        below, total = self._steps.cumsum(), self._steps.sum()
        return tuple(Beta(below[rank], total - below[rank]) for rank in self._ranks(problem))

    def without(self, problem: Problem, index: int) -> Ordered:
        ranks, names = self._ranks(problem), study_names(problem.historical)
        order = tuple(names[place] for place in np.argsort(ranks) if place != index)
        # Joining the two steps beside the study leaves the others' joint prior as it was.
        steps = np.add.reduceat(self._steps, np.delete(np.arange(len(names) + 1), ranks[index] + 1))
        return attrs.evolve(self, order=order, concentration=tuple(steps))

    @classmethod
    def examples(cls, studies: int) -> list[Ordered]:
        order, steps = tuple(range(studies)), tuple(np.linspace(1, 2, studies + 1))
        # Longer histories take seconds, and go through no other code of this rule.
        return [cls(order), cls(order[::-1], steps, upper=0.6)] if studies < 3 else []

    def __str__(self) -> str:
        steps = ", ".join(f"{step:.10g}" for step in self._steps)
        limit = f" up to {self.upper:.10g}" if self.upper < 1 else ""
        return f"ordered {' <= '.join(map(str, self.order))}, prior Dirichlet({steps}){limit}"


@attrs.frozen(eq=False, slots=False, kw_only=True)
class _Sticks(Learning):
    """The Dirichlet as independent Beta variables, one for each rank (`sources`).

    The pivot's variable is its discount. An older study takes a share of the next one's discount,
    and a newer study a share of the room that the one before it leaves.
    """

    pivot: int
    steps: Array

    @property
    def _upper(self) -> float:
        return self.priors[self.pivot].range[1]

    def discounts(self, variables: Array) -> Array:
        pivot = self.pivot
        ranked = np.empty(variables.shape[::-1])
        ranked[pivot], taken = variables[:, pivot], np.zeros(len(variables))
        for rank in range(pivot - 1, -1, -1):
            ranked[rank] = np.maximum(ranked[rank + 1] * variables[:, rank], FLOOR)
        for rank in range(pivot + 1, len(ranked)):
            taken += (1 - taken) * variables[:, rank]
            ranked[rank] = ranked[pivot] + (self._upper - ranked[pivot]) * taken
        return np.asarray(np.maximum(ranked, FLOOR)[self.sources].T)

    def log_value(self, variables: Array, complements: Array) -> Array:
        logs = super().log_value(variables, complements)
        if self._upper == 1:
            return logs
        newest = self.discounts(variables).max(axis=1)
        return np.asarray(logs + (self.steps[-1] - 1) * np.log1p(-newest) - self._log_truncation)

    @functools.cached_property
    def _log_truncation(self) -> float:
        """Log of the mean of the last step's factor under the variables' priors."""
        below, last = self.steps[:-1].sum(), self.steps[-1]
        kept = beta_prior(below, last, self._upper).log_mass + special.betaln(below, last)
        return float(kept + np.log(below) - below * np.log(self._upper))

    @property
    def sizes(self) -> Array:
        if self.pivot:  # the history as a whole vanishes only with it, if it is the newest study
            return np.asarray(np.eye(len(self.priors))[self.pivot])
        own = [self.problem.model.size(study) for study in self.problem.historical]
        by_rank = np.bincount(self.sources, [1.0 if size is None else size for size in own])
        return np.asarray(by_rank[::-1].cumsum()[::-1])  # each step raises every newer discount

    @property
    def _is_sampled(self) -> bool:
        rule = self.problem.settings.quadrature
        many = len(self.priors) > Product.most_discounts
        return many and (rule is None or isinstance(rule, QuasiMonteCarlo))

    @property
    def integrand(self) -> Integrand:
        return attrs.evolve(super().integrand, wants_marginals=not self._is_sampled)

    def marginals(self, integral: Integral) -> tuple[Distribution, ...]:
        return integral.marginals  # by rank, and only the pivot's is a discount

    def pivot_marginal(self) -> tuple[Distribution, float]:
        """The distribution of the pivot's discount, and its error."""
        if not self._is_sampled:
            integral = self.integrate(self.integrand)[1]
            return integral.marginals[self.pivot], integral.error
        settings = self.problem.settings
        marginal, error = conditional_marginal(
            self.integrand, self.pivot, settings.allowed, settings.seed
        )
        settings.require(error, "an ordered discount's distribution")
        return marginal, error
