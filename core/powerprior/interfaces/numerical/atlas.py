"""A numerical model at every row of discounts, from clouds at a few.

    log Z(a) = log Z_quadratic(a) + r(a),    p(theta | D) = sum_m W_m p(theta | D, a_m).

The first term is in closed form. The remainder r is small and smooth, and is interpolated between
the stations a_m. Interpolation also turns a rule's many nodes into the weights W_m. Each replicate
of the clouds gives its own r and W, which shows their noise. The emulator judges the interpolation.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, Values, log_sum
from powerprior.cubature.cloud import Cloud
from powerprior.cubature.emulator import (
    Emulator,
    features_of,
    guided_kernel,
    next_rows,
    plain_kernel,
    sample_of,
    with_guides,
)
from powerprior.cubature.pool import Mixing, Pools, merged_gaussians
from powerprior.cubature.quadratics import Quadratics
from powerprior.interfaces.bound import BoundModel, Posteriors
from powerprior.interfaces.numerical.bound import NumericalBound, RowPosteriors, marginal
from powerprior.interfaces.numerical.space import Target
from powerprior.interfaces.study import Study
from powerprior.numerics.replicates import REPLICATES, errors_of, figure_slopes

_RIDGE = 10  # more would quiet the stations' noise, at a bias that no error shows
_DEFENCE = 1e-4  # how much a row counts for the prior's sake, in case the sketch is wrong there


class Nodes(NamedTuple):
    """Rows of discounts, and the log of the prior probability that each stands for."""

    rows: Array
    log_measures: Array


class Station(NamedTuple):
    """A row with its clouds for Z1 and Z0, and how much it can matter beside its integrand."""

    row: Array
    log_measure: float
    clouds: tuple[Cloud, ...]


class Errors(NamedTuple):
    """The largest error in any figure, and its parts from the points and from interpolation."""

    total: float
    noise: float
    interpolation: float


class _Remainders(NamedTuple):
    emulator: Emulator
    sd: float
    level: Array
    coefficients: Array
    #: How loosely each station need be matched.
    slack: Array


@attrs.frozen(eq=False, slots=False)
class Atlas(BoundModel):
    exact: NumericalBound
    current: tuple[Any, ...]
    #: False if the integrand is Z1, and not Z1 / Z0.
    is_normalized: bool
    #: The discounts for which the terms were expanded.
    typical: Array
    quadratics: tuple[Quadratics, ...]
    stations: tuple[Station, ...] = ()
    error: float = 0.0

    @classmethod
    def sketch(
        cls, exact: NumericalBound, current: Sequence[Any], is_normalized: bool, typical: Array
    ) -> Atlas:
        """With no clouds yet, and the terms expanded for these typical discounts."""
        spaces = [exact.space(current), *[exact.space()] * bool(current)]
        quadratics = tuple(space.quadratics(space.powers(typical)) for space in spaces)
        return cls(exact, tuple(current), is_normalized, typical, quadratics)

    @property
    def model(self) -> Any:
        return self.exact.model

    @property
    def historical(self) -> tuple[Study, ...]:  # type: ignore[override]
        return self.exact.historical

    @property
    def aim(self) -> float:  # type: ignore[override]
        return self.exact.aim

    @functools.cached_property
    def _spaces(self) -> list[Any]:
        return [self.exact.space(self.current), self.exact.space()][: len(self.quadratics)]

    # The interpolation. Its columns are log Z1 and log Z0, which are one if there are no data.

    def _sketched(self, rows: Array) -> Array:
        pairs = zip(self.quadratics, self._spaces, strict=True)
        logs = [quadratics.log_totals(space.powers(rows)) for quadratics, space in pairs]
        return np.column_stack([logs[0], logs[-1]])

    @property
    def _signs(self) -> Array:
        return np.array([1.0, -float(self.is_normalized)])

    @functools.cached_property
    def rows(self) -> Array:
        return np.reshape([each.row for each in self.stations], (-1, len(self.historical)))

    @functools.cached_property
    def _sizes(self) -> Array:
        return np.array([self.model.size(study) or 1 for study in self.historical], float)

    def _features(self, rows: Array) -> Array:
        return features_of(rows, self.typical, self._sizes)

    def nearest(self, rows: Array, known: Array) -> Array:
        """For each row, the place of the most like it among the known."""
        return np.asarray(plain_kernel(self._features(rows), self._features(known)).argmax(axis=1))

    @functools.cached_property
    def _fit(self) -> _Remainders:
        sides = [(station.clouds[0], station.clouds[-1]) for station in self.stations]
        totals = np.array([[cloud.log_total for cloud in side] for side in sides])
        remainders = totals - self._sketched(self.rows)
        masses = np.array([station.log_measure for station in self.stations]) + totals @ self._signs
        level = np.exp(masses - log_sum(masses)) @ remainders
        # A row is matched as closely as its mass calls for. One that has none must not gain any.
        deficits = (masses.max() - masses).clip(0, 1e100)
        slack = np.minimum(self.aim / 100 * np.exp(0.8 * np.minimum(deficits, 100)), deficits / 10)
        variances = self._gaps.var(axis=1, ddof=1) / REPLICATES + slack**2
        centred = (remainders - level).clip(-1e100, 1e100)
        emulator, sd = Emulator.scaled_to(
            self._features(self.rows), centred @ self._signs, variances
        )
        return _Remainders(emulator, sd, level, emulator.solved(centred), slack)

    @functools.cached_property
    def _gaps(self) -> Array:
        """Each replicate's gap in the log integrand, with a row for each station."""
        gaps = [[s.clouds[0].gaps, s.clouds[-1].gaps] for s in self.stations]
        return np.asarray(self._signs @ np.array(gaps))

    def log_totals(self, rows: Array) -> Array:
        """Log Z1 and log Z0 at each row."""
        logs = self._sketched(rows)
        if not self.stations:
            return logs
        emulator, _, level, coefficients, _ = self._fit
        return np.asarray(logs + level + emulator.at(self._features(rows), coefficients))

    def log_integrand(self, rows: Array) -> Array:
        return np.asarray(self.log_totals(rows) @ self._signs)

    def deviations(self, rows: Array) -> Array:
        """Each replicate's change in the log integrand at each row."""
        emulator = self._fit.emulator
        return emulator.at(self._features(rows), emulator.solved(self._gaps)).clip(-0.9, 1)

    def weights(self, nodes: Nodes) -> Array:
        """The nodes' posterior probabilities."""
        logs = nodes.log_measures + self.log_integrand(nodes.rows)
        return np.asarray(np.exp(logs - log_sum(logs)))

    def pools(self, rows: Array, weights: Array) -> Pools:
        """The clouds that stand for weighted rows."""
        rows, weights = rows[weights > 1e-20], weights[weights > 1e-20]
        varied = weights[:, None] * (1 + self.deviations(rows))
        powers = self._spaces[0].powers(np.vstack([self.rows, rows]))
        shares = functools.partial(self._shares, rows, varied, *self.quadratics[0].moments(powers))
        return Pools(tuple(station.clouds[0] for station in self.stations), shares, self.aim)

    def _shares(self, rows: Array, weights: Array, means: Array, sds: Array, column: int) -> Mixing:
        """The stations' weights for one coordinate, whose sketch at each row guides them."""
        count, weight = len(self.rows), weights.mean(axis=1)
        offsets = means[:, column] - weight @ means[count:, column]
        features = self._features(np.vstack([self.rows, rows]))
        every = with_guides(features, offsets, sds[:, column], np.append(np.zeros(count), weight))
        noise = np.array([station.clouds[0].roughness for station in self.stations])
        noise += (self.aim / 20) ** 2  # or near twins get huge weights of opposite signs
        emulator, (chosen, shares) = (
            Emulator(guided_kernel, every[:count], _RIDGE * (noise + self._fit.slack**2)),
            sample_of(weight),
        )
        found = emulator.weights(every[count:], weights).T
        doubt = emulator.doubts(every[count:][chosen], shares[:, None])
        found = np.vstack([found, found.mean(axis=0) + doubt * emulator.probes])
        found /= found.sum(axis=1, keepdims=True)
        # The sketch is known at every row, so only what it misses need be interpolated.
        own, cell = (means[:count, column], sds[:count, column]), 1.2 * math.sqrt(self.aim)
        *whole, sums = merged_gaussians(means[count:, column], sds[count:, column], weights, cell)
        sums /= sums.sum(axis=1, keepdims=True)
        sums = np.vstack([sums, np.tile(sums.mean(axis=0), (count, 1))])
        return Mixing(
            found,
            np.append(own[0], whole[0]),
            np.append(own[1], whole[1]),
            np.hstack([-found, sums]),
        )

    # Refinement

    def errors(self, nodes: Nodes, of_theta: bool) -> Errors:
        weights = self.weights(nodes)
        rows, weights = nodes.rows[weights > 1e-14], weights[weights > 1e-14]
        each = (figure_slopes(column, weights)[0] for column in np.unique(rows, axis=1).T)
        slopes = np.column_stack(
            [np.ones(len(rows)), *each, *[self._theta_slopes(rows, weights)] * of_theta]
        )
        chosen, shares = sample_of(weights)
        noise = errors_of(self.deviations(rows).T @ (slopes * weights[:, None]))
        emulator, sd = self._fit[:2]
        gaps = sd * emulator.doubts(self._features(rows[chosen]), slopes[chosen] * shares[:, None])
        found = np.array([(noise + gaps).max(), noise.max(), gaps.max()])
        pools = self.pools(rows, weights)
        if of_theta:
            theta = marginal(pools, self._spaces[0], self.model.parameters[0])
            own = theta.numerical_error, theta.noise, theta.numerical_error - theta.noise
            found = np.maximum(found, own)
        lost = [sum(cloud.lost for cloud in station.clouds) for station in self.stations]
        found[0] += pools.shares @ lost
        return Errors(*found.tolist())

    def _theta_slopes(self, rows: Array, weights: Array) -> Array:
        """How weight added at each row moves theta's mean, SD and 95% interval, by the sketch."""
        means, sds = (
            each[:, 0] for each in self.quadratics[0].moments(self._spaces[0].powers(rows))
        )
        offsets = means - weights @ means
        sd = math.sqrt(weights @ (offsets**2 + sds**2))
        tails = special.ndtr((np.array([[-1.96], [1.96]]) * sd - offsets) / sds) / 0.058
        slopes = np.vstack([offsets / sd, (offsets**2 + sds**2) / (2 * sd**2), tails]).T
        return np.asarray(slopes - weights @ slopes)

    def _pulls(self, rows: Array, weights: Array) -> Array:
        """How much each row adds to theta's variance, for its weight. A rare one can hold most."""
        means, sds = self.quadratics[0].moments(self._spaces[0].powers(rows))
        squares = (means[:, 0] - weights @ means[:, 0]) ** 2 + sds[:, 0] ** 2
        return np.asarray(np.maximum(squares / (weights @ squares), 1))

    def extended(self, nodes: Nodes, count: int) -> Atlas:
        """With up to `count` more stations, where the nodes' weight is least well covered."""
        weights = self.weights(nodes)
        prior = np.exp(nodes.log_measures - log_sum(nodes.log_measures))
        kept, shares = sample_of(weights + _DEFENCE * prior)
        kept = np.union1d(kept, [prior.argmax()])
        rows, own = nodes.rows[kept], weights[kept] + _DEFENCE * prior[kept]
        own = (
            own
            if len(kept) == len(weights)
            else np.maximum(own, shares.min() * (own > 0.1 * shares.min()))
        )
        pulls = self._pulls(rows, own / own.sum())
        chosen = next_rows(self._features(rows), own * pulls**2, self._features(self.rows), count)
        return self.with_stations(
            Nodes(rows[chosen], (nodes.log_measures[kept] + np.log(pulls))[chosen])
        )

    def with_stations(self, nodes: Nodes, count: int = 64) -> Atlas:
        stations = list(self.stations)
        for row, log_measure in zip(*nodes, strict=True):
            like = None
            if stations:
                known = np.array([station.row for station in stations])
                like = stations[self.nearest(row[None], known)[0]]
            clouds = [
                self._cloud(side, row, len(stations), like, count)
                for side in range(len(self._spaces))
            ]
            stations.append(Station(row, log_measure, tuple(clouds)))
        return attrs.evolve(self, stations=tuple(stations))

    def _cloud(self, side: int, row: Array, number: int, like: Station | None, count: int) -> Cloud:
        space, exact = self._spaces[side], self.exact
        powers = space.powers(row)
        centres, roots = self.quadratics[side].gaussians(powers[None])
        peaks, layers = space.peaks(powers, (centres[0], roots[0])), ()
        if (
            like
            and len(peaks.heights) == 1
            and (patch := like.clouds[side].patches[0]).misfit < 0.1
        ):
            layers = patch.transport.layers[-1:]  # type: ignore[assignment]
        misfit, run = exact.misfit * (1 + 3 * side), 2 * number + side
        return Cloud.around(Target(space, powers), peaks, count, misfit, exact.seed, run, layers)

    def finer(self, nodes: Nodes, gain: float) -> Atlas:
        """With the noise about `gain` times lower, at the least cost. Itself if it cannot be."""
        shares = self.pools(nodes.rows, self.weights(nodes)).shares
        pulled = np.square(shares * self._pulls(self.rows, shares))
        # Z1's clouds give the quantiles too, which are the noisier.
        parts = np.array(
            [[c.roughness * self.exact.can_refine(c) for c in s.clouds] for s in self.stations]
        )
        parts *= pulled[:, None] * [8, 1][: parts.shape[1]]
        if not parts.any():
            return self
        counts = np.array([[cloud.count for cloud in s.clouds] for s in self.stations])
        wanted = np.sqrt(parts / counts) * np.sqrt(parts * counts).sum() / parts.sum() * gain**1.15
        factors = 2 ** np.log2(wanted.clip(1, 16)).round().astype(int)
        factors.flat[wanted.argmax()] = max(factors.max(), 2)
        stations = (
            s._replace(
                clouds=tuple(c.finer(k) if k > 1 else c for c, k in zip(s.clouds, own, strict=True))
            )
            for s, own in zip(self.stations, factors.tolist(), strict=True)
        )
        return attrs.evolve(self, stations=tuple(stations))

    @property
    def top_mass(self) -> float:
        """The largest of the stations' log measures plus the log integrand."""
        return float(
            max(np.add([s.log_measure for s in self.stations], self.log_integrand(self.rows)))
        )

    @property
    def work(self) -> float:
        """Points times rows, so far."""
        return sum(c.evaluations * c.density.cost for s in self.stations for c in s.clouds)

    # The seam

    def _serves(self, current: Sequence[Any]) -> bool:
        return list(map(id, current)) == list(map(id, self.current))

    def _column(self, discounts: Array, weights: list[float]) -> Values:
        rows = discounts.reshape(-1, len(self.historical))
        return (self.log_totals(rows) @ weights).reshape(discounts.shape[:-1])

    def at(self, discounts: Array, current: Sequence[Study] = ()) -> Posteriors:
        if discounts.ndim < 2 or not self._serves(current):
            return self.exact.at(discounts, current)
        return AtlasPosteriors(self.exact, discounts, self.current, self)

    def log_evidence(self, discounts: Array, current: Sequence[Study]) -> Values:
        if not (current and self._serves(current)):
            return self.exact.log_evidence(discounts, current)
        return self._column(discounts, [1, -1])

    def log_normalizer(self, discounts: Array) -> Values:
        baseline = self.exact.log_totals(np.zeros(len(self.historical)), ())
        return self._column(discounts, [0, 1]) - baseline


@attrs.frozen(eq=False, slots=False)
class AtlasPosteriors(RowPosteriors):
    """The posteriors at very many rows."""

    atlas: Atlas

    @property
    def error(self) -> float:  # type: ignore[override]
        return self.atlas.error

    @property
    def _is_one_row(self) -> bool:
        return False

    def pools(self, weights: Array) -> Pools:
        return self.atlas.pools(self.discounts, weights)

    def draw(self, rng: np.random.Generator) -> dict[str, Values]:
        atlas, rows = self.atlas, np.atleast_2d(self.discounts)
        places = atlas.nearest(rows, atlas.rows)
        (centres, roots), (known_centres, known_roots) = (
            atlas.quadratics[0].gaussians(self.space.powers(each)) for each in (rows, atlas.rows)
        )
        matrices = roots @ np.linalg.inv(known_roots)[places]
        shifts = centres - np.vecdot(matrices, known_centres[places, None])
        clouds = [station.clouds[0] for station in atlas.stations]
        return self._drawn(clouds, places, (shifts, matrices), rng)
