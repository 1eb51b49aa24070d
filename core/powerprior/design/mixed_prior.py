"""A numerical model's prior as one function of the parameters, for every trial of a design.

    p(theta) is proportional to p0(theta) sum_m h_m prod_k L_k(theta) ** a_mk.

The current data say nothing of the discounts once theta is known, so one such sum serves all
trials. Its rows a_m and factors h_m come from whole fits of a few pilot trials.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from powerprior.basics.arrays import Array, log_sum
from powerprior.cubature.peaks import Expansion, lower_roots, newton_steps
from powerprior.cubature.quadratics import Quadratics
from powerprior.design.arm import Arm
from powerprior.discounts.problem import Settings
from powerprior.interfaces.numerical.space import Space
from powerprior.interfaces.study import Study

PILOTS = 4
_PILOT_TOLERANCE = 0.02
_ROWS = 8  # from each pilot, for each study
_MOST_STEPS, _LONGEST, _NEAR = 12, 6.0, 0.8  # Newton's steps, and their lengths in SDs


@attrs.frozen(eq=False)
class MixedPrior:
    """The prior times any interim data. The space holds those and the history."""

    space: Space
    rows: Array
    log_factors: Array

    @classmethod
    def at(cls, arm: Arm, rows: Array, log_factors: Array | None = None) -> MixedPrior:
        model: Any = arm.model
        factors = np.zeros(len(rows)) if log_factors is None else log_factors
        return cls(Space.of(model, arm.prior.historical, arm.seen), rows, factors)

    @classmethod
    def of(cls, arm: Arm, pilots: Sequence[Study]) -> MixedPrior:
        """A fit's weight on a row is h Z1 over its evidence, so each pilot's rows estimate h."""
        prior, settings = arm.prior, Settings(_PILOT_TOLERANCE, strict=False)
        if not prior.historical:
            return cls.at(arm, np.zeros((1, 0)))
        fits: list[Any] = [
            prior.discount.apply(
                attrs.evolve(prior.problem, current=(*arm.seen, each), settings=settings)
            )
            for each in pilots
        ]
        count = _ROWS * min(len(prior.historical), 6)
        drawn = [_thinned(f.posteriors.discounts, f.weights, count, k) for k, f in enumerate(fits)]
        rows, places = np.unique(
            np.vstack([rows for rows, _ in drawn]), axis=0, return_inverse=True
        )
        shares = np.bincount(places.ravel(), np.concatenate([shares for _, shares in drawn]))
        logs = [
            f.problem.log_marginal(rows) + f.problem.log_normalizer(rows) - f.log_evidence
            for f in fits
        ]
        return cls.at(arm, rows, np.log(shares) - log_sum(np.array(logs), 0))

    @property
    def powers(self) -> Array:
        """Those of the space's terms, with the trial's beside any interim data."""
        ones = np.ones((len(self.rows), 1))
        return np.hstack([ones, self.rows, ones])

    def log_density(self, trial: Study, points: Array) -> Array:
        """One trial's posterior, up to a factor, with the discounts summed out."""
        powers = self.powers
        terms = [
            self.space.term(t, points, True) if any(own) else 0 * points[:, 0]
            for t, own in enumerate(powers.T)
        ]
        logs = np.nan_to_num(np.transpose(terms), nan=-1e300) @ powers.T + self.log_factors
        return np.asarray(log_sum(logs) + self.space.log_likelihood(trial, None, points, True))

    def sketches(self, trials: Sequence[Study], centre: Array, root: Array) -> list[Quadratics]:
        """Each trial's terms, expanded near its peak, after full steps from one start."""
        space, powers, found = self.space, self.powers, {}
        centres, roots = np.tile(centre, (len(trials), 1)), np.tile(root, (len(trials), 1, 1))
        active = np.arange(len(trials))
        for left in reversed(range(_MOST_STEPS)):
            at = centres[active], roots[active]
            each = [
                space.term_expansion(t, *at) if any(own) else Expansion.flat(at[1])
                for t, own in enumerate(powers.T)
            ]
            values, slopes, precisions = (
                np.nan_to_num(np.stack(field, 1)) for field in zip(*each, strict=True)
            )
            for place, number in enumerate(active.tolist()):
                own = centres[number : number + 1], roots[number : number + 1]
                term = space.study_expansion(trials[number], None, *own, with_values=False)
                slopes[place, -1] += term.slopes[0]
                precisions[place, -1] += term.precisions[0]
            logs = values @ powers.T + self.log_factors
            typical = np.exp(logs - log_sum(logs)[:, None]) @ powers
            sums = (
                np.einsum("bt,bt...->b...", typical, np.nan_to_num(x))
                for x in (values, slopes, precisions)
            )
            steps, whitened, _ = newton_steps(Expansion(*sums), at[1])
            lengths = np.linalg.norm(steps, axis=1)
            for place in np.flatnonzero(~(lengths > _NEAR) | (left == 0)).tolist():
                terms = Expansion(values[place], slopes[place], precisions[place])
                found[active[place]] = Quadratics.of(at[0][place], at[1][place], terms)
            moves = np.vecdot(whitened, steps[:, None]) / np.maximum(lengths / _LONGEST, 1)[:, None]
            centres[active], roots[active] = at[0] + moves, lower_roots(whitened)
            if not len(active := active[lengths > _NEAR]):
                break
        return [found[number] for number in range(len(trials))]


def _thinned(rows: Array, weights: Array, count: int, pilot: int) -> tuple[Array, Array]:
    """Rows at even steps through the root of the weights, so that rare ones are kept too."""
    if len(rows) <= count:
        return rows, weights
    order = np.argsort(rows.sum(axis=1))
    roots = np.sqrt(weights[order])
    steps = (np.arange(count) + (pilot + 0.5) / PILOTS) / count * roots.sum()
    chosen = roots.cumsum()[:-1].searchsorted(steps)
    return rows[order][chosen], roots[chosen] / roots[chosen].sum()
