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
from powerprior.distributions.density import Density
from powerprior.distributions.mixture import Limits, Mixture
from powerprior.errors import InputError
from powerprior.numerics.charts import Chart, SpreadChart
from powerprior.quadrature.prior import DiscountPrior

#: No rule claims less: special functions and root finding are good to about this.
LEAST_ERROR = 1e-12


@attrs.frozen(eq=False)
class Integral:
    """A rule's answer: the integral, and the distribution that the normalized integrand defines.

    Attributes:
        log_value: Log of the mean of the integrand under the priors.
        nodes: The discounts at each node, with shape (nodes, discounts).
        weights: The nodes' weights. They total 1.
        marginals: Each discount's distribution. An approximation that only serves as a check may
            have none.
        error: The estimated error.
        converged: Whether that is within the tolerance that was asked for.
        condensed: Whether `nodes` have been through `Integrand.condense`.
        densities: Each parameter's distribution, from a rule that works on `Integrand.factors`.
            There is then one node, which holds the discounts' means.
        means: With one density: takes its places, and gives a row of each discount's mean there.
    """

    log_value: float
    nodes: Array = attrs.field(converter=read_only)
    weights: Array = attrs.field(converter=read_only)
    marginals: tuple[Distribution, ...] = ()
    error: float = 0.0
    converged: bool = True
    condensed: bool = False
    densities: tuple[Density, ...] = ()
    means: Callable[[Array], Array] | None = None

    @classmethod
    def from_log_weights(
        cls, nodes: Array, log_weights: Array, marginals: tuple[Distribution, ...] = ()
    ) -> Integral:
        """The answer whose sum has these terms.

        Args:
            nodes: The discounts, with shape (nodes, discounts).
            log_weights: The log of each node's term, with the prior and the integrand in it.
            marginals: Each discount's distribution.

        Returns:
            The answer, without the nodes whose weight rounds to 0.
        """
        log_value = float(log_sum(log_weights))
        weights = np.exp(log_weights - log_value)
        kept = slice(None) if weights.all() else weights > 0
        return cls(log_value, nodes[kept], weights[kept] / weights.sum(), marginals)


@attrs.frozen(eq=False)
class Plane:
    """An integrand that depends only on sum(a * weight) and sum(a * weight * place).

    Places lie in [0, 1]. Both functions take the total weight and the weighted mean of the places.

    Attributes:
        weights: Each study's weight.
        places: Each study's place.
        log_value: The log integrand.
        nodes: Nodes that stand for those sums. They need not lie in [0, 1].
        slopes: The log integrand may also have the term sum(a * slope), which `log_value` leaves
            out.
    """

    weights: Array
    places: Array
    log_value: Callable[[Array, Array], Array]
    nodes: Callable[[Array, Array], Array]
    slopes: Array | None = None


@attrs.frozen(eq=False)
class Factors:
    """An integrand that is the evidence of a model with a kernel, by the exponents of each part.

    A discount here is a share of the way through its prior's range. The baseline holds the rest.

    Attributes:
        chart: What the exponents mean.
        priors: Each discount's prior.
        baseline: The baseline's exponents.
        studies: A column of exponents for each discount.
        current: The current data's exponents.
        log_constant: Their log likelihood at the chart's origin.
        constants: For a prior that is not normalized, the log density of the baseline there, and
            then each column's log likelihood.
        limits: Each parameter's mean and variance, where they diverge.
    """

    chart: Chart | SpreadChart
    priors: tuple[DiscountPrior, ...]
    baseline: Array
    studies: Array
    current: Array
    log_constant: float
    constants: Array | None = None
    limits: tuple[Limits, ...] = ((None, None),) * 2

    @property
    def squares(self) -> Array:
        """How each discount's square enters the factor in front of a contour integral."""
        is_quadratic = isinstance(self.chart, SpreadChart) and self.constants is None
        return np.asarray(self.studies[0] * self.studies[-1] * is_quadratic)


def _no_gaps(estimate: Integral, check: Integral) -> Array:
    return np.zeros(0)


@attrs.frozen(eq=False)
class Integrand:
    """A positive function of independent discounts, to be averaged over their priors.

    Attributes:
        priors: Each discount's prior, with the coordinate to work in.
        log_value: Takes a and 1 - a, each with shape (nodes, discounts), and gives the log at each
            node.
        further_gaps: The differences between two answers in what the caller will compute from their
            nodes.
        plane: The same function of two sums of the discounts, if it is one.
        sizes: How much data each discount weighs, in any unit: a hint at where the posterior may
            sit.
        influence: Takes nodes and their weights, and gives each node's pull, 1 or more, on what is
            reported.
        condense: Shrinks nodes to the few numbers that the caller needs of them. A rule with very
            many nodes may return these in their place, and then sets `Integral.condensed`.
        wants_marginals: False if the caller has no use for the marginals, so a rule may leave them
            out.
        factors: The same function, if it is the evidence of a model with a kernel.
        is_required: False if the tolerance is only an aim, and so not worth minutes of work.
    """

    priors: tuple[DiscountPrior, ...]
    log_value: Callable[[Array, Array], Array]
    further_gaps: Callable[[Integral, Integral], Array] = _no_gaps
    plane: Plane | None = None
    sizes: Array | None = None
    influence: Callable[[Array, Array], Array] | None = None
    condense: Callable[[Array], Array] | None = None
    wants_marginals: bool = True
    factors: Factors | None = None
    is_required: bool = True

    def gaps(self, estimate: Integral, check: Integral) -> Array:
        """The differences between two answers in every figure that will be reported.

        Args:
            estimate: The finer answer.
            check: The coarser one.

        Returns:
            One difference for each figure, on the scale of a fit's numerical error.
        """
        pairs = zip(estimate.marginals, check.marginals, strict=False)
        return np.concatenate(
            [
                [check.log_value - estimate.log_value],
                *(figure_gaps(first, second, in_sds=False) for first, second in pairs),
                self.further_gaps(estimate, check),
            ]
        )


class Quadrature(abc.ABC):
    """A way to integrate over discounts.

    Attributes:
        name: The name that users call the rule by.
        aim: The error to aim for when the user gives no tolerance.
        most_discounts: The most discounts that the rule integrates at once.
    """

    name: ClassVar[str]
    aim: ClassVar[float] = 1e-8
    most_discounts: ClassVar[float] = math.inf

    def aim_for(self, integrand: Integrand) -> float:
        """The error to aim for when the user gives no tolerance.

        Args:
            integrand: What a fit is about to integrate.

        Returns:
            By default `aim`, whatever the integrand.

        Examples:
            >>> from powerprior.plugin import Integrand
            >>> pp.Grid().aim_for(Integrand((pp.Learned().prior,), lambda a, rest: -a[:, 0]))
            1e-08
        """
        return self.aim

    def check(self, integrand: Integrand) -> None:
        """Refuse an integrand that the rule cannot take.

        Args:
            integrand: What a fit is about to integrate.

        Raises:
            InputError: It has more than `most_discounts`.

        Examples:
            >>> from powerprior.plugin import Integrand
            >>> pp.Grid().check(Integrand((pp.Learned().prior,), lambda a, rest: -a[:, 0]))
        """
        if len(integrand.priors) > self.most_discounts:
            raise InputError(
                f"the quadrature rule {self.name!r} takes at most {self.most_discounts} learned "
                f"discount(s), got {len(integrand.priors)}"
            )

    @abc.abstractmethod
    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        """Refine until the error is within `tolerance`, or return the best that can be had.

        Args:
            integrand: The function and the priors.
            tolerance: The error to aim for.
            seed: Seeds a random rule.

        Returns:
            The answer, with its error and whether that is within `tolerance`.

        Examples:
            >>> from powerprior.plugin import Integrand
            >>> decay = Integrand((pp.Learned().prior,), lambda a, rest: -a[:, 0])
            >>> round(pp.Grid().integrate(decay, 1e-6, 0).log_value, 6)  # log(1 - 1 / e)
            -0.458675
        """


def refine(
    integrand: Integrand, pairs: Iterable[tuple[Integral, Integral]], tolerance: float
) -> Integral:
    """The first estimate that agrees with its check, from ever finer (estimate, check) pairs.

    Args:
        integrand: What the answers are for.
        pairs: Each a finer answer and a coarser one. They are taken only as needed.
        tolerance: The largest gap to accept in any reported figure.

    Returns:
        That estimate with its error or, if none agrees, the last with `converged` False.
    """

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
