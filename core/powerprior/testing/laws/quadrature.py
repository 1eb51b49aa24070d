"""Laws of a quadrature rule."""

from __future__ import annotations

import functools
import math
import pickle
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np
from scipy import integrate, special

from powerprior.basics.arrays import Array
from powerprior.distributions.beta import Beta
from powerprior.errors import InputError
from powerprior.numerics.charts import PlainChart
from powerprior.quadrature.interface import Factors, Integral, Integrand, Plane, Quadrature
from powerprior.quadrature.prior import DiscountPrior
from powerprior.quadrature.product import Product
from powerprior.testing.law import Broken, Skip, agree, given, law, require

#: Each of the two terms falls at this rate in the total, and at that rate in total * place.
_RATES = np.array([[1.0, 1.0], [0.7, -0.3]])
#: An error is an estimate, so the truth may lie a few times as far away.
_LEEWAY = 3.0


@attrs.frozen(slots=False)
class Decay:
    """A sum of two exponentials in the discounts, each under a Beta prior of the same shapes.

    Each term is a product over the discounts, so its mean is a product of Kummer functions. The
    sum is no product, so the discounts depend on each other as they do in a fit.
    """

    sizes: tuple[float, ...]
    alpha: float = 1.0
    beta: float = 1.0
    #: Added to the log.
    offset: float = 0.0

    @functools.cached_property
    def _statistics(self) -> Array:
        """What each discount adds to the total, and to the total times the place."""
        return np.array([self.sizes, self.sizes * np.linspace(0, 1, len(self.sizes))])

    @functools.cached_property
    def _rates(self) -> Array:
        return np.asarray(_RATES @ self._statistics)

    @functools.cached_property
    def integrand(self) -> Integrand:
        count, sizes = len(self.sizes), self._statistics[0]
        plane = Plane(sizes, np.linspace(0, 1, count), self._on_plane, self._nodes)
        priors = (DiscountPrior(Beta(self.alpha, self.beta)),) * count
        return Integrand(priors, self._log_value, self._gaps, plane if count > 1 else None, sizes)

    def _log_value(self, a: Array, complement: Array) -> Array:
        return np.asarray(self.offset + np.logaddexp(*(-self._rates @ a.T)))

    def _on_plane(self, total: Array, place: Array) -> Array:
        return np.asarray(
            self.offset + np.logaddexp(*(-total * (r + s * place) for r, s in _RATES))
        )

    def _nodes(self, total: Array, place: Array) -> Array:
        nodes = np.zeros((len(total), len(self.sizes)))
        nodes[:, 0], nodes[:, -1] = total * (1 - place), total * place
        return nodes / self.sizes

    def _gaps(self, estimate: Integral, check: Integral) -> Array:
        return self.sums(check) - self.sums(estimate)

    def sums(self, integral: Integral) -> Array:
        """The mean of both sums over a rule's nodes, as shares of the largest total."""
        return np.asarray(self._statistics @ (integral.weights @ integral.nodes) / sum(self.sizes))

    def _moments(self, power: int) -> Array:
        """The prior mean of a ** power * exp(-rate * a), for each term and discount."""
        alpha, total = self.alpha, self.alpha + self.beta
        scale = special.poch(alpha, power) / special.poch(total, power)
        return np.asarray(scale * special.hyp1f1(alpha + power, total + power, -self._rates))

    @property
    def _terms(self) -> Array:
        return np.asarray(self._moments(0).prod(axis=1))

    @property
    def exact_log_value(self) -> float:
        return float(self.offset + np.log(self._terms.sum()))

    def exact_moment(self, power: int) -> Array:
        """The posterior mean of each discount to this power."""
        return np.asarray(
            self._terms @ (self._moments(power) / self._moments(0)) / self._terms.sum()
        )

    @property
    def exact_sums(self) -> Array:
        return np.asarray(self._statistics @ self.exact_moment(1) / sum(self.sizes))

    def exact_cdf(self, index: int, x: float) -> float:
        """The posterior probability that one discount is at most x, for x below 1."""
        factors = self._terms / self._moments(0)[:, index] / self._terms.sum()

        def smooth_part(a: float) -> float:
            return float(factors @ np.exp(-self._rates[:, index] * a) * (1 - a) ** (self.beta - 1))

        power = self.alpha - 1, 0
        area = integrate.quad(smooth_part, 0, x, weight="alg", wvar=power, epsrel=1e-11, epsabs=0)
        return float(area[0] / special.beta(self.alpha, self.beta))


_MILD = Decay((4.0,), 2, 3), Decay((3.0, 5.0)), Decay((2.0, 6.0, 3.0), 2, 1), Decay((2.0, 1.0) * 3)


@attrs.frozen(eq=False, slots=False)
class RuleCase:
    """A rule, and its answers so far."""

    subject: Any
    _answers: dict[tuple[Decay, float], Integral] = attrs.Factory(dict)

    @functools.cached_property
    def rule(self) -> Quadrature:
        rule: Quadrature = self.subject if isinstance(self.subject, Quadrature) else self.subject()
        return rule

    def takes(self, integrand: Integrand) -> bool:
        try:
            self.rule.check(integrand)
        except InputError:
            return False
        return True

    def among(self, problems: Iterable[Decay]) -> list[Decay]:
        taken = [each for each in problems if self.takes(each.integrand)]
        if not taken:
            raise Skip("the rule refuses every integrand of this law")
        return taken

    def answer(self, problem: Decay, tolerance: float | None = None) -> Integral:
        key = problem, tolerance or self.rule.aim
        if key not in self._answers:
            self._answers[key] = self.rule.integrate(problem.integrand, key[1], 0)
        return self._answers[key]


def _honest(case: RuleCase, problem: Decay, tolerance: float | None = None) -> None:
    """An answer that claims to have converged is as close to the truth as its error says."""
    with given(f"{problem} at tolerance {tolerance or case.rule.aim:g}"):
        answer = case.answer(problem, tolerance)
        if not answer.converged:
            return
        allowed = _LEEWAY * answer.error + 1e-11
        require(answer.error <= (tolerance or case.rule.aim), f"it converged to {answer.error:g}")
        agree("the log integral", answer.log_value, problem.exact_log_value, allowed)
        agree("a mean over the nodes", problem.sums(answer), problem.exact_sums, allowed)
        require(len(answer.marginals) == len(problem.sizes), "a discount has no marginal")
        means = problem.exact_moment(1)
        sds = np.sqrt(problem.exact_moment(2) - means**2)
        for index, marginal in enumerate(answer.marginals):
            agree(f"the mean of discount {index + 1}", marginal.mean(), means[index], allowed)
            agree(f"the SD of discount {index + 1}", marginal.std(), sds[index], allowed)
            median = marginal.median()
            low, high = median - allowed, median + allowed
            below = problem.exact_cdf(index, low) if low > 0 else 0
            above = problem.exact_cdf(index, high) if high < 0.999 else 1
            within = (
                f"the median of discount {index + 1}, {median:.10g}, is not within {allowed:.2g}"
            )
            require(below <= 0.5 <= above, within)


def _hard(case: RuleCase, problems: Iterable[Decay]) -> None:
    taken = case.among(problems)
    for problem in taken:
        _honest(case, problem)
    if not any(case.answer(problem).converged for problem in taken):
        raise Skip("the rule says, as it may, that it does not converge on these integrands")


@law("the weights are not normalized, or nodes lack the axis that runs over the discounts")
def nodes_form_a_distribution(case: RuleCase) -> None:
    """The nodes have a column for each discount, and weights that total 1."""
    for problem in case.among(_MILD):
        with given(str(problem)):
            answer = case.answer(problem)
            shape = len(answer.weights), len(problem.sizes)
            require(answer.nodes.shape == shape, f"the nodes have shape {answer.nodes.shape}")
            agree("the total weight", answer.weights.sum(), 1)
            require(np.isfinite(answer.nodes), "a node is not finite")
            if problem.integrand.plane is None:
                require((answer.nodes > 0) & (answer.nodes <= 1), "a node is outside (0, 1]")


@law("the prior's density or a Jacobian is left out, or the error is not estimated")
def smooth_integrals_are_right(case: RuleCase) -> None:
    """On smooth integrands the rule reaches its aim, and every figure is within its error."""
    takes_some = any(case.takes(each.integrand) for each in _MILD) or case.takes(_factored())
    require(takes_some, "the rule refuses every integrand")
    for problem in case.among(_MILD):
        _honest(case, problem)
        with given(str(problem)):
            answer = case.answer(problem)
            require(answer.converged, f"its error is {answer.error:.2g}, its aim {case.rule.aim:g}")


def _factored() -> Integrand:
    """The evidence of Gaussian kernels, both as a function and by its factors."""
    priors = DiscountPrior(Beta(1.0, 1.0)), DiscountPrior(Beta(2.0, 0.7))
    baseline, studies, current = (
        np.array([0.1, 0.5]),
        np.array([[9.0, -4], [6, 8]]),
        np.array([2.0, 5]),
    )

    def log_value(a: Array, complement: Array) -> Array:
        first, second = baseline[:, None] + studies @ a.T
        more, most = first + current[0], second + current[1]
        return np.asarray((more**2 / most - first**2 / second + np.log(second / most)) / 2)

    factors = Factors(PlainChart(0.0), priors, baseline, studies, current, 0.0)
    return Integrand(priors, log_value, factors=factors)


@law("a term of the contour integral, or of its measure, is left out")
def factors_give_the_same_integral(case: RuleCase) -> None:
    """A rule that works on an integrand's factors agrees with the integral of its values."""
    integrand = _factored()
    if not case.takes(integrand) or case.takes(attrs.evolve(integrand, factors=None)):
        raise Skip("the rule does not need the factors")
    answer, exact = (
        case.rule.integrate(integrand, case.rule.aim, 0),
        Product().integrate(integrand, 1e-11, 0),
    )
    require(answer.converged, f"its error is {answer.error:.2g}, its aim {case.rule.aim:g}")
    agree("the gap in a figure", integrand.gaps(exact, answer), 0, answer.error + exact.error)


@law("the error is a constant, or compares two answers that share their fault")
def loose_answers_are_honest(case: RuleCase) -> None:
    """At a loose tolerance every figure is still within the stated error."""
    for problem in case.among([Decay((60.0,), 0.7, 2), Decay((40.0, 9.0))]):
        _honest(case, problem, 1e-2)


@law("the nodes are spaced evenly in a; work in the prior's coordinate, and adapt")
def conflict_is_resolved(case: RuleCase) -> None:
    """When the mass lies near a = 1e-5, the rule finds it or does not claim to converge."""
    _hard(case, [Decay((1e5,)), Decay((1e5, 3.0))])


@law("nodes round to 0 or 1, and the mass beyond them is lost")
def singular_priors_are_resolved(case: RuleCase) -> None:
    """Under a prior with a pole at 0 or 1, the rule is right or does not claim to converge."""
    shapes = (1, 0.1), (0.1, 1), (0.5, 0.5)
    _hard(case, [Decay(sizes, *pair) for sizes in ((3.0,), (3.0, 2.0)) for pair in shapes])


@law("the rule takes exp of the log integrand before it subtracts the largest value")
def huge_logs_do_not_overflow(case: RuleCase) -> None:
    """A constant of any size in the log integrand changes only the log integral."""
    for problem in (attrs.evolve(case.among(_MILD)[0], offset=x) for x in (-5e3, 5e3)):
        _honest(case, problem)
        require(case.answer(problem).converged, f"it does not converge on {problem}")


@law("the complement is left out, or is that of another node")
def integrand_gets_a_and_its_complement(case: RuleCase) -> None:
    """The integrand is called with discounts in [0, 1], and with 1 - a beside each."""
    integrand = case.among(_MILD)[0].integrand

    def watched(a: Array, complement: Array) -> Array:
        require((a >= 0) & (a <= 1), "a discount is outside [0, 1]")
        agree("the complement", complement, 1 - a, 1e-12)
        return integrand.log_value(a, complement)

    case.rule.integrate(attrs.evolve(integrand, log_value=watched), case.rule.aim, 0)


@law("`converged` is left at its default, or the error can be 0")
def unmet_tolerance_is_admitted(case: RuleCase) -> None:
    """Asked for more digits than exist, the rule stops and says that it did not converge."""
    answer = case.answer(case.among(_MILD)[0], 1e-30)
    require(not answer.converged, "it claims to have met a tolerance of 1e-30")
    require(answer.error > 1e-30, f"its error is {answer.error}")


@law("the rule uses global randomness, keeps state between calls, or holds a lambda")
def answers_repeat_and_pickle(case: RuleCase) -> None:
    """A copy of the rule gives the same answer for the same seed, and that answer pickles."""
    problem = case.among(_MILD)[0]
    first = case.answer(problem)
    again = pickle.loads(pickle.dumps(case.rule)).integrate(problem.integrand, case.rule.aim, 0)
    again = pickle.loads(pickle.dumps(again))
    agree("the second log integral", again.log_value, first.log_value, 0)
    agree("a weight of the second answer", again.weights, first.weights, 0)


@law("check is overridden, and does not call super().check")
def too_many_discounts_are_refused(case: RuleCase) -> None:
    """A rule refuses more discounts than its `most_discounts`."""
    if math.isinf(case.rule.most_discounts):
        raise Skip("the rule states no limit")
    count = int(case.rule.most_discounts) + 1
    if case.takes(Decay((1.0,) * count).integrand):
        raise Broken(f"it takes {count} discounts")
