"""The power prior, and the fit that current data turn it into."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TypeAlias

import attrs
import numpy as np

from powerprior import registry
from powerprior.basics import fields
from powerprior.basics.arrays import ArrayLike, Values
from powerprior.basics.content import Block
from powerprior.discounts.independent import Each
from powerprior.discounts.interface import DiscountRule
from powerprior.discounts.problem import Problem, Settings, Weighted
from powerprior.distributions.wrappers import DistributionLike
from powerprior.errors import InputError, UndefinedError, unknown
from powerprior.fitting.borrowing import Borrowing, borrowing
from powerprior.fitting.conflict import Conflict, check_conflict
from powerprior.fitting.heterogeneity import Heterogeneity, check_heterogeneity
from powerprior.fitting.inputs import read_discount, read_studies
from powerprior.fitting.joint import Discounts, JointDistribution, StudiesLike
from powerprior.fitting.summary import CrossCheck, Summary, cautions, setting, summarize
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import Study
from powerprior.quadrature.choice import second_opinion
from powerprior.quadrature.interface import Quadrature

# A type checker takes a list that mixes numbers and rules for a list of objects.
DiscountLike: TypeAlias = float | str | DiscountRule | DistributionLike | Iterable[object]


@attrs.frozen(eq=False, repr=False, init=False, slots=False)
class PowerPrior(JointDistribution):
    """A baseline prior times the discounted likelihoods of historical studies.

    Args:
        model: A model or its name.
        historical: One study, a list of them, or a data frame.
        discount: A number, a rule, or a number or `Learned` for each study. The default gives each
            study its own uniform discount.
        tolerance: The largest numerical error to accept.
        quadrature: A quadrature rule or its name, in place of the automatic choice.
        seed: Seeds a quasi-random rule.
    """

    problem: Problem
    discount: DiscountRule

    def __init__(
        self,
        model: str | Model,
        *,
        historical: StudiesLike | None = None,
        discount: DiscountLike | None = None,
        tolerance: float | None = None,
        quadrature: str | Quadrature | None = None,
        seed: int | None = None,
    ) -> None:
        model = registry.model(model)
        studies = read_studies(model, historical, "historical")
        settings = _tuned(Settings(), tolerance, quadrature, seed)
        problem = Problem(model.for_studies(studies) if studies else model, studies, (), settings)
        self.__attrs_init__(problem, read_discount(discount))
        if studies or isinstance(self.discount, Each):
            self.discount.check(problem)

    @functools.cached_property
    def weighted(self) -> Weighted:
        if self.historical and not self.discount.is_prior:
            raise UndefinedError(
                f"{self.discount} has no prior of its own: it depends on the current data"
            )
        return self._solved(self.problem)

    def _solved(self, problem: Problem) -> Weighted:
        return self.discount.apply(problem) if problem.historical else problem.at([])

    @functools.cached_property
    def discounts(self) -> Discounts:
        priors = self.discount.priors(self.problem) if self.historical else ()
        return Discounts(self.historical, priors)

    @functools.cached_property
    def heterogeneity(self) -> Heterogeneity:
        """Whether the historical studies differ from each other by more than chance."""
        return check_heterogeneity(self.model, self.historical)

    def update(
        self,
        current: StudiesLike,
        *,
        tolerance: float | None = None,
        quadrature: str | Quadrature | None = None,
        seed: int | None = None,
    ) -> Fit:
        """The posterior given one current study, or several that share the parameters."""
        studies = self.historical + read_studies(self.model, current, "current")
        model = self.model.for_studies(studies)
        settings = _tuned(self.problem.settings, tolerance, quadrature, seed)
        prior = self if model == self.model else self.replace(model=model)
        current = studies[len(self.historical) :]
        problem = attrs.evolve(prior.problem, current=current, settings=settings)
        return Fit(prior, problem, self._solved(problem))

    def replace(self, **changes: object) -> PowerPrior:
        """The same prior with other arguments, such as `replace(discount=0.5)`."""
        arguments = self.problem.settings.arguments
        arguments |= {"model": self.model, "historical": self.historical, "discount": self.discount}
        for name in changes.keys() - arguments.keys():
            raise unknown("argument", name, arguments)
        arguments |= changes
        return PowerPrior(**arguments)

    def given(self, discount: DiscountLike) -> PowerPrior:
        """The prior at a fixed discount, or at one for each study."""
        return self.replace(discount=discount)

    def log_normalizer(self, discount: ArrayLike) -> Values:
        """log C(a). With several studies the last axis of an array runs over them."""
        return self.problem.log_normalizer(self._columns(discount))[()]

    def log_likelihood(
        self,
        theta: ArrayLike | None = None,
        *,
        discount: ArrayLike | None = None,
        **others: ArrayLike,
    ) -> Values:
        """The weighted log likelihood of the history, at the fixed discount or at `discount`."""
        model, weights = self.model, self._weights(discount)
        given = others | ({} if theta is None else {"theta": theta})
        values = {model.parameter(name): np.asarray(value, float) for name, value in given.items()}
        for name in set(model.parameters) - set(values):
            raise InputError(f"the parameter {name!r} is missing")
        total = np.zeros(np.broadcast_shapes(weights.shape[:-1], *map(np.shape, values.values())))
        with np.errstate(all="ignore"):
            for study, weight in zip(self.historical, np.moveaxis(weights, -1, 0), strict=True):
                if model.size(study) != 0:
                    total += np.where(weight > 0, weight * model.log_likelihood(study, values), 0)
        if np.isnan(total).any():
            raise InputError(f"the parameters are outside the model's range: {given}")
        return total[()]

    def weighted_counts(self, discount: ArrayLike | None = None) -> dict[str, Values]:
        """The history's counts times the fixed discounts, or times `discount`."""
        weights = self._weights(discount)
        counts = [self.model.counts(study) for study in self.historical]
        names = counts[0] if counts else ()
        return {name: (weights @ [each[name] for each in counts])[()] for name in names}

    def _weights(self, discount: ArrayLike | None) -> Values:
        if discount is not None:
            return self._columns(discount)
        if any(each.var() > 0 for each in self.discounts):
            raise InputError("the discount is not fixed, so give one: discount=0.5")
        return np.array([each.mean() for each in self.discounts])

    def blocks(self) -> Iterable[Block]:
        return setting(self.problem, str(self.discount)) + cautions(
            self.heterogeneity, self.model_checks
        )


@attrs.frozen(eq=False, repr=False, slots=False)
class Fit(JointDistribution):
    """The posterior of the parameters and the discounts."""

    #: The power prior that the current data updated.
    prior: PowerPrior
    problem: Problem
    _weighted: Weighted

    @property
    def weighted(self) -> Weighted:
        return self._weighted

    def _solved(self, problem: Problem) -> Weighted:
        return self.prior._solved(problem)

    @property
    def current(self) -> tuple[Study, ...]:
        """The current studies."""
        return self.problem.current

    @property
    def log_evidence(self) -> float:
        """Log of the probability (or density) of the current data under the power prior."""
        if self.weighted.log_evidence is None:
            raise self.problem.improper("the evidence needs a proper baseline here")
        return self.weighted.log_evidence if self.problem.has_current else 0.0

    def log_marginal(self, discount: ArrayLike) -> Values:
        """log m(D | a). With several studies the last axis of an array runs over them."""
        discounts = self._columns(discount)
        if not np.all(self.problem.bound.at(discounts).is_proper):
            raise self.problem.improper("the evidence at this discount needs a proper baseline")
        return self.problem.log_marginal(discounts)[()]

    @functools.cached_property
    def conflict(self) -> Conflict:
        """How surprising the current data are under the history at full weight."""
        return check_conflict(self.problem)

    @property
    def heterogeneity(self) -> Heterogeneity:
        """Whether the historical studies differ from each other by more than chance."""
        return self.prior.heterogeneity

    @property
    def borrowing(self) -> Borrowing:
        """The effective sample size that the history added."""
        return borrowing(self)

    def replace(self, **changes: object) -> Fit:
        """The fit of the same current data with other arguments of `PowerPrior`."""
        settings = self.problem.settings.arguments
        return self.prior.replace(**(settings | changes)).update(self.current)

    def given(self, discount: DiscountLike) -> Fit:
        """The fit at a fixed discount, or at one for each study."""
        return self.replace(discount=discount)

    def update(self, current: StudiesLike) -> Fit:
        """The fit with more current data."""
        settings = self.problem.settings.arguments
        more = read_studies(self.model, current, "current")
        return self.prior.update(self.current + more, **settings)

    def cross_check(self, quadrature: str | Quadrature | None = None) -> CrossCheck:
        """Refit with an independent quadrature rule, and report how far the two fits differ."""
        used = self.weighted.quadrature
        if used is None:
            return CrossCheck.between(self, self)
        rule = registry.quadrature_rule(quadrature or second_opinion(used, self.weighted.dimension))
        settings = Settings(None, rule, self.problem.settings.seed + 1, strict=False)
        problem = attrs.evolve(self.problem, settings=settings)
        other = Fit(self.prior, problem, self._solved(problem))
        return CrossCheck.between(self, other)

    def summary(self) -> Summary:
        """The model, the data, the posterior and its checks. It prints, and has `to_dict`."""
        return summarize(self, self.prior, self.prior.discount)

    def blocks(self) -> Iterable[Block]:
        return self.summary().blocks()


def fit(
    model: str | Model,
    *,
    current: StudiesLike,
    historical: StudiesLike | None = None,
    discount: DiscountLike | None = None,
    tolerance: float | None = None,
    quadrature: str | Quadrature | None = None,
    seed: int | None = None,
) -> Fit:
    """Build a `PowerPrior` from these arguments and update it with `current`."""
    return PowerPrior(
        model,
        historical=historical,
        discount=discount,
        tolerance=tolerance,
        quadrature=quadrature,
        seed=seed,
    ).update(current)


def _tuned(
    settings: Settings, tolerance: float | None, rule: str | Quadrature | None, seed: int | None
) -> Settings:
    return Settings(
        settings.tolerance if tolerance is None else fields.as_positive("tolerance", tolerance),
        registry.quadrature_rule(rule) or settings.quadrature,
        settings.seed if seed is None else fields.as_count("seed", seed),
    )
