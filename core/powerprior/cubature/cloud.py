"""Weighted points that stand for one density f, of which only log f is known.

    Z = sum_i s_i f(x_i) / q(x_i),

where a `Transport` with density q takes normal points with weights s_i to the x_i. It is fitted
until f / q hardly varies, so few points are needed. Independent scrambles give the error. A density
with several peaks is split among them, f = sum_k f r_k, and each patch has its own transport.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import attrs
import numpy as np

from powerprior.basics.arrays import Array, log_sum
from powerprior.cubature.peaks import Peaks
from powerprior.cubature.points import normal_points, one_replicate, stretched
from powerprior.cubature.transport import Layer, Transport
from powerprior.errors import ToleranceError
from powerprior.numerics.replicates import REPLICATES, errors_of

#: A transport with more misfit than this says little about the tails.
POOR = 0.03
_MOST_ROUNDS = 12
_MOST_LAYERS = 3
_CHECKED = 32  # points at which a rough density is set against the exact one
_ROUGHEST = 1e-5
_PROBE = 256  # points that show whether a transport needs fitting at all
_TRAINING_WORK = 1e8  # points times rows in one round of that
_TRAINING = 1_000_003  # keeps the points that fit a transport apart from those that measure


class LogDensity(Protocol):
    @property
    def cost(self) -> float:
        """The work of one value, in rows of data."""

    def __call__(self, points: Array, rough: bool = False) -> Array:
        """Log f at each row, or NaN where it cannot be had. A rough value need not be exact."""

    def is_extreme(self, points: Array) -> Array:
        """Whether each row lies where floats begin to fail, so that mass beyond may be lost."""


class Patch(NamedTuple):
    """One peak's share. The arrays have a row for each replicate."""

    transport: Transport
    #: The variance of f / q over its squared mean, as the fit last saw it.
    misfit: float
    points: Array
    weights: Array
    log_ratios: Array


@attrs.frozen(eq=False, slots=False)
class Cloud:
    density: LogDensity
    peaks: Peaks
    seed: int
    #: Which run of the seed's points it takes.
    run: int
    #: The error in log f that may be neglected.
    precision: float
    patches: tuple[Patch, ...] = ()
    #: The values of the density that it has taken so far.
    evaluations: int = 0

    @classmethod
    def around(
        cls,
        density: LogDensity,
        peaks: Peaks,
        count: int,
        misfit: float,
        seed: int,
        run: int = 0,
        layers: tuple[Layer, ...] = (),
    ) -> Cloud:
        """With `count` points in each replicate, once the transports are within `misfit`.

        `layers` are those of a like density, to start from.
        """
        starts = [Transport(*pair, layers) for pair in zip(peaks.centres, peaks.roots, strict=True)]
        return cls(density, peaks, seed, run, math.sqrt(misfit) / 100)._fitted(
            starts, count, misfit
        )

    @property
    def count(self) -> int:
        return int(self.patches[0].weights.shape[1])

    def finer(self, factor: int) -> Cloud:
        """With `factor` times the points, and transports that are fitted on more points too."""
        starts = [
            patch.transport.deeper()
            if patch.misfit > 2e-3 and 0 < len(patch.transport.layers) < _MOST_LAYERS
            else patch.transport
            for patch in self.patches
        ]
        return self._fitted(starts, self.count * factor, min(p.misfit for p in self.patches) / 5)

    def _fitted(self, starts: Sequence[Transport], count: int, misfit: float) -> Cloud:
        dimension, patches, spent = self.peaks.centres.shape[1], [], self.evaluations
        usual = normal_points(dimension, count, self.seed, self.run)
        affordable = min(_TRAINING_WORK / self.density.cost, 2**14)
        wanted = max(count, min(8 * dimension**2, affordable), _PROBE)
        training = min(2 ** round(math.log2(wanted)), 2**14)
        for place, start in enumerate(starts):
            share = functools.partial(self.log_share, place)
            transport, left, used = _fit(share, start, training, misfit, self.seed + _TRAINING)
            # What a poor transport misses lies some way out, as in the mouth of a funnel.
            z, weights = stretched(*usual, 1 + min(3 * left, 0.2)) if left > POOR else usual
            points, logs = transport(z.reshape(-1, dimension))
            with np.errstate(all="ignore"):
                ratios = _log_ratios(share, points, logs, self.precision).reshape(weights.shape)
            patches.append(Patch(transport, left, points.reshape(z.shape), weights, ratios))
            spent += used + weights.size
        cloud = attrs.evolve(self, patches=tuple(patches), evaluations=spent)
        if not np.isfinite(cloud.log_totals).all():
            raise ToleranceError("the points cannot find where this posterior lies")
        return cloud

    def log_share(self, place: int, points: Array, rough: bool = False) -> Array:
        """Log of f r_k."""
        return np.asarray(self.density(points, rough) + self.log_partition(place, points))

    def log_partition(self, place: int, points: Array) -> Array | float:
        """Log of r_k."""
        if len(self.peaks.heights) == 1:
            return 0.0
        # Tails like a t's, so that no peak claims what lies far beyond another.
        power = points.shape[1] + 10
        logs = self.peaks.heights[:, None] - power / 2 * np.log1p(
            self.peaks.squares(points) / power
        )
        return np.asarray(logs[place] - log_sum(logs, axis=0))

    @functools.cached_property
    def _log_masses(self) -> Array:
        """With shape (patches, replicates, points)."""
        with np.errstate(divide="ignore"):
            logs = [np.log(patch.weights) + patch.log_ratios for patch in self.patches]
        return np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)

    @functools.cached_property
    def log_totals(self) -> Array:
        """Log Z by each replicate."""
        return np.asarray(log_sum(log_sum(self._log_masses), axis=0))

    @functools.cached_property
    def log_total(self) -> float:
        return float(log_sum(self.log_totals) - math.log(REPLICATES))

    @functools.cached_property
    def gaps(self) -> Array:
        """The share by which each replicate's Z differs from the mean of all."""
        return np.asarray(np.expm1(self.log_totals - self.log_total))

    @functools.cached_property
    def masses(self) -> Array:
        """The points' probabilities, which total 1 over the patches in each replicate."""
        return np.asarray(np.exp(self._log_masses - self.log_totals[:, None]))

    @functools.cached_property
    def lost(self) -> float:
        """An estimate of the probability where the density could not be had."""
        total = 0.0
        for patch, masses in zip(self.patches, self.masses, strict=True):
            undefined = patch.weights[np.isnan(patch.log_ratios)].sum() * masses.sum() / REPLICATES
            total += undefined + 10 * masses[self.density.is_extreme(patch.points)].sum()
        return total / REPLICATES

    @property
    def roughness(self) -> float:
        """About the variance of an average over the points, to rank clouds by."""
        seen = np.mean(
            [
                np.square(m - m.sum(1, keepdims=True) * p.weights).sum(1)
                for p, m in zip(self.patches, self.masses, strict=True)
            ]
        )
        return float(seen / REPLICATES)

    @property
    def error(self) -> float:
        """That of `log_total`."""
        return float(errors_of(self.gaps)) + self.lost


def _log_ratios(
    density: Callable[[Array, bool], Array], points: Array, logs: Array, precision: float
) -> Array:
    """Log f / q. Rough values serve if some exact ones show that they are off by a constant."""
    if precision < _ROUGHEST:
        return np.asarray(density(points, False) - logs)
    ratios, some = density(points, True) - logs, slice(None, None, len(points) // _CHECKED + 1)
    gaps = density(points[some], False) - logs[some] - ratios[some]
    gaps = gaps[ratios[some] > np.median(np.nan_to_num(ratios[some], nan=-1e300)) - 10]
    if len(gaps) > 1 and gaps.std() < precision:
        return np.asarray(ratios + gaps.mean())
    return np.asarray(density(points, False) - logs)


def _fit(
    density: Callable[[Array, bool], Array], start: Transport, count: int, aim: float, seed: int
) -> tuple[Transport, float, int]:
    """The best transport of some rounds, its misfit, and the evaluations that it took."""
    trial, best, least, pace, stalls, spent = start, start, math.inf, 0.9, 0, 0
    for turn in range(_MOST_ROUNDS):
        size = count if turn else _PROBE
        z, weights = one_replicate(len(start.centre), size, seed, turn)
        spent += size
        points, logs = trial(z)
        ratios = np.nan_to_num(density(points, True) - logs, nan=-1e300, neginf=-1e300)
        # Hellinger's distance heeds the tails, and yet a few large ratios cannot upset it.
        ratios -= (ratios + np.log(weights + 1e-300)).max()
        roots = np.exp(np.minimum(ratios, 600) / 2)
        misfit = -4 * math.log((weights @ roots) ** 2 / (weights @ roots**2))
        stalls = 0 if misfit < 0.75 * least else stalls + 1
        if misfit < 1.2 * least or least > 2:
            best, least, base = trial, misfit, (z, _misfits(ratios, weights))
        else:
            pace /= 2
        if least <= aim or stalls > (1 if least < 0.5 else 4):
            break
        trial = best.corrected(*base, pace)
    return best, least, spent


def _misfits(log_ratios: Array, weights: Array) -> Array:
    """About log(f / q) at each point, times its weight, and bounded below."""
    order = np.argsort(-log_ratios)
    top, high = log_ratios[order[weights[order].cumsum().searchsorted([0.002, 0.15])]]
    # While a few points hold all the mass, flatten the ratios so that more have a say.
    power = min(0.5, 2 / max(top - high, 1e-9))
    roots = np.exp(np.minimum(power * (log_ratios - top), 3))
    return np.asarray(2 * (roots / (weights @ roots) - 1) * weights)
