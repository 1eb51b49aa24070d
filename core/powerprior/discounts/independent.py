"""A discount for each study, fixed or learned.

    fixed          p(theta)    = p0(theta) prod_k L_k(theta) ** a_k / C(a)
    learned        p(theta, a) = p(a) p0(theta) prod_k L_k(theta) ** a_k / C(a)
    unnormalized   p(theta, a) is proportional to the same without 1 / C(a)

The first and last are from Ibrahim and Chen (2000). The second, the normalized power prior, is from
Duan, Ye and Smith (2006) and Neuenschwander, Branson and Spiegelhalter (2009).
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.discounts.interface import DiscountRule
from powerprior.discounts.learning import Learning
from powerprior.discounts.problem import Problem, Weighted
from powerprior.distributions.base import Distribution
from powerprior.distributions.wrappers import DistributionLike, is_continuous
from powerprior.errors import InputError
from powerprior.interfaces.study import study_index
from powerprior.quadrature.interface import Integral
from powerprior.quadrature.marginal import prior_distribution
from powerprior.quadrature.prior import DiscountPrior, beta_prior


def as_upper(value: float) -> float:
    return fields.as_positive("upper", fields.as_fraction("upper", value))


def as_shape(name: str, value: Any) -> float:
    shape = fields.as_positive(name, value)
    if not 1e-6 <= shape <= 1e9:
        raise InputError(f"{name} of a discount's prior must be from 1e-6 to 1e9, got {value}")
    return shape


def _as_shape_or_distribution(name: str, value: Any) -> Any:
    if not hasattr(value, "cdf"):
        return as_shape(name, value)
    try:
        low, high = value.support()
    except TypeError:
        raise InputError("give the discount's prior its parameters: stats.beta(2, 3)") from None
    if not (is_continuous(value) and np.ndim(low) == 0 and -1e-14 < low < high < 1 + 1e-14):
        raise InputError(
            "a discount's prior must be one continuous distribution within [0, 1], got "
            f"{_name(value)} on [{low}, {high}]"
        )
    return value


def _name(distribution: Any) -> str:
    if not hasattr(distribution, "dist"):
        return str(distribution)
    keywords = [f"{key}={value}" for key, value in distribution.kwds.items()]
    return f"{distribution.dist.name}({', '.join([*map(str, distribution.args), *keywords])})"


class PerStudy(DiscountRule):
    """A rule made of independent priors, each serving one study or several."""

    is_prior = True

    def layout(self, problem: Problem) -> list[float | Learned]:
        """What each study's discount is.

        Args:
            problem: The model and the studies.

        Returns:
            A fixed discount, or a rule that holds its prior, for each historical study.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> pp.Learned(2, 3).layout(prior.problem)
            [Learned(alpha=2.0, beta=3.0, upper=1.0)]
        """
        raise NotImplementedError

    def learning(self, problem: Problem) -> Learning:
        """The integral that the rule stands for.

        Args:
            problem: The model and the studies.

        Returns:
            The variables to integrate, and the map from them to the studies' discounts.

        Examples:
            >>> history = [{"events": 30, "n": 60}, {"events": 25, "n": 90}]
            >>> prior = pp.PowerPrior("beta-binomial", historical=history)
            >>> len(pp.Shared().learning(prior.problem).priors)
            1
        """
        layout = self.layout(problem)
        known: dict[int, DiscountPrior] = {}  # studies that share a rule share its prior's tables
        priors: list[DiscountPrior] = []
        sources, fixed = np.full(len(layout), -1), np.zeros(len(layout))
        for study, entry in enumerate(layout):
            if isinstance(entry, Learned):
                sources[study] = len(priors)
                priors.append(known.setdefault(id(entry), entry.prior))
            else:
                fixed[study] = entry
        return Learning(problem, tuple(priors), sources, fixed)

    def check(self, problem: Problem) -> None:
        if problem.baseline_is_proper:
            self.layout(problem)  # refuses a list that does not fit the history
        elif (learning := self.learning(problem)).priors:
            learning.check()

    def apply(self, problem: Problem) -> Weighted:
        learning = self.learning(problem)
        return learning.solve() if learning.priors else problem.at(learning.fixed)

    def priors(self, problem: Problem) -> tuple[Distribution, ...]:
        learning = self.learning(problem)
        known = {prior: prior_distribution(prior) for prior in set(learning.priors)}
        return learning.by_study([known[prior] for prior in learning.priors])


@attrs.frozen
class Fixed(PerStudy):
    """The same fixed discount for every study. A plain number stands for it."""

    name = "fixed"

    discount: float = fields.checked(fields.as_fraction)

    def layout(self, problem: Problem) -> list[float | Learned]:
        return [self.discount] * len(problem.historical)

    @classmethod
    def examples(cls, studies: int) -> list[Fixed]:
        return [cls(0.37)]

    def __str__(self) -> str:
        return f"fixed at {self.discount:.10g}"


@attrs.frozen
class Learned(PerStudy):
    """The normalized power prior: each study has its own discount, learned from the current data.

    Args:
        alpha: The first shape of each discount's Beta prior, or in its place a continuous SciPy
            distribution within [0, 1].
        beta: The second shape.
        upper: Truncates the prior, so that no discount exceeds it.

    Raises:
        InputError: A shape is outside [1e-6, 1e9], `upper` is outside (0, 1], or the distribution
            is not valid.

    Examples:
        >>> history = [{"events": 30, "n": 60}, {"events": 25, "n": 90}]
        >>> current = {"events": 14, "n": 50}
        >>> fit = pp.fit("beta-binomial", historical=history, current=current)
        >>> [round(a.mean(), 3) for a in fit.given(pp.Learned(2, 2)).discounts]
        [0.446, 0.56]
    """

    name = "learned"

    alpha: float | DistributionLike = fields.checked(_as_shape_or_distribution, 1.0)
    beta: float = fields.checked(as_shape, 1.0)
    upper: float = attrs.field(default=1.0, kw_only=True, converter=as_upper)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.alpha, float):
            if self.beta != 1:
                raise InputError("give the discount's prior as two shapes or as a distribution")
            if self.upper <= self.alpha.support()[0]:
                raise InputError(f"upper={self.upper} leaves nothing of the discount's prior")

    @property
    def prior(self) -> DiscountPrior:
        """One discount's prior, in the form that quadrature rules take."""
        if isinstance(self.alpha, float):
            return beta_prior(self.alpha, self.beta, self.upper)
        return DiscountPrior(self.alpha, self.upper)

    @property
    def prior_name(self) -> str:
        """The prior as text, such as "Beta(1, 1) up to 0.8"."""
        shapes = isinstance(self.alpha, float)
        name = f"Beta({self.alpha:.10g}, {self.beta:.10g})" if shapes else _name(self.alpha)
        return name + (f" up to {self.upper:.10g}" if self.upper < 1 else "")

    def layout(self, problem: Problem) -> list[float | Learned]:
        return [self] * len(problem.historical)

    @classmethod
    def examples(cls, studies: int) -> list[Learned]:
        return [cls(), cls(2.0, 1.5, upper=0.6)]

    def __str__(self) -> str:
        return f"{self.name}, prior {self.prior_name}"


@attrs.frozen
class Each(PerStudy):
    """A number or a `Learned` for each study, in order or by name. A list or dict stands for it."""

    name = "each"

    entries: tuple[float | Learned, ...]
    labels: tuple[str, ...] | None = None

    @classmethod
    def of(cls, entries: Any) -> Each:
        labels = tuple(map(str, entries)) if isinstance(entries, Mapping) else None
        checked: list[float | Learned] = []
        for index, entry in enumerate(entries.values() if labels is not None else entries):
            name = f"the discount of study {labels[index] if labels else index + 1}"
            if isinstance(entry, DiscountRule) and type(entry) is not Learned:
                raise InputError(f"{name} must be a number or a Learned, got {entry!r}")
            checked.append(entry if isinstance(entry, Learned) else fields.as_fraction(name, entry))
        return cls(tuple(checked), labels)

    def layout(self, problem: Problem) -> list[float | Learned]:
        studies = problem.historical
        places = [study_index(studies, label) for label in self.labels or ()]
        if len(self.entries) != len(studies) or len(set(places)) != len(places):
            raise InputError(
                f"discount has {len(self.entries)} entries for {len(studies)} historical studies; "
                "give one for each"
            )
        return [self.entries[index] for index in np.argsort(places)] or list(self.entries)

    def without(self, problem: Problem, index: int) -> Each:
        layout = self.layout(problem)
        return Each((*layout[:index], *layout[index + 1 :]))

    def __str__(self) -> str:
        rules = [str(e if isinstance(e, Learned) else Fixed(e)) for e in self.entries]
        if self.labels:
            rules = [f"{label}: {rule}" for label, rule in zip(self.labels, rules, strict=True)]
        return "; ".join(rules)


@attrs.frozen
class Unnormalized(Learned):
    """The joint power prior without 1 / C(a). Use it only to reproduce other analyses.

    The discount's real prior is the stated one times C(a), which is what results report. It needs a
    proper baseline.

    Args:
        alpha: The first shape of the stated Beta prior, or a distribution, as in `Learned`.
        beta: The second shape.
        upper: Truncates the prior, so that no discount exceeds it.

    Raises:
        InputError: As for `Learned`.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> round(prior.given(pp.Unnormalized(1, 1)).discounts[0].mean(), 3)
        0.242
    """

    name = "unnormalized"

    def learning(self, problem: Problem) -> Learning:
        return attrs.evolve(super().learning(problem), normalized=False)

    def apply(self, problem: Problem) -> Weighted:
        result = super().apply(problem)
        if not problem.current and problem.log_factor is None:
            return attrs.evolve(result, log_evidence=0.0)
        assert result.log_evidence is not None  # the baseline is proper
        prior = self._implied_prior(problem)
        log_evidence = result.log_evidence - prior.log_value
        return attrs.evolve(result, log_evidence=log_evidence, error=max(result.error, prior.error))

    def priors(self, problem: Problem) -> tuple[Distribution, ...]:
        return self._implied_prior(problem).marginals

    def _implied_prior(self, problem: Problem) -> Integral:
        """The stated prior times C(a). A fit needs its total, and its summary the marginals."""
        learning = self.learning(attrs.evolve(problem, current=(), log_factor=None))
        learning = learning.focused(of_theta=False)
        no_nodes = attrs.evolve(learning.integrand, condense=lambda nodes: nodes[:, :0])
        integral = learning.integrate(no_nodes)[1]
        own = learning.problem.posteriors(np.zeros((1, len(problem.historical)))).error
        return attrs.evolve(integral, error=integral.error + own * problem.is_numerical)
