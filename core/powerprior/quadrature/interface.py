"""The interface that a quadrature rule implements.

For a positive f and independent priors p_k, a rule finds

    Z = integral of f(a) prod_k p_k(a_k) da,

and nodes a_i with weights w_i for which sum_i w_i g(a_i) is the mean of g under f p / Z.
"""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Iterable
from typing import ClassVar

import attrs
import numpy as np

from powerprior.basics.arrays import EPSILON, Array, log_sum, read_only
from powerprior.distributions.base import LEVELS, Distribution
from powerprior.distributions.mixture import Mixture
from powerprior.errors import InputError
from powerprior.quadrature.prior import DiscountPrior

#: No rule claims less: special functions and root finding are good to about this.
LEAST_ERROR = 1e-12


@attrs.frozen(eq=False)
class Integral:
    """A rule's answer: the integral, and the distribution that the normalized integrand defines."""

    #: Log of the mean of the integrand under the priors.
    log_value: float
    #: The discounts at each node, with shape (nodes, discounts).
    nodes: Array = attrs.field(converter=read_only)
    #: The nodes' weights. They total 1.
    weights: Array = attrs.field(converter=read_only)
    #: Each discount's distribution. An approximation that only serves as a check may have none.
    marginals: tuple[Distribution, ...] = ()
    #: The estimated error, and whether it is within the tolerance that was asked for.
    error: float = 0.0
    converged: bool = True
    #: Whether `nodes` have been through `Integrand.condense`.
    condensed: bool = False

    @classmethod
    def from_log_weights(
        cls, nodes: Array, log_weights: Array, marginals: tuple[Distribution, ...] = ()
    ) -> Integral:
        """From nodes and the logs of their terms in the sum."""
        log_value = float(log_sum(log_weights))
        weights = np.exp(log_weights - log_value)
        kept = slice(None) if weights.all() else weights > 0
        return cls(log_value, nodes[kept], weights[kept] / weights.sum(), marginals)


@attrs.frozen(eq=False)
class Plane:
    """An integrand that depends only on sum(a * weight) and sum(a * weight * place).

    Places lie in [0, 1]. Both functions take the total weight and the weighted mean of the places.
    """

    weights: Array
    places: Array
    log_value: Callable[[Array, Array], Array]
    #: Nodes that stand for those sums. They need not lie in [0, 1].
    nodes: Callable[[Array, Array], Array]
    #: The log integrand may also have the term sum(a * slope), which `log_value` leaves out.
    slopes: Array | None = None


def _no_gaps(estimate: Integral, check: Integral) -> Array:
    return np.zeros(0)


@attrs.frozen(eq=False)
class Integrand:
    """A positive function of independent discounts, to be averaged over their priors."""

    priors: tuple[DiscountPrior, ...]
    #: Takes a and 1 - a, each with shape (nodes, discounts), and gives the log at each node.
    log_value: Callable[[Array, Array], Array]
    #: The differences between two answers in what the caller will compute from their nodes.
    further_gaps: Callable[[Integral, Integral], Array] = _no_gaps
    plane: Plane | None = None
    #: How much data each discount weighs, in any unit: a hint at where the posterior may sit.
    sizes: Array | None = None
    #: Takes nodes and their weights, and gives each node's pull, 1 or more, on what is reported.
    influence: Callable[[Array, Array], Array] | None = None
    #: Shrinks nodes to the few numbers that the caller needs of them. A rule with very many nodes
    #: may return these in their place, and then sets `Integral.condensed`.
    condense: Callable[[Array], Array] | None = None
    #: False if the caller has no use for the marginals, so a rule may leave them out.
    wants_marginals: bool = True

    def gaps(self, estimate: Integral, check: Integral) -> Array:
        """The differences between two answers in every figure that will be reported."""
        pairs = zip(estimate.marginals, check.marginals, strict=False)
        return np.concatenate(
            [
                [check.log_value - estimate.log_value],
                *(figure_gaps(first, second, in_sds=False) for first, second in pairs),
                self.further_gaps(estimate, check),
            ]
        )


class Quadrature(abc.ABC):
    """A way to integrate over discounts."""

    #: The name that users call the rule by.
    name: ClassVar[str]
    #: The error to aim for when the user gives no tolerance.
    aim: ClassVar[float] = 1e-8
    #: The most discounts that the rule integrates at once.
    most_discounts: ClassVar[float] = math.inf

    def check(self, integrand: Integrand) -> None:
        """Refuse an integrand that the rule cannot take."""
        if len(integrand.priors) > self.most_discounts:
            raise InputError(
                f"the quadrature rule {self.name!r} takes at most {self.most_discounts} learned "
                f"discount(s), got {len(integrand.priors)}"
            )

    @abc.abstractmethod
    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        """Refine until the error is within `tolerance`, or return the best that can be had."""


def refine(
    integrand: Integrand, pairs: Iterable[tuple[Integral, Integral]], tolerance: float
) -> Integral:
    """The first estimate that agrees with its check, from ever finer (estimate, check) pairs."""

    def judged(estimate: Integral, check: Integral) -> Integral:
        gaps = np.abs(integrand.gaps(estimate, check))
        rounding = EPSILON * abs(estimate.log_value)
        error = float(np.max([gaps.max(), estimate.error, rounding, LEAST_ERROR]))
        return attrs.evolve(estimate, error=error, converged=error <= tolerance)

    result = None
    for estimate, check in pairs:
        # Quantiles are dear, so look at them only once the integral itself has settled.
        rounding = 4 * EPSILON * abs(estimate.log_value)
        settled = abs(estimate.log_value - check.log_value) <= max(tolerance, rounding)
        result = judged(estimate, check) if settled else None
        if result is not None and result.error <= max(tolerance, rounding, LEAST_ERROR):
            break
    return result or judged(estimate, check)


def figure_gaps(estimate: Distribution, check: Distribution, *, in_sds: bool) -> Array:
    """The differences in mean, SD and three quantiles, beyond the rounding of each."""
    figures = np.array(estimate.figures)
    mean, sd = figures[:2]
    with np.errstate(all="ignore"):
        moments = [check.unchecked.mean() - mean, np.sqrt(check.unchecked.var()) - sd]
        bulk = check.bulk if isinstance(check, Mixture) else check
        # One Newton step gives the other quantiles as closely as an error estimate needs.
        below, density = bulk.unchecked.tail_and_density(figures[2:], False)
        gaps = np.concatenate([moments, (LEVELS - below) / density])
        # A quantile that rounds to an end of the range has no step; a divergent moment no gap.
        low, high = estimate.support()
        settled = ~np.isfinite(figures)
        settled[2:] |= (figures[2:] - low < 1e-290) | (figures[2:] >= high)
        sizes = np.maximum(np.abs(gaps) - 4 * np.spacing(np.abs(figures)), 0)
        gaps = np.where(settled, 0, np.copysign(np.fmin(sizes, min(high - low, 1e150)), gaps))
    return gaps / estimate.figures.spread if in_sds else gaps
