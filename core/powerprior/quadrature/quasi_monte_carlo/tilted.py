"""One discount's prior times exp(-rate * a), in a form that is exactly invertible.

Between two knots the log density is straight. If it rises by r there, the share u of that cell's
mass lies below the place log(1 + u (exp(r) - 1)) / r in the cell.
"""

from __future__ import annotations

import functools

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array
from powerprior.quadrature.prior import DiscountPrior

_KNOTS = 700
_STARTS = 4096


@attrs.frozen(eq=False, slots=False)
class TiltedPrior:
    """One discount's prior on knots, between which a component's log density is straight."""

    prior: DiscountPrior

    @functools.cached_property
    def table(self) -> tuple[Array, Array, Array]:
        panels = self.prior.panels.nodes
        knots = np.union1d(panels, np.linspace(panels[0, 0], panels[-1, -1], _KNOTS))
        return knots, self.prior.discounts(knots), np.maximum(self.prior.log_density(knots), -1e12)

    def tilted(self, rates: Array) -> tuple[Array, Array, Array]:
        """For each rate: the log density at the knots, the mass between them, and log E[tilt]."""
        knots, a, log_prior = self.table
        logs = log_prior - rates[:, None] * a
        peak = logs.max(axis=1, keepdims=True)
        logs = np.maximum(logs - peak, -600)
        higher = np.exp(np.maximum(logs[:, 1:], logs[:, :-1]))
        masses = np.diff(knots) * higher * special.exprel(-np.abs(np.diff(logs)))
        total = masses.sum(axis=1, keepdims=True)
        return logs - np.log(total), masses / total, (peak + np.log(total))[:, 0]

    @functools.cached_property
    def _rate_by_mean(self) -> tuple[Array, Array]:
        """The logit of the mean, rising, and the arcsinh of the rate that gives it."""
        scores, a = np.linspace(45, -25, 400), self.table[1]
        means = self.tilted(np.sinh(scores))[1] @ ((a[1:] + a[:-1]) / 2)
        return np.maximum.accumulate(_logit(means)), scores

    def rates_for(self, means: Array) -> Array:
        return np.asarray(np.sinh(np.interp(_logit(means), *self._rate_by_mean)))

    def means_for(self, rates: Array) -> Array:
        logits, scores = self._rate_by_mean
        return np.asarray(special.expit(np.interp(-np.arcsinh(rates), -scores, logits)))

    def sample(self, rates: Array, component: Array, uniforms: Array) -> tuple[Array, Array, Array]:
        """Coordinates, the log of prior over component there, and each component's log E[tilt]."""
        knots = self.table[0]
        logs, masses, log_totals = self.tilted(rates)
        above = masses.cumsum(axis=1)
        cell = np.empty(len(uniforms), int)
        bounds = component.searchsorted(np.arange(len(rates) + 1))
        for row, (start, stop) in enumerate(zip(bounds[:-1], bounds[1:], strict=True)):  # noqa: RUF007
            cell[start:stop] = _cells(above[row, :-1], uniforms[start:stop])
        at = component, cell
        share = 1 - (above[at] - uniforms) / masses[at]
        rise = np.diff(logs)[at]
        rise[np.abs(rise) < 1e-12] = 1e-12
        place = np.minimum(np.log1p(share.clip(0, 1 - 1e-16) * np.expm1(rise)) / rise, 1)
        t = knots[cell] + place * np.diff(knots)[cell]
        return t, self.prior.log_density(t) - logs[at] - place * rise, log_totals


@functools.lru_cache(maxsize=256)
def axis_of(prior: DiscountPrior) -> TiltedPrior:
    return TiltedPrior(prior)


def _cells(ends: Array, uniforms: Array) -> Array:
    """`ends.searchsorted(uniforms)`. For many points a table of starts is several times faster."""
    if len(uniforms) < _STARTS:
        return ends.searchsorted(uniforms)
    starts = ends.searchsorted(np.arange(_STARTS + 1) / _STARTS)
    slots = (uniforms * _STARTS).astype(int)
    cells = starts[slots]
    unsure = cells != starts[slots + 1]
    cells[unsure] = ends.searchsorted(uniforms[unsure])
    return np.asarray(cells)


def _logit(means: Array) -> Array:
    return np.asarray(special.logit(means.clip(1e-300, 1 - 1e-15)))
