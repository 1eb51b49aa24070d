"""A smooth distribution from weighted points: the logspline of Kooperberg and Stone (1991).

    log p(w) = sum_j b_j B_j(w),    with    integral of B_j p = sum_i m_i B_j(w_i)  for every j,

for cubic B-splines in w, where the place is centre + width sinh(w). The knots double until that no
longer moves the figures. Each replicate's masses move the figures too, which gives their error.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.axes import Axis, Zoom
from powerprior.distributions.density import Density
from powerprior.errors import ToleranceError
from powerprior.numerics.panels import Panels
from powerprior.numerics.replicates import errors_of, figure_slopes

BINS = 2048
_PIECES = 16, 32, 64, 128, 256, 512
_DROPPED = 1e-11  # the probability beyond each end of the bins
_PENALTY = 1e-10  # on the coefficients' third differences, which decides only empty stretches
#: The points vouch for no tail below this. A moment that leans on one is not given.
_UNSEEN, _MOST_UNSEEN = 1e-8, 0.03
_CUBIC = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


class Bins(NamedTuple):
    """Even bins in w, from `low` to `high`. The zoom's places are counted from `origin`."""

    origin: float
    zoom: Zoom
    low: float
    high: float

    @classmethod
    def around(cls, places: Array, masses: Array) -> Bins:
        order = np.argsort(places)
        below = np.abs(masses[order]).cumsum()
        levels = np.array([_DROPPED, 0.25, 0.5, 0.75, 1 - _DROPPED]) * below[-1]
        least, lower, middle, upper, most = places[order[below.searchsorted(levels)]].tolist()
        if not 1e3 * math.ulp(middle) < upper - lower < math.inf:
            raise ToleranceError("this quantity does not vary, to within the precision of floats")
        zoom = Zoom(0.0, 1.5 * (upper - lower))
        low, high = zoom.inward(np.array([least, most]) - middle).clip(-20, 20).tolist()
        return cls(middle, zoom, low - 0.05, high + 0.05)

    @property
    def centres(self) -> Array:
        return np.asarray(self.low + (np.arange(BINS) + 0.5) * (self.high - self.low) / BINS)

    @property
    def widths(self) -> Array:
        """Each bin's, in the place."""
        return np.asarray(np.exp(self.zoom.log_slope(self.centres)) * (self.high - self.low) / BINS)

    def tally(self, places: Array, masses: Array) -> Array:
        """A row of bins for each row of points. A point is shared between the two nearest."""
        w = self.zoom.inward(places - self.origin)
        exact = ((w - self.low) / (self.high - self.low) * BINS - 0.5).clip(0, BINS - 1.001)
        first = exact.astype(int)
        rest, first = (exact - first) * masses, first + BINS * np.arange(len(places))[:, None]
        size = BINS * len(places)
        tallies = np.bincount(first.ravel(), (masses - rest).ravel(), size)
        return np.reshape(tallies + np.bincount(first.ravel() + 1, rest.ravel(), size), (-1, BINS))


@attrs.frozen(eq=False)
class _Spline:
    bins: Bins
    coefficients: Array

    def __call__(self, w: Array) -> Array:
        """The log density of w, which beyond the bins falls like a Gaussian in the place."""
        zoom, low, high = self.bins[1:]
        pieces, held = len(self.coefficients) - 3, w.clip(low, high)
        exact = (held - low) / (high - low) * pieces
        first = np.minimum(exact.astype(int), pieces - 1)
        basis = (exact - first)[..., None] ** np.arange(4) @ _CUBIC
        inside = np.vecdot(basis, self.coefficients[first[..., None] + np.arange(4)])
        beyond = np.abs(zoom.outward(w) - zoom.outward(held)) / zoom.width
        return np.asarray(inside - 2 * beyond * (beyond + 2))

    def of_place(self, places: Array) -> Array:
        w = self.bins.zoom.inward(places)
        return np.asarray(self(w) - self.bins.zoom.log_slope(w))


class _Logspline:
    """The spline with so many pieces that has the same sums as the masses in the bins."""

    def __init__(self, masses: Array, pieces: int) -> None:
        per_piece = BINS // pieces
        self._basis = ((np.arange(per_piece) + 0.5) / per_piece)[:, None] ** np.arange(4) @ _CUBIC
        self._windows = np.arange(pieces)[:, None] + np.arange(4)
        sums = self._sums(masses[None] + _DROPPED / BINS)[0]
        self.coefficients = np.log(sums / per_piece)
        for _ in range(60):
            self.masses = np.exp(self._logs(self.coefficients))
            pull = np.convolve(np.diff(self.coefficients, 3), [-1, 3, -3, 1])
            slopes = sums - self._sums(self.masses[None])[0] - _PENALTY * pull
            step = self._solved(slopes)
            if step @ slopes < 1e-14:
                break
            self.coefficients = self.coefficients + step / max(1, np.abs(step).max() / 4)
        self.masses /= self.masses.sum()

    def _logs(self, coefficients: Array) -> Array:
        logs = coefficients[..., self._windows] @ self._basis.T
        return np.reshape(logs, (*coefficients.shape[:-1], BINS))

    def _sums(self, masses: Array) -> Array:
        local = masses.reshape(len(masses), len(self._windows), -1) @ self._basis
        sums = np.zeros((len(masses), len(self._windows) + 3))
        for place in range(4):
            sums[:, place : place + len(self._windows)] += local[..., place]
        return sums

    def _solved(self, slopes: Array) -> Array:
        from scipy.linalg import solveh_banded

        pieces, third = len(self._windows), np.array([-1, 3, -3, 1])
        rows, columns = np.tril_indices(4)
        local = self.masses.reshape(pieces, -1) @ (self._basis[:, rows] * self._basis[:, columns])
        local += _PENALTY * third[rows] * third[columns]
        cells = (rows - columns) * (pieces + 3) + self._windows[:, columns]
        bands = np.bincount(cells.ravel(), local.ravel(), 4 * (pieces + 3)).reshape(4, -1)
        bands[0] += 1e-13 * bands[0] + 1e-20
        return np.asarray(solveh_banded(bands, slopes, lower=True, check_finite=False))

    def changes(self, gaps: Array) -> Array:
        """How rows of small changes in the bins' masses change the fitted ones."""
        moved = self.masses * self._logs(self._solved(self._sums(gaps).T).T)
        return np.asarray(moved - moved.sum(axis=1, keepdims=True) * self.masses)


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class Smoothed(Density):
    """A distribution that was integrated over points.

    Attributes:
        noise: The part of `numerical_error` that more points would lower.
        numerical_error: An estimate of the largest error in its `figures`, in SDs.
    """

    noise: float
    numerical_error: float
    _places: Array
    _probability_errors: Array

    def probability_error(self, value: float) -> float:
        """An estimate of the error in `cdf` and `sf`.

        Args:
            value: Where they are taken.

        Returns:
            The absolute error.
        """
        return float(np.interp(self.place(value), self._places, self._probability_errors))


def smoothed(axis: Axis, bins: Bins, replicates: Array, rivals: Array, aim: float) -> Smoothed:
    """From each replicate's masses in the bins. `rivals` are rows of other estimates, whose
    gaps add in squares to a further error.
    """
    masses, places = replicates.mean(axis=0), bins.zoom.outward(bins.centres)
    origin = float(axis.inverse(bins.origin))
    with np.errstate(all="ignore"):
        values = np.clip(axis.change(origin, places), -1e140, 1e140)
    gaps, count = np.vstack([replicates, rivals]) - masses, len(replicates)
    masses = _without_negatives(masses)
    fitted = _Logspline(masses, _PIECES[0])
    for pieces in _PIECES[1:]:
        finer = _Logspline(masses, pieces)
        changes = np.vstack([fitted.changes(gaps), finer.masses - fitted.masses])
        slopes, sd = figure_slopes(values, fitted.masses)
        shifts, unseen = changes @ slopes, _unseen(values, fitted.masses)
        if unseen > _MOST_UNSEEN:
            shifts, sd = shifts[:, 2:], _spread(values, fitted.masses)
        below = changes.cumsum(axis=1)
        shifts = np.hstack([shifts / sd, below[:, 8::16]])
        noise, bias = errors_of(shifts[:count]), np.abs(shifts[-1])
        # A coarse spline can be far from the masses while one twice as fine is no nearer.
        is_near = np.abs((masses - fitted.masses).cumsum()).max() < 0.01
        if pieces == _PIECES[-1] or (is_near and bias.max() <= max(aim / 5, noise.max() / 2)):
            break
        fitted = finer
    others = np.linalg.norm(shifts[count:], axis=0) + unseen * (unseen <= _MOST_UNSEEN)
    spline = _Spline(bins, fitted.coefficients)
    knots = np.linspace(bins.low, bins.high, len(fitted.coefficients) - 2)
    return Smoothed(
        axis,
        origin,
        bins.zoom,
        Panels.fit(spline, knots, 1e-9),
        spline.of_place,
        1e-8,
        (math.nan, math.nan) if unseen > _MOST_UNSEEN else (None, None),
        noise=float(noise.max()),
        numerical_error=float((noise + others).max() if is_near else 1.0),
        places=places,
        probability_errors=errors_of(below[:count])
        + np.linalg.norm(below[count:], axis=0)
        + _UNSEEN,
    )


def _without_negatives(masses: Array) -> Array:
    """Masses whose tails are the nearest that never turn back. Noise makes some negative."""
    half, parts = max(int(np.argmax(masses.cumsum() > 0.5)), 1), []
    for side in masses[:half], masses[: half - 1 : -1]:
        tail = np.maximum(side.cumsum(), 0)
        level = np.maximum.accumulate(tail) + np.minimum.accumulate(tail[::-1])[::-1]
        parts.append(np.diff(level / 2, prepend=0))
    return np.append(parts[0], parts[1][::-1])


def _unseen(values: Array, masses: Array) -> float:
    """The share of the variance that lies in tails which no point vouches for."""
    squares = masses * (values - masses @ values) ** 2
    tails = np.minimum(masses.cumsum(), masses[::-1].cumsum()[::-1])
    return float(squares[tails < _UNSEEN].sum() / squares.sum())


def _spread(values: Array, masses: Array) -> float:
    return float(np.ptp(np.interp([0.025, 0.975], masses.cumsum(), values))) / 4
