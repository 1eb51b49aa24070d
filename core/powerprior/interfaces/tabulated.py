"""The seam's answer when the discounts are integrated out, and each parameter has a density."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.distributions.density import Density
from powerprior.errors import UnsupportedError
from powerprior.interfaces.bound import Posteriors
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.prediction import predictives
from powerprior.interfaces.study import Study


@attrs.frozen(eq=False)
class DensityPosteriors(Posteriors):
    """The same distribution in each of `rows`."""

    model: Model
    densities: tuple[Density, ...]
    #: Gives the same as weighted posteriors at some discounts. That is slower, and serves what
    #: does not follow from the densities.
    over_nodes: Callable[[], tuple[Posteriors, Array]]
    #: With one parameter: takes its places, and gives a row of each study's mean discount there.
    discount_means: Callable[[Array], Array] | None
    error: float = 0.0
    rows: tuple[int, ...] = (1,)

    @property
    def table_error(self) -> float:
        """The largest error in a probability under any posterior that follows from the density."""
        return self.densities[0].table.error + self.densities[0].tolerance + self.error

    def __getitem__(self, rows: int | slice | Array) -> DensityPosteriors:
        return attrs.evolve(self, rows=np.zeros(self.rows)[rows].shape)

    def marginal(self, parameter: str) -> Distribution:
        return self.densities[self.model.parameters.index(parameter)]

    def predictives(self, planned: Study) -> dict[str, Distribution] | None:
        if not self.model.supports("predictive") or (
            len(self.densities) == 1 and self.model.supports("sampling")
        ):
            return None
        posteriors, weights = self.over_nodes()
        limits = self.densities[0].limits
        return predictives(self.model, posteriors, planned, weights, limits)

    def given(self, studies: Sequence[Study]) -> Posteriors:
        raise UnsupportedError("more data change the discounts too, so update the fit with them")

    def log_evidence(self, studies: Sequence[Study], weight: float = 1.0) -> Values:
        posteriors, weights = self.over_nodes()
        return self._averaged(posteriors.log_evidence(studies, weight), weights)

    def log_joint(self, parameters: Mapping[str, Values]) -> Values:
        if len(self.densities) == 1:
            theta = parameters[self.model.parameters[0]]
            return self.densities[0].logpdf(theta) + np.zeros(self.rows)
        posteriors, weights = self.over_nodes()
        return self._averaged(posteriors.log_joint(parameters), weights)

    def draw(self, rng: np.random.Generator) -> dict[str, Values]:
        if len(self.densities) == 1:
            return {self.model.parameters[0]: self.densities[0].rvs(self.rows, rng)}
        posteriors, weights = self.over_nodes()
        return posteriors[rng.choice(len(weights), self.rows or None, p=weights)].draw(rng)

    def _averaged(self, logs: Array, weights: Array) -> Values:
        peak = logs.max(axis=-1)
        mean = peak + np.log(np.exp(logs - peak[..., None]) @ weights)
        return mean[..., None] + np.zeros(self.rows) if self.rows else mean
