"""Integration over learned discounts: the one route from a rule's priors to weighted nodes.

    m(D)         = integral of m(D | a) p(a) da
    p(theta | D) = sum_i w_i p(theta | D, a_i),

where the nodes a_i and the weights w_i stand for p(a | D) = m(D | a) p(a) / m(D).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.discounts.factors import factors_of
from powerprior.discounts.problem import Problem, Settings, Weighted
from powerprior.discounts.sums import Sums
from powerprior.distributions.atoms import Atoms
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Limits
from powerprior.errors import ToleranceError
from powerprior.interfaces.bound import Posteriors
from powerprior.interfaces.tabulated import DensityPosteriors
from powerprior.quadrature.choice import default_rules
from powerprior.quadrature.interface import Factors, Integral, Integrand, figure_gaps
from powerprior.quadrature.prior import FLOOR, DiscountPrior

#: With no tolerance given, an error above this sends the next deterministic rule in.
_GOOD_ENOUGH = 1e-6
_LOG_STEP = 60.0  # between the two small discounts that show how a moment grows
_RESOLVED = 1e-14  # weighted patients that a sum with 1 still shows
#: A finite moment with more than this share below the floor is not given.
_MOST_BELOW = 1e-4


@attrs.frozen(eq=False, slots=False)
class Learning:
    """Variables with independent priors, and the discounts that they stand for.

    A rule with another map from variables to discounts overrides `discounts` and `marginals`.

    Args:
        problem: The model and the studies.
        priors: Each variable's prior, such as `Learned(2, 3).prior`.
        sources: For each study, the index of its variable, or -1 if its discount is fixed.
        fixed: For each study, the discount that it has where its source is -1.
        normalized: False integrates the joint prior that leaves out 1 / C(a).
    """

    problem: Problem
    priors: tuple[DiscountPrior, ...]
    sources: Array
    fixed: Array
    normalized: bool = True

    def discounts(self, variables: Array) -> Array:
        """The map from the variables to the discounts.

        Args:
            variables: With shape (nodes, variables).

        Returns:
            The discounts, with shape (nodes, studies).
        """
        if self._is_one_each:
            return variables
        return np.where(self.sources < 0, self.fixed, variables[:, self.sources])

    @functools.cached_property
    def _is_one_each(self) -> bool:
        return list(self.sources) == list(range(len(self.sources)))

    def marginals(self, integral: Integral) -> tuple[Distribution, ...]:
        """The discounts' distributions, once the variables are integrated.

        Args:
            integral: The quadrature rule's answer.

        Returns:
            A distribution for each study.
        """
        return self.by_study(integral.marginals)

    def by_study(self, variables: Sequence[Distribution]) -> tuple[Distribution, ...]:
        """Hand each study its variable's distribution.

        Args:
            variables: A distribution for each variable.

        Returns:
            One for each study, which is a single point for a fixed discount.
        """
        return tuple(
            variables[source] if source >= 0 else Atoms.at(value)
            for source, value in zip(self.sources, self.fixed, strict=True)
        )

    def log_value(self, variables: Array, complements: Array) -> Array:
        """The log integrand.

        Args:
            variables: With shape (nodes, variables).
            complements: 1 less each variable.

        Returns:
            log m(D | a) at each node, plus log C(a) if the prior is not `normalized`.
        """
        discounts = self.discounts(variables)
        logs = self.problem.log_marginal(discounts)
        return logs if self.normalized else logs + self.problem.log_normalizer(discounts)

    @functools.cached_property
    def sums(self) -> Sums | None:
        """The evidence as a function of two sums, where the model and the map allow it."""
        own = self.sources[self.sources >= 0]
        if not (len(own) == len(self.priors) > 1 and self._is_plain):
            return None
        return Sums.of(self.problem, np.flatnonzero(self.sources >= 0), self.fixed)

    @property
    def _is_plain(self) -> bool:
        """Whether the variables are the discounts, and the integrand is the evidence at them."""
        kind = type(self)
        return kind.discounts is Learning.discounts and kind.log_value is Learning.log_value

    @functools.cached_property
    def factors(self) -> Factors | None:
        """The evidence by its kernels, where the model and the map allow it."""
        if not self._is_plain or self.problem.log_factor:
            return None
        return factors_of(self.problem, self.priors, self.sources, self.fixed, self.normalized)

    @functools.cached_property
    def sizes(self) -> Array:
        """How much data each variable weighs."""
        sizes = map(self.problem.model.size, self.problem.historical)
        known = np.array([1.0 if size is None else size for size in sizes])
        learned = self.sources >= 0
        return np.bincount(self.sources[learned], known[learned], len(self.priors))

    @property
    def integrand(self) -> Integrand:
        """The function and the priors, as a quadrature rule takes them."""
        plane = None
        if self.sums:
            plane = self.sums.plane if self.normalized else self.sums.unnormalized_plane
        sizes = plane.weights if plane else self.sizes + (self.sizes == 0)
        is_wanted = len(self.priors) > 1 or self.problem.settings.quadrature
        factors = self.factors if is_wanted else None
        is_required = self.problem.settings.is_tuned
        return Integrand(
            self.priors,
            self.log_value,
            plane=plane,
            sizes=sizes,
            factors=factors,
            is_required=is_required,
        )

    @functools.cached_property
    def _ends(self) -> Array:
        """The variables at their highest, near their lowest, and at their lowest."""
        low, high = np.array([prior.range for prior in self.priors]).T
        return np.array([high, low + FLOOR * math.exp(_LOG_STEP), low + FLOOR])

    def check(self) -> None:
        """Raise `ImproperError` unless the power prior is proper at every discount above 0."""
        problem = self.problem
        if problem.baseline_is_proper:
            return
        if not self.normalized:
            problem.require_proper_baseline("the unnormalized prior")
        if not np.all(problem.bound.at(self.discounts(self._ends)).can_learn):
            raise problem.improper(
                "a learned discount needs a power prior that is proper at every discount above 0. "
                "Give a proper baseline or fix the discount; this history leaves it improper"
            )

    def focused(self, *, of_theta: bool = True) -> Learning:
        """The same integral, for which a numerical model has been tabulated where it matters.

        `solve` starts with this. Call it before `integrate`, or every node gets its own points.

        Args:
            of_theta: Whether theta must be within the model's aim too.

        Returns:
            A copy with another problem, or this one if there is nothing to tabulate.
        """
        if not self.problem.is_numerical:
            return self
        from powerprior.discounts.focusing import Explorer, focused_problem

        explorer = Explorer(self.priors, self.discounts, self.integrand.sizes)
        problem = focused_problem(self.problem, explorer, self.normalized, of_theta)
        return self if problem is self.problem else attrs.evolve(self, problem=problem)

    def solve(self) -> Weighted:
        """Integrate, and refuse a result outside the tolerance."""
        if (focused := self.focused()) is not self:
            result = focused.solve()
            self.problem.settings.require(result.error, "the integration", self.problem.allowed)
            return attrs.evolve(result, decay=None)
        problem, model = self.problem, self.problem.model
        bound, current = problem.bound, problem.observed
        judged = model.parameters[: 1 if problem.is_numerical else None]
        self.check()
        limits, lost = self._limits()
        problem.settings.require(lost, "a moment that is close to diverging")
        seen: dict[int, tuple[Array, Weighted]] = {}  # by the identity of the weights

        def weigh(integral: Integral) -> Weighted:
            # The result keeps the quantiles that the error estimate has already paid for.
            key = id(integral.weights)
            if key not in seen:
                nodes = integral.nodes
                found: Posteriors
                if integral.densities:
                    found = self._integrated_out(integral)
                else:
                    found = bound.expand(nodes, current) if integral.condensed else self._at(nodes)
                draw = functools.partial(self._draw, integral.marginals)
                weighted = Weighted(
                    problem,
                    found,
                    integral.weights,
                    (),
                    draw,
                    None,
                    limits=limits,
                    is_sampled=integral.condensed,
                )
                seen[key] = integral.weights, weighted
            seen[key] = seen.pop(key)
            if len(seen) > 3:
                del seen[next(iter(seen))]
            return seen[key][1]

        def gaps(estimate: Integral, check: Integral) -> Array:
            first, second = weigh(estimate), weigh(check)
            pairs = ((first.marginal(name), second.marginal(name)) for name in judged)
            return np.concatenate([figure_gaps(*pair, in_sds=True) for pair in pairs])

        integrand = attrs.evolve(
            self.integrand,
            further_gaps=gaps,
            influence=None if problem.is_numerical else self._influence,
            condense=lambda nodes: bound.condense(self._floored(nodes), current),
        )
        if integrand.factors and limits:
            factors = attrs.evolve(integrand.factors, limits=tuple(limits.values()))
            integrand = attrs.evolve(integrand, factors=factors)
        name, integral = self.integrate(integrand)
        highest = self.discounts(self._ends[:1])
        proper = problem.baseline_is_proper or np.all(bound.at(highest).is_proper)
        result = weigh(integral)
        error = max(integral.error, lost) + result.posteriors.error
        problem.settings.require(error, "the model and the quadrature together")
        return attrs.evolve(
            result,
            discounts=self.marginals(integral),
            log_evidence=integral.log_value if proper else None,
            error=error,
            quadrature=name,
            dimension=len(self.priors),
            decay=self.decay,
        )

    def _integrated_out(self, integral: Integral) -> DensityPosteriors:
        means = integral.means and functools.partial(self._discount_means, integral.means)
        model, error = self.problem.model, self._at(integral.nodes).error
        densities = tuple(
            density.backed_by(functools.partial(self._marginal_over_nodes, name))
            for name, density in zip(model.parameters, integral.densities, strict=True)
        )
        return DensityPosteriors(model, densities, self._over_nodes, means, error)

    def _marginal_over_nodes(self, name: str) -> Distribution:
        return self._by_other_rules.marginal(name)

    def _discount_means(self, means: Callable[[Array], Array], places: Array) -> Array:
        return self.discounts(means(places).T).T

    def _over_nodes(self) -> tuple[Posteriors, Array]:
        return self._by_other_rules.posteriors, self._by_other_rules.weights

    @functools.cached_property
    def _by_other_rules(self) -> Weighted:
        settings = Settings(seed=self.problem.settings.seed)
        other = attrs.evolve(self, problem=attrs.evolve(self.problem, settings=settings))
        vars(other)["factors"] = None
        return other.solve()

    def integrate(self, integrand: Integrand) -> tuple[str, Integral]:
        """Try the quadrature rules in turn.

        Args:
            integrand: What to integrate.

        Returns:
            The name of the rule that did best, and its answer.

        Raises:
            ToleranceError: None met the problem's tolerance.
        """
        settings = self.problem.settings
        name, best = "", None
        named = settings.quadrature
        if named and named.name == "contour" and self.problem.log_factor:
            named = None  # a function of the posteriors at each discount has no kernel
        for rule in [named] if named else default_rules(integrand):
            aim = settings.tolerance or rule.aim_for(integrand)
            enough = settings.tolerance or max(aim, _GOOD_ENOUGH)
            if not (best and best.error <= enough):
                rule.check(integrand)
                integral = rule.integrate(integrand, aim, settings.seed)
                if not (best and best.error <= integral.error):
                    name, best = rule.name, integral
            if best.error <= enough:
                break
        assert best is not None
        settings.require(best.error, f"the quadrature rule {name!r}")
        if math.isnan(best.log_value):
            raise ToleranceError(f"the quadrature rule {name!r} cannot integrate these data")
        return name, best

    def decay(self, studies: Array) -> float:
        """How rarely some studies' discounts are all near their least.

        Args:
            studies: A mask over the studies.

        Returns:
            d, if the chance that they are all within x of it is x ** d, in the likeliest way.
        """
        highest, near, lowest = self._ends
        shapes = np.array([prior.end_shapes[0] for prior in self.priors])
        least, free = self.discounts(lowest[None])[0, studies], np.zeros(len(shapes), bool)
        for variable in np.argsort(-shapes):
            free[variable] = True
            found = self.discounts(np.where(free, highest, lowest)[None])[0, studies]
            free[variable] = (found - least < _RESOLVED).all()
        probes = np.where(free, (highest + lowest) / 2, [near, lowest])
        above, below = self.log_value(probes, 1 - probes)
        return float(shapes[~free].sum() + (above - below) / _LOG_STEP)

    def _floored(self, variables: Array) -> Array:
        return self.discounts(np.maximum(variables, self._least) if self._least else variables)

    def _at(self, variables: Array) -> Posteriors:
        return self.problem.posteriors(self._floored(variables))

    def _marginals_at(self, variables: Array) -> list[Distribution]:
        """Each parameter's posteriors at rows of variables, with no floor."""
        found = self.problem.proper_posteriors(self.discounts(variables))
        return [found.marginal(name) for name in self.problem.model.parameters]

    def _influence(self, variables: Array, weights: Array) -> Array:
        """How much each node adds to the parameters' variances. A rare node can hold most."""
        squares = np.ones(len(weights))
        for parts in map(self._at(variables).marginal, self.problem.model.parameters):
            with np.errstate(all="ignore"):
                means = parts.unchecked.mean()
                spread = parts.unchecked.var() + (means - weights @ means) ** 2
                squares += np.nan_to_num(spread / (weights @ spread), nan=0).clip(0, 1e12) ** 2
        return np.asarray(np.sqrt(squares))

    def _draw(
        self, marginals: tuple[Distribution, ...], size: int, rng: np.random.Generator
    ) -> Array:
        if len(self.priors) == 1:
            return self.discounts(np.maximum(marginals[0].rvs(size, rng), FLOOR)[:, None])
        from powerprior.quadrature.quasi_monte_carlo.proposal import draw_discounts

        return self.discounts(draw_discounts(self.integrand, size, rng))

    @functools.cached_property
    def _least(self) -> float:
        """A floor for the variables, where rounding alone would make a moment infinite below it.

        Student's t on 2 + a n degrees of freedom has a variance at every a > 0, but not in floats.
        """
        if self._is_tame:
            return 0.0
        least = _RESOLVED / max(self.sizes.max(), 1)
        above, floor = (self._moments_at(self._ends[2] + step) for step in (least, 0))
        return least if (np.isfinite(above) > np.isfinite(floor)).any() else 0.0

    @functools.cached_property
    def _is_tame(self) -> bool:
        """Whether every moment settles to a finite value as the discounts go to 0."""
        if self.problem.is_numerical:  # its baseline is proper, and its points judge the tails
            return True
        with np.errstate(all="ignore"):
            variances = [parts.unchecked.var() for parts in self._marginals_at(self._ends)]
        return all(v[2] <= 1.001 * v[1] < math.inf for v in variances)

    def _moments_at(self, variables: Array) -> Array:
        """Each parameter's mean and variance at one row of variables."""
        with np.errstate(all="ignore"):
            parts = self._marginals_at(variables[None])
            return np.array([(part.unchecked.mean()[0], part.unchecked.var()[0]) for part in parts])

    def _limits(self) -> tuple[dict[str, Limits], float]:
        """The moments that diverge as the discounts go to 0, and the floor's effect on the rest."""
        if self._is_tame:
            return {}, 0.0
        model, low = self.problem.model, self._ends[2]
        probes = low + self._least * np.array([[1e6], [1e3]]) if self._least else self._ends[1:]
        step = math.log(1e3) if self._least else _LOG_STEP
        # The weight of the discounts below x falls like x ** decay.
        near, nearer = self.log_value(probes, 1 - probes)
        shapes = np.array([prior.end_shapes[0] for prior in self.priors])
        decay = shapes[self.sizes > 0].sum() + (near - nearer) / step
        floor = _RESOLVED if self._least else FLOOR
        found = [divergence(parts, step, decay, floor) for parts in self._marginals_at(probes)]
        limits, lost = zip(*found, strict=True)
        return dict(zip(model.parameters, limits, strict=True)), max(lost)


def divergence(
    parts: Distribution, step: float, decay: float, floor: float
) -> tuple[Limits, float]:
    """The limits of the mean and variance, and the share of a finite one that lies below `floor`.

    A limit is infinite, NaN if the moment cannot be had, or else None. `parts` are the components
    at two small discounts, `step` apart in log. The weight below x falls like x ** decay.
    """
    rounding = 1e-6 if floor < 1e-20 else 1e-3

    def limit(moment: Array, infinite: float) -> tuple[float | None, float]:
        growth = np.log(moment[1] / moment[0]) / step
        if not np.isfinite(moment).all() or decay - growth < rounding < growth:
            return infinite, 0.0
        lost = float(floor ** (decay - growth)) if growth > rounding else 0.0
        return (None, lost) if lost <= _MOST_BELOW else (math.nan, 0.0)

    low, high = parts.support()
    one_sided = math.inf if math.isfinite(low) else -math.inf if math.isfinite(high) else None
    with np.errstate(all="ignore"):
        means, variances = parts.unchecked.mean(), parts.unchecked.var()
        spread = np.where(np.isfinite(variances), np.sqrt(variances), 0)
        reach = np.abs(means) + (spread if one_sided is None else 0) + 1e-300
        mean, variance = limit(reach, one_sided or math.nan), limit(variances, math.inf)
    return (mean[0], variance[0]), max(mean[1], variance[1])
