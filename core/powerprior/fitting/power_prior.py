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

    Its distributions, such as `theta`, are those before any current data. They raise
    `UndefinedError`
    if the prior is improper, or if the rule has no prior, as `EmpiricalBayes` has none.

    Args:
        model: A model from `model`, or one of the names in `models()`.
        historical: One study as a mapping of the model's fields, a list of them, or a data frame.
            Without a history the prior is the baseline.
        discount: A number in [0, 1], a rule such as `Robust(0.8)` or its text, a SciPy distribution
            as the prior, or a number or `Learned` for each study, as a list or by label. The
            default gives each study its own uniform discount.
        tolerance: The largest numerical error to accept, as in `fit`.
        quadrature: A quadrature rule or its name, in place of the automatic choice.
        seed: Seeds a quasi-random rule. The default is 0.

    Raises:
        InputError: The model's name, a study or an option is not valid.
        ImproperError: The rule needs a proper baseline.

    Examples:
        >>> history = {"events": 12, "n": 40}
        >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
        >>> [round(end, 3) for end in prior.theta.interval(0.95)]
        [0.146, 0.522]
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
        """The prior of each study's discount, by position or label."""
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
        """The posterior given current data.

        Args:
            current: One study, or a list or data frame of several that share the parameters.
            tolerance: Replaces the prior's own, for this fit.
            quadrature: Replaces the prior's own.
            seed: Replaces the prior's own.

        Returns:
            The fit. The prior does not change.

        Raises:
            InputError: A study or an option is not valid.
            ImproperError: The posterior is improper.
            ToleranceError: The numerical error cannot be brought within the tolerance.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> round(prior.update({"events": 9, "n": 25}).theta.mean(), 3)
            0.341
        """
        studies = self.historical + read_studies(self.model, current, "current")
        model = self.model.for_studies(studies)
        settings = _tuned(self.problem.settings, tolerance, quadrature, seed)
        prior = self if model == self.model else self.replace(model=model)
        current = studies[len(self.historical) :]
        problem = attrs.evolve(prior.problem, current=current, settings=settings)
        problem.remarks  # noqa: B018
        return Fit(prior, problem, self._solved(problem))

    def replace(self, **changes: object) -> PowerPrior:
        """The same prior with other arguments.

        Args:
            **changes: Any arguments of `PowerPrior`.

        Returns:
            A new prior.

        Raises:
            InputError: An argument is unknown or not valid.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> round(prior.replace(historical={"events": 20, "n": 40}).theta.mean(), 3)
            0.5
        """
        arguments = self.problem.settings.arguments
        arguments |= {"model": self.model, "historical": self.historical, "discount": self.discount}
        for name in changes.keys() - arguments.keys():
            raise unknown("argument", name, arguments)
        arguments |= changes
        return PowerPrior(**arguments)

    def given(self, discount: DiscountLike) -> PowerPrior:
        """The prior under another discount.

        Args:
            discount: A fixed discount, one for each study, or a rule.

        Returns:
            A new prior.

        Raises:
            InputError: The discount is not valid for this history.
            ImproperError: The rule needs a proper baseline.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> [round(prior.given(a).theta.std(), 3) for a in (0, 0.5, 1)]
            [0.289, 0.097, 0.07]
        """
        return self.replace(discount=discount)

    def log_normalizer(self, discount: ArrayLike) -> Values:
        """log C(a), where C(a) is the integral of the baseline times the discounted likelihoods.

        Args:
            discount: A number or an array. With several studies its last axis runs over them.

        Returns:
            One value for each set of discounts. The likelihoods keep their constants.

        Raises:
            InputError: A discount is outside [0, 1], or the last axis has the wrong length.
            ImproperError: The baseline is improper.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> prior.log_normalizer([0.25, 0.5, 1]).round(3)
            array([-1.574, -2.388, -3.714])
        """
        return self.problem.log_normalizer(self._columns(discount))[()]

    def log_likelihood(
        self,
        theta: ArrayLike | None = None,
        *,
        discount: ArrayLike | None = None,
        **others: ArrayLike,
    ) -> Values:
        """The history's log likelihood, with each study's multiplied by its discount.

        Args:
            theta: Values of the first parameter.
            discount: As in `log_normalizer`. The default is the prior's own, which must be fixed.
            **others: Values of the other parameters, by name.

        Returns:
            The sum over the studies, in the shape that the values and discounts broadcast to.

        Raises:
            InputError: A parameter is missing or out of range, or there is no fixed discount.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> prior.log_likelihood([0.2, 0.3], discount=0.5).round(3)
            array([-1.559, -0.995])
        """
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
        """The history's counts times their discounts, summed over the studies.

        Args:
            discount: As in `log_normalizer`. The default is the prior's own, which must be fixed.

        Returns:
            Each of the model's counts, by name.

        Raises:
            InputError: The discount is not valid, or there is no fixed one.
            UnsupportedError: The model's data are not counts.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> {name: float(count) for name, count in prior.weighted_counts(0.25).items()}
            {'events': 3.0, 'non_events': 7.0}
        """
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
    """The posterior of the parameters and the discounts, from `fit` or `PowerPrior.update`.

    Printing it gives its `summary`.

    Attributes:
        prior: The power prior that the current data updated.
        problem: The model, the studies and the numerical settings.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> round(fit.theta.sf(0.25), 3), round(fit.borrowing.borrowed, 1), fit.conflict.found
        (0.912, 18.1, False)
    """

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
        """Log of the probability (or density) of the current data. An improper prior raises."""
        if self.weighted.log_evidence is None:
            raise self.problem.improper("the evidence needs a proper baseline here")
        return self.weighted.log_evidence if self.problem.has_current else 0.0

    def log_marginal(self, discount: ArrayLike) -> Values:
        """log m(D | a): the log evidence for the current data at fixed discounts.

        Args:
            discount: A number or an array. With several studies its last axis runs over them.

        Returns:
            One value for each set of discounts.

        Raises:
            InputError: A discount is outside [0, 1], or the last axis has the wrong length.
            ImproperError: The prior is improper there, as at 0 under an improper baseline.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> fit = prior.update({"events": 9, "n": 25})
            >>> fit.log_marginal([0, 0.5, 1]).round(3)
            array([-3.258, -2.255, -2.148])
        """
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
        """The fit of the same current data under another prior.

        Args:
            **changes: Any arguments of `PowerPrior`.

        Returns:
            A new fit.

        Raises:
            PowerPriorError: As in `fit`.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> fit = prior.update({"events": 9, "n": 25})
            >>> round(fit.replace(historical={"events": 20, "n": 40}).theta.mean(), 3)
            0.422
        """
        settings = self.problem.settings.arguments
        return self.prior.replace(**(settings | changes)).update(self.current)

    def given(self, discount: DiscountLike) -> Fit:
        """The fit of the same data under another discount.

        Args:
            discount: A fixed discount, one for each study, or a rule.

        Returns:
            A new fit.

        Raises:
            PowerPriorError: As in `fit`.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> fit = prior.update({"events": 9, "n": 25})
            >>> [round(fit.given(a).theta.mean(), 3) for a in (0, 0.5, 1)]
            [0.37, 0.34, 0.328]
        """
        return self.replace(discount=discount)

    def update(self, current: StudiesLike) -> Fit:
        """The fit with more current data. They count in full, and the discounts are found anew.

        Args:
            current: One study, or a list or data frame of several.

        Returns:
            A new fit, of the earlier current data and these together.

        Raises:
            PowerPriorError: As in `fit`.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> fit = prior.update({"events": 9, "n": 25})
            >>> round(fit.update({"events": 11, "n": 25}).theta.mean(), 3)
            0.375
        """
        settings = self.problem.settings.arguments
        more = read_studies(self.model, current, "current")
        return self.prior.update(self.current + more, **settings)

    def cross_check(self, quadrature: str | Quadrature | None = None) -> CrossCheck:
        """Refit with an independent quadrature rule, and report how far the two fits differ.

        Args:
            quadrature: A rule or its name. The default works differently from the fit's own.

        Returns:
            Both fits, their largest `difference`, and whether that `agrees` with their errors.

        Raises:
            InputError: The rule is unknown, or cannot take this fit's discounts.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> fit = prior.update({"events": 9, "n": 25})
            >>> fit.cross_check().agrees
            True
        """
        used, quadrature = self.weighted.quadrature, registry.quadrature_rule(quadrature)
        if used is None and not self.problem.is_numerical:
            return CrossCheck.between(self, self)
        # A numerical model's error lies in its points, which the other seed replaces.
        is_other = used and not self.problem.is_numerical
        second = second_opinion(str(used), self.weighted.dimension) if is_other else None
        rule = registry.quadrature_rule(quadrature or second)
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
    """Fit one arm: build a power prior from the history, and update it with the current data.

    Args:
        model: A model from `model`, or one of the names in `models()`.
        current: The current study, as a mapping of the model's fields. A list or a data frame gives
            several that share the parameters.
        historical: One study, a list of them, or a data frame. A study's field `study` is its
            label. Without a history nothing is borrowed.
        discount: A number in [0, 1], a rule such as `Robust(0.8)` or its text, a SciPy distribution
            as the prior, or a number or `Learned` for each study, as a list or by label. The
            default gives each study its own uniform discount.
        tolerance: The largest numerical error to accept. By default each quadrature rule aims at
            its own accuracy, 1e-3 or better, and a regression at 3e-3. The fit states its error.
        quadrature: A quadrature rule or its name, in place of the automatic choice.
        seed: Seeds a quasi-random rule. The default is 0.

    Returns:
        The posterior. Print it for a summary, or read its `theta` and `discounts`.

    Raises:
        InputError: The model's name, a study or an option is not valid.
        ImproperError: The posterior is improper, or the rule needs a proper baseline.
        ToleranceError: The numerical error cannot be brought within `tolerance`.

    Examples:
        >>> history, current = {"events": 12, "n": 40}, {"events": 9, "n": 25}
        >>> fit = pp.fit("beta-binomial", historical=history, current=current)
        >>> round(fit.theta.mean(), 3), round(fit.discounts[0].mean(), 3)
        (0.341, 0.549)
    """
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
