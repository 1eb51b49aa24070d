"""What the contour rule asks of the discounts, and of a saddle."""

from __future__ import annotations

import abc
from typing import ClassVar

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.numerics.charts import combined
from powerprior.quadrature.contour.generating import moments
from powerprior.quadrature.contour.path_grid import PathGrid
from powerprior.quadrature.interface import Factors


@attrs.frozen(eq=False)
class Tilts:
    """The discounts' generating functions, at `size` nodes for each octave."""

    factors: Factors
    size: int

    def powers(self, gaps: Array) -> Array:
        """t_k for each discount, at each column of differences in the features."""
        factors = self.factors
        t = combined(factors.studies, gaps)
        return t if factors.constants is None else t + factors.constants[1:, None]

    def moments(self, t: Array, log_units: Array) -> Array:
        """As `generating.moments`, with a row for each discount."""
        priors = self.factors.priors
        distinct = dict.fromkeys(priors)
        if len(distinct) == 1:
            return moments(priors[0], t, log_units, self.size)
        found = np.empty((3, *t.shape), t.dtype)
        for prior in distinct:
            rows = [k for k, own in enumerate(priors) if own is prior]
            found[:, rows] = moments(prior, t[rows], log_units[rows], self.size)
        return found

    def real(self, gaps: Array) -> Array:
        """log M_k, and each discount's tilted mean and variance."""
        t = self.powers(gaps)
        log_units = np.maximum(t, 0)
        found = self.moments(t, log_units)
        found[0] = np.log(found[0]) + log_units
        return found


@attrs.frozen(eq=False)
class Saddle(abc.ABC):
    """Where the paths cross the real axis. Arrays have an entry, or a column, for each theta."""

    tilts: Tilts
    crossings: Array
    #: The features at theta, less those at the crossing.
    gaps: Array
    #: `Tilts.real` there.
    tilted: Array

    grid: ClassVar[PathGrid]

    @property
    def log_heights(self) -> Array:
        """The log of the product of the generating functions, and of the baseline's term."""
        return np.asarray(
            combined(self.tilts.factors.baseline, self.gaps) + self.tilted[0].sum(axis=0)
        )

    @abc.abstractmethod
    def path(self, owners: Array, offsets: Array) -> tuple[Array, Array]:
        """At these offsets from these crossings: the change in the features, and the measure."""

    @abc.abstractmethod
    def front(self, measure: Array, moments: Array) -> tuple[Array, Array]:
        """The factor in front of a term, and its slope in each discount."""

    def log_densities(self) -> Array:
        """The saddle-point approximation (Daniels, 1954) to the prior's log density."""
        count, axes = self.gaps.shape[1], self.grid.axes
        measure = self.path(np.arange(count), np.zeros((axes, count)))[1]
        fronts = self.front(measure, self.tilted)[0].real
        return np.asarray(self.log_heights + np.log(fronts * (2 * np.pi) ** (axes / 2)))
