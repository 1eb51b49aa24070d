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
    """A way to fix, choose or learn the discounts. A subclass is a frozen attrs class."""

    #: The name that the command line and plans call the rule by.
    name: ClassVar[str]
    #: True if the rule only states a prior for the discounts, which current data then update.
    #: It stays False for a rule that looks at the current data in any other way.
    is_prior: ClassVar[bool] = False
    #: The option, a number in [0, 1], that is the prior probability of borrowing, if there is one.
    #: A tipping point and a calibration then vary it, and call it the weight.
    weight_option: ClassVar[str | None] = None

    @abc.abstractmethod
    def apply(self, problem: Problem) -> Weighted:
        """The posterior, or the prior when the problem has no current data."""

    def check(self, problem: Problem) -> None:  # noqa: B027
        """Refuse, before any current data, a history or a baseline that the rule cannot take."""

    def priors(self, problem: Problem) -> tuple[Distribution, ...]:
        """Each study's discount before the current data. `problem` has none."""
        if not self.is_prior:
            raise UndefinedError(f"{self} has no prior: its discounts depend on the current data")
        return self.apply(problem).discounts

    def without(self, problem: Problem, index: int) -> DiscountRule:
        """The rule for the history less one study. The others keep their names."""
        return self

    def at_weight(self, weight: float) -> DiscountRule:
        """The rule with this value of its `weight_option`."""
        return attrs.evolve(self, **{str(self.weight_option): weight})  # type: ignore[misc]

    @classmethod
    def examples(cls, studies: int) -> Sequence[DiscountRule]:
        """Settings of the rule for so many studies, for `powerprior check`. Cover every option."""
        try:
            return [cls()]
        except TypeError:  # an option has no default
            return []

    def __str__(self) -> str:
        return self.name
