"""Simulated trials of a numerical model, each judged from a few hundred points.

A point takes one row of the `MixedPrior` by the trial's sketch, and then that row's Gaussian
through a transport that was fitted to typical trials. The exact density weighs it. Only a trial
near the verdict's edge gets more points, and their noise moves a verdict either way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, log_sum
from powerprior.cubature.cloud import Cloud
from powerprior.cubature.points import one_replicate
from powerprior.cubature.quadratics import Quadratics
from powerprior.cubature.transport import Transport
from powerprior.design.mixed_prior import MixedPrior
from powerprior.effects.success import Criterion, Success
from powerprior.interfaces.numerical.space import Space, Target
from powerprior.interfaces.study import Study
from powerprior.numerics.replicates import REPLICATES

#: The points of each stage, and how near the edge, in normal scores, a trial must be to go on.
_STAGES = (64, 0.45), (256, 0.1), (1024, 0.0)
_SUMMARY_POINTS = 512
_UNEVEN = 2.0  # the variance of the points' ratios beyond which a trial gets a transport of its own
_GOLDEN = (5**0.5 - 1) / 2


class TrialPoints(NamedTuple):
    """Weighted points of one trial's posterior, and the discounts' means."""

    points: Array
    weights: Array
    discounts: Array
    unevenness: float


class _Sketched(NamedTuple):
    """`number` chooses its points, so that their noise is its own."""

    study: Study
    sketch: Quadratics
    number: int


@attrs.frozen(eq=False)
class _TrialDensity:
    """One trial's, as a cloud takes it."""

    prior: MixedPrior
    trial: Study
    cost: float = 1000.0

    def __call__(self, points: Array, rough: bool = False) -> Array:
        return self.prior.log_density(self.trial, points)

    def is_extreme(self, points: Array) -> Array:
        return self.prior.space.is_extreme(points)


@attrs.frozen(eq=False)
class QuickFits:
    prior: MixedPrior
    #: That of a typical trial.
    transport: Transport

    @classmethod
    def of(cls, prior: MixedPrior, pilots: Sequence[Study]) -> QuickFits:
        space, powers = prior.space, prior.powers.mean(axis=0)
        wholes = [Space.of(space.model, space.historical, (*space.current, s)) for s in pilots]
        clouds = [Cloud.around(Target(w, powers), w.peaks(powers), 32, 3e-3, 0) for w in wholes]
        return cls(prior, Transport.mean([cloud.patches[0].transport for cloud in clouds]))

    def trials(self, studies: Sequence[Study], first: int) -> list[_Sketched]:
        sketches = self.prior.sketches(studies, self.transport.centre, self.transport.root)
        return list(map(_Sketched, studies, sketches, range(first, first + len(studies))))

    def _shares(self, trial: _Sketched) -> Array:
        """Each row's probability by the sketch, with a little left for every one."""
        logs = np.nan_to_num(trial.sketch.log_totals(self.prior.powers) + self.prior.log_factors)
        return np.asarray(0.97 * np.exp(logs - log_sum(logs)) + 0.03 / len(logs))

    def samples(self, trials: Sequence[_Sketched], count: int) -> list[TrialPoints]:
        """`count` points for each trial."""
        space, powers, dimension = self.prior.space, self.prior.powers, len(self.transport.centre)
        runs = [
            one_replicate(dimension, count, 0, *divmod(t.number, REPLICATES)[::-1]) for t in trials
        ]
        z, spread = map(np.array, zip(*runs, strict=True))
        standard = Transport(np.zeros(dimension), np.eye(dimension), self.transport.layers)
        y, logs = standard(z.reshape(-1, dimension))
        points, logs, rows = y.reshape(z.shape), np.log(spread) - logs.reshape(spread.shape), []
        for place, trial in enumerate(trials):
            # A lattice in the ranks of z_1 spreads the rows evenly along theta.
            shares, ranks = self._shares(trial), z[place, :, 0].argsort().argsort()
            own = shares.cumsum()[:-1].searchsorted((ranks * _GOLDEN + trial.number * 2**0.5) % 1)
            centres, roots = trial.sketch.gaussians(powers)
            points[place] = centres[own] + np.vecdot(roots[own], points[place, :, None])
            sizes = np.log(np.diagonal(roots, 0, 1, 2)).sum(axis=1) - np.log(shares)
            logs[place] += (sizes + self.prior.log_factors)[own]
            logs[place] += space.log_likelihood(trial.study, None, points[place], True)
            rows.append(own)
        shared = space.log_density(powers[np.ravel(rows)], points.reshape(-1, dimension), True)
        logs = np.nan_to_num(logs + shared.reshape(logs.shape), nan=-1e300, neginf=-1e300)
        weights = np.exp(logs - log_sum(logs)[:, None])
        means = np.vecdot(self.prior.rows[np.array(rows)].mT, weights[:, None])
        uneven = np.sum(weights**2 / (spread + 0.01 / count), axis=1) - 1
        return list(map(TrialPoints, points, weights, means, uneven))

    def settled(self, trial: _Sketched, sample: TrialPoints) -> TrialPoints:
        """The sample or, if its weights are too uneven, one from the trial's own transport."""
        if sample.unevenness < _UNEVEN:
            return sample
        # The sketch may be what failed, so the peak is sought anew.
        space = self.prior.space
        whole = Space(space.model, space.historical, (*space.current, trial.study))
        peak = whole.peaks(self._shares(trial) @ self.prior.powers).take([0])
        cloud = Cloud.around(
            _TrialDensity(self.prior, trial.study), peak, 128, 0.05, trial.number % 4
        )
        points, weights = (
            cloud.patches[0].points.reshape(-1, len(whole.axes)),
            cloud.masses.ravel() / REPLICATES,
        )
        return TrialPoints(points, weights, sample.discounts, 0.0)

    def _values(self, name: str, trial: _Sketched, sample: TrialPoints) -> Array:
        space = self.prior.space
        quantity = space.model.named(name, (*space.studies, trial.study))
        return np.asarray(np.nan_to_num(quantity.function(space.parameters(sample.points))))

    def verdicts(self, success: Success, trials: Sequence[_Sketched]) -> Array:
        """Whether each trial succeeds."""
        model = self.prior.space.model
        claims = {claim: model.parameter(claim.parameter) for claim in success.criteria}
        # Only theta's values are evenly spread, so any other quantity needs more points.
        is_theta = {model.ratio_term(name) or name for name in claims.values()} == {
            model.parameters[0]
        }

        def gap(trial: _Sketched, sample: TrialPoints) -> float:
            return min(
                _gap(c, self._values(k, trial, sample), sample.weights) for c, k in claims.items()
            )

        met, active = np.zeros(len(trials), bool), list(range(len(trials)))
        for count, band in _STAGES:
            samples = self.samples([trials[k] for k in active], count if is_theta else 4 * count)
            still = []
            for place, sample in zip(active, samples, strict=True):
                found = gap(trials[place], sample if band else self.settled(trials[place], sample))
                met[place] = found > 0
                still += [place] * bool(abs(found) < band * max(1, 5 * sample.unevenness) ** 0.5)
            if not (active := still):
                break
        return met

    def _summaries(self, name: str, trials: Sequence[_Sketched]) -> Array:
        """Rows of the means, the variances, the intervals' ends and each discount's means."""
        rows = []
        for trial, first in zip(trials, self.samples(trials, _SUMMARY_POINTS), strict=True):
            sample = self.settled(trial, first)
            values, weights = self._values(name, trial, sample), sample.weights
            order, mean = np.argsort(values), weights @ values
            ends = np.interp(
                [0.025, 0.975], weights[order].cumsum() - weights[order] / 2, values[order]
            )
            rows.append([mean, weights @ (values - mean) ** 2, *ends, *sample.discounts])
        return np.transpose(rows)

    def figures(
        self, name: str, trials: Sequence[_Sketched], truth: Array, alone: QuickFits | None = None
    ) -> list[Array]:
        """Those that a simulation reports beside success. `alone` fits without borrowing."""
        mean, variance, low, high, *discounts = self._summaries(name, trials)
        found = [mean - truth, (low <= truth) & (truth <= high), high - low]
        if alone is None:
            return found
        space, studies = self.prior.space, [trial.study for trial in trials]
        sizes = [sum(space.model.size(s) or np.nan for s in (*space.studies, t)) for t in studies]
        without = alone._summaries(name, alone.trials(studies, trials[0].number))[1]
        borrowed = (without / variance - 1) * sizes
        return [*found, borrowed, borrowed, *discounts]


def _gap(claim: Criterion, values: Array, weights: Array) -> float:
    """By how many normal scores the claim's probability exceeds the one that it needs."""
    signed = (values - claim.margin) * (1 if claim.side == "above" else -1)
    # No tail is known to be thinner than its outermost point.
    below, above = np.maximum(weights[[signed.argmin(), signed.argmax()]] / 2, 1e-12)
    chance = min(max(weights @ (signed > 0), above), 1 - below)
    return float(special.ndtri(chance) - special.ndtri(claim.probability))
