"""The seam: all that the layers above the models ask of one.

    bound = model.bind(historical)
    bound.at(discounts, current)            the posteriors at rows of discounts
    bound.log_evidence(discounts, current)  log m(D | a)

The evidence is conditional on the history, and not a ratio of two normalizers, because improper
baselines and counts of 1e9 need that. The last axis of `discounts` runs over the studies.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Limits, Mixture
from powerprior.interfaces.kernels import Kernel
from powerprior.interfaces.study import Study


@attrs.frozen
class DensityAt:
    """The log density of one parameter at a value, as a function of the posteriors.

    A numerical model takes it as one more study, whose likelihood is a Gaussian of a tiny `width`.
    """

    name: str
    value: float
    width: float

    def __call__(self, posteriors: Posteriors) -> Values:
        return posteriors.marginal(self.name).logpdf(self.value)

    def log_kernel(self, values: Array) -> Array:
        scores = (values - self.value) / self.width
        return np.asarray(-scores * scores / 2 - np.log(self.width * np.sqrt(2 * np.pi)))


class Posteriors(abc.ABC):
    """The parameters' distribution at each row of discounts. Every answer has an entry for each."""

    #: The model's own numerical error, on the scale of a fit's. It covers `log_evidence` too.
    error: float = 0.0

    @abc.abstractmethod
    def __getitem__(self, rows: int | slice | Array) -> Self:
        """The chosen rows."""

    @abc.abstractmethod
    def given(self, studies: Sequence[Study]) -> Posteriors:
        """After these studies at full weight."""

    @abc.abstractmethod
    def log_evidence(self, studies: Sequence[Study], weight: float = 1.0) -> Values:
        """Log of the mean of these studies' likelihood, to the power `weight`."""

    @abc.abstractmethod
    def marginal(self, parameter: str) -> Distribution:
        """One parameter's distribution."""

    @abc.abstractmethod
    def log_joint(self, parameters: Mapping[str, Values]) -> Values:
        """The joint log density of the parameters."""

    @abc.abstractmethod
    def draw(self, rng: np.random.Generator) -> dict[str, Values]:
        """One joint draw of the parameters."""

    @property
    def is_proper(self) -> Values:
        """Whether the distribution has a finite total."""
        return True

    @property
    def can_learn(self) -> Values:
        """Whether `log_evidence` can be compared between discounts."""
        return self.is_proper

    def predictives(self, planned: Study) -> dict[str, Distribution] | None:
        """Each outcome's predictive distribution, or None if the core must derive it."""
        return None

    def mixed(self, weights: Array, parameter: str, limits: Limits = (None, None)) -> Distribution:
        """One parameter's distribution when the rows have these probabilities."""
        if len(weights) == 1:
            return self[0].marginal(parameter)
        return Mixture(functools.partial(_marginal_at, self, parameter), weights, limits)

    def mixed_error(self, weights: Array) -> float:
        """The model's own error when the rows have these probabilities."""
        return self.error


def _marginal_at(posteriors: Posteriors, parameter: str, rows: Any) -> Distribution:
    return posteriors[rows].marginal(parameter)


class BoundModel(abc.ABC):
    """A model and one history. It serves every fit of that history, so it may tabulate."""

    #: The model that was bound, and the studies.
    model: Any
    historical: tuple[Study, ...]
    #: The error that a numerical model aims at. It is 0 for a model in closed form.
    aim: float = 0.0

    def tuned(self, tolerance: float | None, seed: int, is_required: bool) -> Self:
        """The same for a fit with this seed, and perhaps a tolerance that it may have to meet."""
        return self

    @abc.abstractmethod
    def at(self, discounts: Array, current: Sequence[Study] = ()) -> Posteriors:
        """The posteriors or, with no current data, the power priors. A weight may exceed 1."""

    @abc.abstractmethod
    def log_normalizer(self, discounts: Array) -> Values:
        """log C(a), under a proper baseline."""

    def log_evidence(self, discounts: Array, current: Sequence[Study]) -> Values:
        """log m(D | a)."""
        return self.at(discounts).log_evidence(current)

    def condense(self, discounts: Array, current: Sequence[Study]) -> Array:
        """The fewest numbers from which `expand` gives the posteriors at these rows."""
        return discounts

    def expand(self, rows: Array, current: Sequence[Study]) -> Posteriors:
        """The inverse of `condense`."""
        return self.at(rows, current)

    def disagreement(
        self, groups: Sequence[Sequence[int]], current: Sequence[Study] = ()
    ) -> tuple[float, int] | None:
        """The likelihood-ratio statistic and its degrees of freedom, if the model can search.

        It is for own parameters in each group of historical studies, and in the current data.
        """
        return None

    def statistic(self, study: Study) -> tuple[float, float] | None:
        """(weight, mean), if the posteriors see a study only through weight and weight * mean."""
        return None

    def kernel(self, study: Study | None = None) -> Kernel | None:
        """The baseline's kernel, or what a study adds to it, if the model has one."""
        return None

    def only(self, kept: Sequence[int], fixed: Array) -> BoundModel:
        """The history of the `kept` studies alone, on top of all at the `fixed` discounts.

        It is asked of a model that has a `statistic`.
        """
        raise NotImplementedError
