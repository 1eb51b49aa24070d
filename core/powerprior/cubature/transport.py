"""A triangular map that takes a standard normal vector z close to a given density.

    x = centre + root y,    y_i = q_i(z) + exp(l_i(z)) g_i(z_i),

where q_i is quadratic and l_i is linear in the coordinates before z_i, and g_i skews z_i and
thickens its tails (Marzouk et al. 2016 review such maps). So x_1 depends on z_1 alone.

Adding He_(n-1)(z_i) h(z_1 .. z_(i-1)) to y_i adds He_n(z_i) h to the log density, to first order,
for Hermite polynomials He. So the Hermite coefficients of the misfit are the corrections to the
map, and every cubic term of the log density has its own.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from powerprior.basics.arrays import Array

_PRODUCT = 2**18  # multiplications at once: more would wake BLAS's threads, which cost more


@functools.cache
def _pairs(dimension: int) -> tuple[Array, Array, Array]:
    """The features' factors, and 1 / their variance where they may act on each coordinate."""
    first, second = np.triu_indices(dimension)
    last = np.r_[-1, np.arange(dimension), second]
    variances = np.r_[np.ones(dimension + 1), 1 + (first == second)]
    return first, second, (last[:, None] < np.arange(dimension)) / variances[:, None]


def _features(z: Array) -> Array:
    """Rows of 1, z and the Hermite polynomials of degree 2. z has a row for each coordinate."""
    first, second, _ = _pairs(len(z))
    return np.vstack([np.ones(z.shape[1]), z, z[first] * z[second] - (first == second)[:, None]])


def _bounded(values: Array, bound: float) -> Array:
    return np.asarray(values / np.sqrt(1 + np.square(values / bound)))


class Layer(NamedTuple):
    """The coefficients, with a column for each coordinate."""

    shift: Array
    log_scale: Array
    skew: Array
    tail: Array

    @classmethod
    def identity(cls, dimension: int) -> Layer:
        rows = len(_pairs(dimension)[2]), dimension + 1, 1, 1
        return cls(*(np.zeros((count, dimension)) for count in rows))

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """y and the log Jacobian. z and y have a row for each coordinate."""
        features, tail = _features(z), self.tail.T
        log_scale = _bounded(self.log_scale.T @ features[: len(z) + 1] - 3 * tail, 2.0)
        cubic = tail * z * z
        u, skew = z * (1 + cubic), _bounded(2 * self.skew.T, 0.8)
        skew = np.copysign(np.maximum(np.abs(skew), 1e-6), skew)
        # g' = exp(asinh(skew u)), which gives an exponential tail on one side, as a log-gamma has.
        leaning = skew * u
        root = np.sqrt(1 + leaning * leaning)
        log_slope = np.copysign(np.log(root + np.abs(leaning)), leaning)
        g = (u * root + log_slope / skew + skew * (u * u - 1)) / 2
        log_jacobian = (log_scale + log_slope).sum(axis=0) + np.log((1 + 3 * cubic).prod(axis=0))
        return self.shift.T @ features + np.exp(log_scale) * g, log_jacobian

    def corrections(self, z: Array, misfit: Array) -> Layer:
        """From the weighted misfit at each column of z. Those that its noise explains are 0."""
        allowed, features, squares = _pairs(len(z))[2], _features(z), z * z
        hermites = z, (squares - 1) / 2, z * (squares - 3) / 6, (squares * (squares - 6) + 3) / 24
        doubt = 2 * np.log1p(np.count_nonzero(allowed) * 2 / len(misfit))
        found = []
        for own, hermite in zip(self, hermites, strict=True):
            basis, terms = features[: len(own)], (hermite * misfit).T
            raw, noise = basis @ terms, np.square(basis) @ np.square(terms)
            kept = np.maximum(1 - doubt * noise / (raw * raw + 1e-300), 0)
            found.append(raw * kept * allowed[: len(own)])
        return Layer(*found)

    def moved(self, by: Layer, pace: float) -> Layer:
        *others, tail = (own + pace * step for own, step in zip(self, by, strict=True))
        return Layer(*others, tail.clip(0, 0.15))  # type: ignore[call-arg]


@attrs.frozen(eq=False)
class Transport:
    """The layers act in turn. Between two, all coordinates but the first are reversed."""

    centre: Array
    root: Array
    layers: tuple[Layer, ...] = ()

    @classmethod
    def mean(cls, each: Sequence[Transport]) -> Transport:
        """One with the mean coefficients of several that have one layer, or none."""
        layers = [(one.layers or one.deeper().layers)[0] for one in each]
        layer = Layer(*(np.mean(field, axis=0) for field in zip(*layers, strict=True)))
        centres, roots = zip(*((one.centre, one.root) for one in each), strict=True)
        return cls(np.mean(centres, axis=0), np.mean(roots, axis=0), (layer,))

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """x at each row of z, and the log of the density that the map gives it."""
        dimension = len(self.centre)
        log_density = -np.vecdot(z, z) / 2 - np.log(np.diag(self.root) * np.sqrt(2 * np.pi)).sum()
        x, step = np.empty(z.shape), max(_PRODUCT // _pairs(dimension)[2].size, 256)
        for start in range(0, len(z), step):
            y = np.ascontiguousarray(z[start : start + step].T)
            for place, layer in enumerate(self.layers):
                y, log_jacobian = layer(np.vstack([y[:1], y[:0:-1]]) if place else y)
                log_density[start : start + step] -= log_jacobian
            x[start : start + step] = (self.root @ y).T
        return x + self.centre, log_density

    @property
    def first(self) -> Transport:
        """The map of the first coordinate alone."""
        layers = (
            Layer(
                shift[:1, :1] * np.eye(3, 1), scale[:1, :1] * np.eye(2, 1), skew[:, :1], tail[:, :1]
            )
            for shift, scale, skew, tail in self.layers
        )
        return Transport(self.centre[:1], self.root[:1, :1], tuple(layers))

    def deeper(self) -> Transport:
        """The same density, with a new layer for the corrections to go to."""
        return attrs.evolve(self, layers=(Layer.identity(len(self.centre)), *self.layers))

    def corrected(self, z: Array, misfit: Array, pace: float) -> Transport:
        """Moved towards a density that exceeds this one by the share `misfit`, weighted, at z."""
        inner, *outer = (self if self.layers else self.deeper()).layers
        steps = inner.corrections(np.ascontiguousarray(z.T), misfit)
        return attrs.evolve(self, layers=(inner.moved(steps, pace), *outer))
