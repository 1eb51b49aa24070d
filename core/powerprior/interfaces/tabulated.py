"""The seam's answer when the one parameter is known by its density, and not by a conjugate form."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.distributions.density import Density
from powerprior.interfaces.bound import Posteriors
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import Study


@attrs.frozen(eq=False)
class DensityPosteriors(Posteriors):
    """The same distribution in each of `rows`, with any discounts already integrated out."""

    model: Model
    density: Density
    #: Takes the density's places, and gives a row of each study's mean discount there.
    discount_means: Callable[[Array], Array]
    error: float = 0.0
    rows: tuple[int, ...] = (1,)

    @property
    def table_error(self) -> float:
        """The largest error in a probability under any posterior that follows from the density."""
        return 4 * self.density.tolerance + self.error

    def __getitem__(self, rows: int | slice | Array) -> DensityPosteriors:
        return attrs.evolve(self, rows=np.zeros(self.rows)[rows].shape)

    def given(self, studies: Sequence[Study]) -> Posteriors:
        return attrs.evolve(self, density=self._times(studies, 1.0))

    def log_evidence(self, studies: Sequence[Study], weight: float = 1.0) -> Values:
        return np.full(self.rows, self._times(studies, weight).panels.log_total)

    def marginal(self, parameter: str) -> Distribution:
        return self.density

    def log_joint(self, parameters: Mapping[str, Values]) -> Values:
        return self.density.logpdf(parameters[self.model.parameters[0]]) + np.zeros(self.rows)

    def draw(self, rng: np.random.Generator) -> dict[str, Values]:
        return {self.model.parameters[0]: self.density.rvs(self.rows, rng)}

    def _times(self, studies: Sequence[Study], weight: float) -> Density:
        held = tuple(study for study in studies if self.model.size(study) != 0)
        return self.density.times(functools.partial(_log_likelihood, self.model, held, weight))


def _log_likelihood(model: Model, studies: Sequence[Study], weight: float, theta: Array) -> Values:
    at = {model.parameters[0]: theta}
    return weight * sum(model.log_likelihood(study, at) for study in studies)
