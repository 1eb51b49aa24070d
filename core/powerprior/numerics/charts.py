"""Each kernel as a function of a real place, and along a path in the complex plane.

A kernel's log is e @ f(x), for two exponents e and two features f of the place x. The place is the
logit, log or value of theta, less that of an origin near the data, which keeps the digits of counts
of 1e9. One over a kernel's integral is itself an integral, of Hankel's kind (DLMF 5.9.2, 5.12.9):

    1 / integral of exp(e @ f(x)) dx = integral over v of (e @ measure(v)) exp(-e @ f(u(v))).

The path u(v) is a vertical line in the coordinate that makes the variance constant. No kernel's
reciprocal grows along it, so the terms hardly cancel if it crosses the real axis at the saddle.
"""

from __future__ import annotations

import abc
import math
from typing import ClassVar

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, Values
from powerprior.basics.axes import Axis


@attrs.frozen
class Chart(abc.ABC):
    """Places are counted from `origin`, a value of theta. Exponents lie along the first axis."""

    origin: float

    axis: ClassVar[Axis]
    #: What the measure adds to the exponents, roughly. It keeps every saddle finite.
    padding: ClassVar[Array]
    #: The lowest and highest place at which the features are still floats.
    reach: ClassVar[tuple[float, float]]

    @classmethod
    def around(cls, kernels: Array) -> Chart:
        return cls(cls.centre(kernels))

    @property
    def origins(self) -> tuple[float, ...]:
        return (self.origin,)

    @property
    def log_stretch(self) -> float:
        """What turns the log density of theta at the origin into that of the place."""
        return math.log(self.axis.stretch(self.origin))

    @staticmethod
    @abc.abstractmethod
    def centre(kernels: Array) -> float:
        """An origin for these kernels, whose two fields are the rows."""

    @abc.abstractmethod
    def exponents(self, kernels: Array) -> Array:
        """The exponents of kernels."""

    @abc.abstractmethod
    def features(self, places: Array) -> Array:
        """Both features at each place. They are 0 at the origin."""

    @abc.abstractmethod
    def slopes(self, places: Array) -> Array:
        """The features' derivatives."""

    @abc.abstractmethod
    def curvature(self, exponents: Array, places: Values) -> Array:
        """Minus the second derivative of the log kernel."""

    @abc.abstractmethod
    def peak(self, exponents: Array) -> Array:
        """The place at which the kernel is highest."""

    @abc.abstractmethod
    def pace(self, places: Array) -> Values:
        """The change in v that matches a unit change in the place."""

    @abc.abstractmethod
    def path(self, crossings: Array, v: Array) -> tuple[Array, Array]:
        """How far the features at u(v) are from those at the crossing, and the measure there."""


class LogitChart(Chart):
    """The features are log theta and log(1 - theta), and u = sin(phi + i v) ** 2."""

    axis = Axis(0.0, 1.0)
    padding = np.array([[0.5], [0.5]])
    reach = -1e12, 1e12

    @staticmethod
    def centre(kernels: Array) -> float:
        first, second = kernels.sum(axis=1) + 0.5
        return min(float(first / (first + second)), 1 - 2.0**-40)

    @property
    def _logit(self) -> float:
        return math.log(self.origin) - math.log1p(-self.origin)

    def exponents(self, kernels: Array) -> Array:
        return kernels

    def features(self, places: Array) -> Array:
        # Near the origin log1p keeps the digits. Far from it the exponential would overflow.
        signed, rest = np.array([-places, places]), np.array([[1 - self.origin], [self.origin]])
        near = np.log1p(rest * np.expm1(signed.clip(-1, 1)))
        far = np.logaddexp(np.log(rest[::-1]), np.log(rest) + signed)
        return np.asarray(-np.where(np.abs(places) < 1, near, far))

    def slopes(self, places: Array) -> Array:
        logits = places + self._logit
        return np.array([special.expit(-logits), -special.expit(logits)])

    def curvature(self, exponents: Array, places: Values) -> Array:
        return np.asarray((exponents[0] + exponents[1]) * (2 * self.pace(places)) ** 2)

    def peak(self, exponents: Array) -> Array:
        return np.asarray(np.log(exponents[0] / exponents[1]) - self._logit)

    def pace(self, places: Array) -> Values:
        return 0.25 / np.cosh((places + self._logit) / 2)

    def path(self, crossings: Array, v: Array) -> tuple[Array, Array]:
        tangent, held = np.exp((crossings + self._logit) / 2), np.minimum(v, 30)
        rise = np.expm1(2 * held)
        tanh = rise / (rise + 2)
        leans = np.array([tanh / tangent, -tanh * tangent])
        log_cosh_squared = np.log1p(rise * rise / (4 * (rise + 1))) + 2 * (v - held)
        moves = np.empty(leans.shape, complex)
        moves.real, moves.imag = log_cosh_squared + np.log1p(leans * leans), 2 * np.arctan(leans)
        # Either exponent can stand in front. The smaller does so without cancellation.
        cotangent = (1 / tangent - 1j * tanh) / (1 + 1j * leans[0])
        measure = np.where(tangent <= 1, [[1], [0]] * cotangent, [[0], [1]] / cotangent)
        return moves, measure / math.pi


class LogChart(Chart):
    """The features are log theta and -theta, and u is a parabola about 0."""

    axis = Axis(0.0, math.inf)
    padding = np.array([[0.5], [0.0]])
    reach = -1e12, 190.0

    @staticmethod
    def centre(kernels: Array) -> float:
        shape, rate = kernels.sum(axis=1)
        return float((shape + 0.5) / rate)

    def exponents(self, kernels: Array) -> Array:
        return np.asarray(kernels * [[1], [self.origin]])

    def features(self, places: Array) -> Array:
        return np.array([places, -np.expm1(places)])

    def slopes(self, places: Array) -> Array:
        return np.array([np.ones(len(places)), -np.exp(places)])

    def curvature(self, exponents: Array, places: Values) -> Array:
        return np.asarray(exponents[1] * np.exp(places))

    def peak(self, exponents: Array) -> Array:
        return np.asarray(np.log(exponents[0] / exponents[1]))

    def pace(self, places: Array) -> Values:
        return 0.5

    def path(self, crossings: Array, v: Array) -> tuple[Array, Array]:
        moves, measure = np.zeros((2, 2, len(v)), complex)
        moves[0].real, moves[0].imag = np.log1p(v * v), 2 * np.arctan(v)
        moves[1] = np.exp(crossings) * v * (v - 2j)
        measure[0] = (1 / math.pi) / (1 + 1j * v)
        return moves, measure


class PlainChart(Chart):
    """The features are theta and -theta ** 2 / 2, and u is a vertical line."""

    axis = Axis(-math.inf, math.inf)
    padding = np.zeros((2, 1))
    reach = -1e140, 1e140

    @staticmethod
    def centre(kernels: Array) -> float:
        return float(kernels[0, kernels[1].argmax()])

    def exponents(self, kernels: Array) -> Array:
        return np.array([(kernels[0] - self.origin) * kernels[1], kernels[1]])

    def features(self, places: Array) -> Array:
        return np.array([places, places * places / -2])

    def slopes(self, places: Array) -> Array:
        return np.array([np.ones(len(places)), -places])

    def curvature(self, exponents: Array, places: Values) -> Array:
        return np.asarray(exponents[1])

    def peak(self, exponents: Array) -> Array:
        return np.asarray(exponents[0] / exponents[1])

    def pace(self, places: Array) -> Values:
        return 1.0

    def path(self, crossings: Array, v: Array) -> tuple[Array, Array]:
        measure = np.zeros((2, len(v)), complex)
        measure[1] = 0.5 / math.pi
        return np.array([1j * v, v * (v / 2 - 1j * crossings)]), measure


@attrs.frozen
class SpreadChart:
    """A mean and an SD. The places are the mean in SDs from the origin's, and the SD's log ratio.

    There are four features, which are those of r = 1 / sd and z = mean / sd in the origin's units.
    """

    origins: tuple[float, float]

    axes = PlainChart.axis, LogChart.axis

    @classmethod
    def around(cls, kernels: Array) -> SpreadChart:
        means, sizes, shapes, scales = kernels
        mean = float(means[sizes.argmax()])
        squares = scales.sum() + sizes @ (means - mean) ** 2 / 2
        return cls((mean, math.sqrt(squares / (shapes.sum() + 0.5))))

    @property
    def units(self) -> tuple[float, float]:
        """What turns each place into that of the parameter's own axis."""
        return self.origins[1], 1.0

    @property
    def log_stretch(self) -> float:
        return 2 * math.log(self.origins[1])

    def exponents(self, kernels: Array) -> Array:
        """The first kernel is a density, and the others are likelihoods."""
        (mean, sd), (means, sizes, shapes, scales) = self.origins, kernels
        gaps, shapes = (means - mean) / sd, shapes + 0.5 * (np.arange(len(shapes)) == 0)
        return np.array([shapes, scales / sd**2 + sizes * gaps * gaps / 2, sizes * gaps, sizes])

    @staticmethod
    def points(places: Array) -> Array:
        """r and z at places."""
        return np.asarray(np.exp(-places[1]) * np.array([np.ones(places[0].shape), places[0]]))

    @staticmethod
    def features(points: Array) -> Array:
        r, z = points
        return np.array([2 * np.log(r), 1 - r * r, r * z, z * z / -2])

    @staticmethod
    def peak(exponents: Array) -> Array:
        """The point at which a kernel is highest."""
        a, b, s, n = exponents
        r = np.sqrt(a / (b - s * s / (2 * n)))
        return np.array([r, r * s / n])


def combined(exponents: Array, features: Array) -> Array:
    """`exponents.T @ features` for real exponents, without BLAS, whose threads would slow it."""
    flat = np.ascontiguousarray(features).view(float)
    total = np.einsum("f...,fp->...p", exponents, flat, order="C")
    return np.asarray(total.view(features.dtype))
