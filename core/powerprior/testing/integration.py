"""Brute-force integrals over parameters and outcomes. They share no code with a fit."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from scipy import integrate, special

from powerprior.basics.arrays import Array, Values
from powerprior.basics.axes import Axis
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError
from powerprior.interfaces.conjugate import Hyper
from powerprior.interfaces.likelihood import Parameters
from powerprior.testing.case import Case
from powerprior.testing.law import INTEGRATED, Skip, agree, require

#: By number of free parameters: the points on each axis, and how far the axis reaches in t.
_AXES = {1: (401, 8.0), 2: (161, 6.5), 3: (57, 5.0), 4: (25, 3.6)}
_INCONCLUSIVE = 1e-3
_MOST_TERMS = 20_000


@attrs.frozen(eq=False)
class ParameterGrid:
    """A trapezoid grid over the parameters, placed where one distribution of them lies."""

    points: dict[str, Array]
    log_volumes: Array
    #: Each point's weight in the grid of twice the step and a shorter reach, relative to this one.
    coarse: Array
    far: Array

    @classmethod
    def around(cls, case: Case, hyper: Hyper) -> ParameterGrid:
        draws = case.draws(hyper, 2000)
        supports = {name: case.model.marginal(hyper, name).support() for name in draws}
        shares = case.model.simplex or case.simplex(hyper)
        space = _Coordinates.of({name: supports[name] for name in case.model.parameters}, shares)
        free = space.unbound(draws)
        free = free[:, np.isfinite(free).all(axis=0)]
        if len(free) not in _AXES:
            raise Skip(f"{len(free)} free parameters are too many; add a smaller example")
        count, reach = _AXES[len(free)]
        index = np.indices([count] * len(free)).reshape(len(free), -1)
        t, step = np.linspace(-reach, reach, count, retstep=True)
        t, root = t[index], np.linalg.cholesky(np.atleast_2d(np.cov(free)))
        points, log_slope = space.bound(np.median(free, axis=1)[:, None] + root @ np.sinh(t))
        logs = np.log(np.cosh(t) * step).sum(axis=0) + np.log(root.diagonal()).sum() + log_slope
        coarse = ((index % 2 == 0) & (index > 0) & (index < count - 1)).all(axis=0) * 2.0 ** len(t)
        inside = np.all([(x > supports[k][0]) & (x < supports[k][1]) for k, x in points.items()], 0)
        far = np.abs(t).max(axis=0) > 2.5
        return cls(
            {k: x[inside] for k, x in points.items()}, *(x[inside] for x in (logs, coarse, far))
        )

    def integrate(self, log_function: Callable[[Parameters], Values]) -> ImportanceCloud:
        logs = log_function(self.points) + self.log_volumes
        logs = np.where(self.far & ~np.isfinite(logs), -np.inf, logs)  # overflow, with no mass
        log_total = float(special.logsumexp(logs))
        require(math.isfinite(log_total), f"the integral over the parameters is exp({log_total})")
        weights = np.exp(logs - log_total)
        kept = weights > 1e-16
        points = {name: values[kept] for name, values in self.points.items()}
        return ImportanceCloud(log_total, points, weights[kept], (weights * self.coarse)[kept])


@attrs.frozen(eq=False)
class ImportanceCloud:
    """An integral over the parameters, and the weighted points that make it up."""

    log_total: float
    points: dict[str, Array]
    weights: Array
    coarse_weights: Array

    def confirm_total(self, what: str, claimed: Values) -> None:
        confirm(what, claimed, self.log_total, abs(self.coarse_weights.sum() - 1))

    def confirm_mean(self, what: str, claimed: Values, values: Array) -> None:
        mean, coarse = float(self.weights @ values), self.coarse_weights @ values
        confirm(what, claimed, mean, abs(coarse / self.coarse_weights.sum() - mean))


def joint_cloud(case: Case, hyper: Hyper) -> ImportanceCloud:
    return ParameterGrid.around(case, hyper).integrate(
        functools.partial(case.model.log_joint, hyper)
    )


def confirm(what: str, claimed: Values, integral: float, error: float) -> None:
    """Compare with an integral. One that is too rough to show a small fault gives no pass."""
    agree(what, claimed, integral, INTEGRATED + 2 * error, by="but integration gives")
    if error > _INCONCLUSIVE:
        raise Skip(f"direct integration is good only to {error:.0e}; use a milder example")


@attrs.frozen
class _Coordinates:
    """Coordinates without bounds: logs, logits, and log ratios for shares that add to 1."""

    axes: dict[str, Axis]
    shares: tuple[str, ...]

    @classmethod
    def of(cls, supports: dict[str, tuple[float, float]], shares: tuple[str, ...]) -> _Coordinates:
        return cls({k: Axis(*ends) for k, ends in supports.items() if k not in shares}, shares)

    def unbound(self, values: Parameters) -> Array:
        free = [np.log(values[name] / values[self.shares[-1]]) for name in self.shares[:-1]]
        return np.array(free + [axis.link(values[name]) for name, axis in self.axes.items()])

    def bound(self, free: Array) -> tuple[dict[str, Array], Values]:
        """The parameters at these coordinates, and the log of the Jacobian."""
        ratios, rest = np.split(free, [len(self.shares[:-1])])
        log_shares = special.log_softmax(np.vstack([ratios, np.zeros(free.shape[1])]), axis=0)
        values = dict(zip(self.shares, np.exp(log_shares), strict=False))
        log_slope = log_shares.sum(axis=0)
        for (name, axis), place in zip(self.axes.items(), rest, strict=True):
            values[name] = axis.inverse(place)
            log_slope += axis.log_stretch(place)
        return values, log_slope


@attrs.frozen(eq=False)
class Slices:
    """A distribution's density, summed between its quantiles. Each row of `points` is a slice."""

    edges: Array
    points: Array
    masses: Array
    distribution: Distribution

    @classmethod
    def of(cls, distribution: Distribution) -> Slices:
        tails = special.ndtr(np.arange(-6.5, 0, 0.1))
        edges = np.concatenate([distribution.ppf(tails), distribution.isf(tails[::-1])])
        require(np.isfinite(edges), "a quantile is not finite")
        require(np.diff(edges) >= 0, "the quantiles do not rise with the probability")
        if distribution.discrete:
            if distribution.isf(1e-4) - edges[0] > _MOST_TERMS:
                raise Skip("a distribution spans too many whole numbers; use a smaller study")
            edges = np.unique([edges[0] - 1, *edges[edges < edges[0] + _MOST_TERMS]])
            points = edges[:-1, None] + 1 + np.arange(np.diff(edges).max())
            inside, masses = points <= edges[1:, None], np.zeros(points.shape)
            masses[inside] = distribution.pdf(points[inside])
            return cls(edges, points, masses, distribution)
        # Next to an end of the support, floating-point numbers are too sparse to integrate over.
        for end in distribution.support():
            edges = edges[np.abs(edges - end) >= 1e-7 * abs(end) + 1e-290]
        nodes, weights = special.roots_legendre(40)
        low = distribution.support()[0]
        # In the log of the distance from a lower end, a pole there is smooth.
        ends = np.log(edges - low) if math.isfinite(low) else edges
        half = np.diff(ends)[:, None] / 2
        points, widths = ends[:-1, None] + half * (1 + nodes), half * weights
        if math.isfinite(low):
            points, widths = low + np.exp(points), widths * np.exp(points)
        return cls(edges, points, distribution.pdf(points) * widths, distribution)

    def mean_of(self, values: Array) -> tuple[float, float]:
        """A mean over the slices, and a generous bound on the part in the tails beyond them."""
        terms = (self.masses * values).sum(axis=1)
        beyond = np.array(
            [self.distribution.cdf(self.edges[0]), self.distribution.sf(self.edges[-1])]
        )
        at_edges = beyond * values.ravel()[[0, -1]]
        endless = np.isinf(self.distribution.support())
        return float(terms.sum() + at_edges.sum()), 100 * float(np.abs(at_edges) @ endless)


def total_over_outcome(log_term: Callable[[Any], Values], seen: float) -> tuple[float, float]:
    """The total of exp(log_term) over every value that it accepts, and the error of that."""

    def log_or_none(x: float) -> float | None:
        try:
            return float(log_term(x))
        except InputError:
            return None

    def density(t: float) -> float:
        log = log_or_none(seen + scale * math.sinh(t))
        return 0.0 if log is None else math.exp(log) * scale * math.cosh(t)

    if log_or_none(seen + 0.5) is None and log_or_none(seen - 0.5) is None and seen % 1 == 0:
        up, down = _walk(log_or_none, int(seen), 1), _walk(log_or_none, int(seen) - 1, -1)
        return up[0] + down[0], up[1] + down[1]
    scale = abs(seen) or 1.0
    breaks = np.arcsinh((np.array([0.0, 1.0]) - seen) / scale)  # the usual ends of a support
    points = [*breaks, -8, -3, -1, -0.1, 0, 0.1, 1, 3, 8]
    total, error, *_ = integrate.quad(density, -30, 30, points=points, limit=200, full_output=True)
    return total, error


def _walk(log_term: Callable[[int], float | None], start: int, step: int) -> tuple[float, float]:
    """A sum over whole numbers until the terms end or fade, and a bound on what it leaves out."""
    total, peak = 0.0, -math.inf
    for value in range(start, start + step * _MOST_TERMS, step):
        log = log_term(value)
        if log is None or (log == -math.inf and value != start) or log < peak - 36:
            return total, 0.0
        total, peak = total + math.exp(log), max(peak, log)
    assert log is not None
    return total, math.inf if log == peak else 10 * _MOST_TERMS * math.exp(log)
