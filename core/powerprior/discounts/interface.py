"""The interface that a discount rule implements."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import ClassVar

import attrs

from powerprior.discounts.problem import Problem, Weighted
from powerprior.distributions.base import Distribution
from powerprior.errors import UndefinedError


class DiscountRule(abc.ABC):
    """A way to fix, choose or learn the discounts. A subclass is a frozen attrs class.

    Attributes:
        name: The name that the command line and plans call the rule by.
        is_prior: True if the rule only states a prior for the discounts, which current data then
            update. It stays False for a rule that looks at the current data in any other way.
        weight_option: The option, a number in [0, 1], that is the prior probability of borrowing,
            if there is one. A tipping point and a calibration then vary it, and call it the weight.
    """

    name: ClassVar[str]
    is_prior: ClassVar[bool] = False
    weight_option: ClassVar[str | None] = None

    @abc.abstractmethod
    def apply(self, problem: Problem) -> Weighted:
        """Solve a problem under this rule. A fit calls it.

        Args:
            problem: The model, the history and any current data.

        Returns:
            The posterior, or the prior when the problem has no current data.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> fit = prior.update({"events": 9, "n": 25})
            >>> round(pp.Robust(0.5).apply(fit.problem).marginal("theta").mean(), 3)
            0.339
        """

    def check(self, problem: Problem) -> None:  # noqa: B027
        """Refuse, before any current data, a history or a baseline that the rule cannot take.

        Args:
            problem: The model and the history.

        Raises:
            InputError: The rule does not match the history.
            ImproperError: The rule needs a proper baseline.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> pp.Robust(0.5).check(prior.problem)
        """

    def priors(self, problem: Problem) -> tuple[Distribution, ...]:
        """The discounts before the current data.

        Args:
            problem: The model and the history, with no current data.

        Returns:
            The distribution of each study's discount.

        Raises:
            UndefinedError: The rule has no prior.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> pp.Learned(2, 3).priors(prior.problem)
            (<Beta: mean 0.4, SD 0.2>,)
        """
        if not self.is_prior:
            raise UndefinedError(f"{self} has no prior: its discounts depend on the current data")
        return self.apply(problem).discounts

    def without(self, problem: Problem, index: int) -> DiscountRule:
        """The rule for the history less one study. The others keep their names.

        Args:
            problem: The model and the whole history.
            index: The position of the study to leave out, from 0.

        Returns:
            The rule for the rest, which by default is this one.

        Examples:
            >>> history = [{"events": 30, "n": 60}, {"events": 25, "n": 90}]
            >>> prior = pp.PowerPrior("beta-binomial", historical=history)
            >>> len(pp.Ordered([0, 1]).without(prior.problem, 0).order)
            1
        """
        return self

    def at_weight(self, weight: float) -> DiscountRule:
        """The rule with another value of its `weight_option`, which it must have.

        Args:
            weight: The prior probability of borrowing.

        Returns:
            A new rule.

        Examples:
            >>> pp.Robust(0.5).at_weight(0.8)
            Robust(weight=0.8, upper=1.0)
        """
        if self.weight_option is None:
            raise UndefinedError(f"the rule {self.name!r} has no weight")
        return attrs.evolve(self, **{self.weight_option: weight})  # type: ignore[misc]

    @classmethod
    def examples(cls, studies: int) -> Sequence[DiscountRule]:
        """Settings of the rule for `powerprior check` to try. They should cover every option.

        Args:
            studies: The number of historical studies.

        Returns:
            Rules. The default is the rule with no options, if it can be built so.

        Examples:
            >>> pp.Robust.examples(2)
            [Robust(weight=0.5, upper=1.0), Robust(weight=0.8, upper=0.6)]
        """
        try:
            return [cls()]
        except TypeError:  # an option has no default
            return []

    def __str__(self) -> str:
        return self.name
