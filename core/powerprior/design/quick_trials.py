"""Simulated trials of a numerical model, each judged from a few hundred points.

    p(theta | D) is proportional to L(theta; D) p0(theta) sum_m h_m prod_k L_k(theta) ** a_mk.

The current data say nothing of the discounts once theta is known, so the sum is the prior, and one
serves every trial. Its rows a_m and factors h_m come from whole fits of a few pilot trials. Each
trial then takes Newton's steps from a typical one, and a transport that was fitted to that one.
Only a trial near the verdict's edge gets more points. Their noise moves a verdict either way alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
from scipy import special

from powerprior.basics.arrays import Array, log_sum
from powerprior.cubature.cloud import Cloud
from powerprior.cubature.peaks import Expansion, Peaks, lower_roots, newton_steps
from powerprior.cubature.points import one_replicate
from powerprior.cubature.transport import Transport
from powerprior.design.arm import Arm
from powerprior.discounts.problem import Settings
from powerprior.effects.success import Criterion, Success
from powerprior.interfaces.numerical.space import Space
from powerprior.interfaces.study import Study
from powerprior.numerics.replicates import REPLICATES

PILOTS = 4
_PILOT_TOLERANCE = 0.02
_ROWS = 12  # from each pilot, for each study
#: The points of each stage, and how near the edge, in normal scores, a trial must be to go on.
_STAGES = (64, 0.5), (256, 0.12), (1024, 0.0)
_UNEVEN = 0.5  # the variance of the points' ratios beyond which a trial gets a transport of its own
_MOST_STEPS = 12


@attrs.frozen(eq=False)
class MixedPrior:
    """The prior times any interim data. A space holds that and the history."""

    space: Space
    rows: Array
    log_factors: Array

    @classmethod
    def at(cls, arm: Arm, row: Array) -> MixedPrior:
        return cls(Space.of(arm.model, arm.prior.historical, arm.seen), row[None], np.zeros(1))  # type: ignore[arg-type]

    @classmethod
    def of(cls, arm: Arm, pilots: Sequence[Study]) -> MixedPrior:
        """A fit's weight on a row is h Z1 over its evidence, so each pilot's rows estimate h."""
        prior, settings = arm.prior, Settings(_PILOT_TOLERANCE, None, 0, strict=False)
        if not prior.historical:
            return cls.at(arm, np.zeros(0))
        problems = (
            attrs.evolve(prior.problem, current=(*arm.seen, s), settings=settings) for s in pilots
        )
        fits = [prior.discount.apply(problem) for problem in problems]
        count = _ROWS * min(len(prior.historical), 4)
        drawn = [_thinned(f.posteriors.discounts, f.weights, count, k) for k, f in enumerate(fits)]  # type: ignore[attr-defined]
        rows, places = np.unique(
            np.vstack([rows for rows, _ in drawn]), axis=0, return_inverse=True
        )
        shares = np.bincount(places.ravel(), np.concatenate([shares for _, shares in drawn]))
        logs = [
            f.problem.log_marginal(rows) + f.problem.log_normalizer(rows) - f.log_evidence
            for f in fits
        ]
        return attrs.evolve(
            cls.at(arm, rows[0]), rows=rows, log_factors=np.log(shares) - log_sum(np.array(logs), 0)
        )

    @property
    def _used(self) -> Array:
        return np.flatnonzero(self.rows.any(axis=0))

    def _mixed(self, logs: Array) -> tuple[Array, Array]:
        """From the used studies' log likelihoods: the log of the sum, and each row's share of it."""
        terms = np.nan_to_num(logs, nan=-1e300) @ self.rows[:, self._used].T + self.log_factors
        top = terms.max(axis=1, keepdims=True)
        shares = np.exp(np.maximum(terms - top, -60).astype(np.float32))
        totals = shares.sum(axis=1, keepdims=True)
        return (top + np.log(totals))[:, 0], shares / totals

    def at_points(self, points: Array) -> tuple[Array, Array]:
        """The log density, and the mean of each discount given each point."""
        space, last = self.space, self.rows.shape[1] + 1
        logs = np.array([space.term(k + 1, points, True) for k in self._used])
        mixed, shares = self._mixed(logs.reshape(-1, len(points)).T)
        return mixed + space.term(0, points) + space.term(last, points, True), shares @ self.rows

    def expansion(self, centres: Array, roots: Array) -> tuple[Array, Array]:
        """The slopes and the precisions, without the part that the discounts' spread takes away."""
        expand, last = self.space.term_expansion, self.rows.shape[1] + 1
        studies = [expand(k + 1, centres, roots) for k in self._used]
        shares = self._mixed(np.reshape([s.values for s in studies], (-1, len(centres))).T)[1]
        powers = np.column_stack([shares @ self.rows[:, self._used], np.ones((len(centres), 2))])
        every = [*studies, expand(0, centres, roots), expand(last, centres, roots)]
        slopes, precisions = (np.array([term[k] for term in every]) for k in (1, 2))
        return np.einsum("bt,tbi->bi", powers, slopes), np.einsum(
            "bt,tbij->bij", powers, precisions
        )

    def peaks(self, trials: Sequence[Study], centre: Array, root: Array) -> Peaks:
        """Each trial's Gaussian, by full steps from one start."""
        count, expand = len(trials), self.space.study_expansion
        centres, roots = np.tile(centre, (count, 1)), np.tile(root, (count, 1, 1))
        active = np.arange(count)
        for _ in range(_MOST_STEPS):
            own = [
                expand(trials[k], None, centres[k : k + 1], roots[k : k + 1], with_values=False)
                for k in active
            ]
            shared = self.expansion(centres[active], roots[active])
            sums = (
                np.nan_to_num(x + np.vstack([e[k] for e in own])) for k, x in enumerate(shared, 1)
            )
            steps, roots[active], _ = newton_steps(Expansion(np.zeros(0), *sums), roots[active])
            lengths = np.linalg.norm(steps, axis=1, keepdims=True)
            centres[active] += np.vecdot(
                roots[active], (steps / np.maximum(lengths / 6, 1))[:, None]
            )
            if not len(active := active[lengths[:, 0] > 0.7]):
                break
        return Peaks(centres, lower_roots(roots), np.zeros(count), np.ones(count, bool))


def _thinned(rows: Array, weights: Array, count: int, pilot: int) -> tuple[Array, Array]:
    """Rows at even steps through the root of the weights, so that rare ones are kept too."""
    if len(rows) <= count:
        return rows, weights
    order = np.argsort(rows.sum(axis=1))
    tempered = np.sqrt(weights[order]) / np.sqrt(weights).sum()
    chosen = tempered.cumsum()[:-1].searchsorted(
        (np.arange(count) + (pilot + 0.5) / PILOTS) / count
    )
    shares = np.sqrt(weights[order][chosen])
    return rows[order][chosen], shares / shares.sum()


@attrs.frozen(eq=False)
class _Posterior:
    """One trial's, as a cloud takes it."""

    prior: MixedPrior
    trial: Study
    cost: float = 1000.0

    def __call__(self, points: Array, rough: bool = False) -> Array:
        own = self.prior.space.log_likelihood(self.trial, None, points, True)
        return np.asarray(self.prior.at_points(points)[0] + own)

    def is_extreme(self, points: Array) -> Array:
        return self.prior.space.is_extreme(points)


class Sample(NamedTuple):
    """Weighted points of one trial's posterior, and the discounts' means."""

    points: Array
    weights: Array
    discounts: Array
    unevenness: float


@attrs.frozen(eq=False)
class QuickFits:
    prior: MixedPrior
    #: That of a typical trial.
    transport: Transport

    @classmethod
    def of(cls, prior: MixedPrior, pilots: Sequence[Study]) -> QuickFits:
        space = prior.space
        whole = Space.of(space.model, space.historical, (*space.current, pilots[0]))
        start = whole.peaks(whole.powers(prior.rows.mean(axis=0)))
        peaks = prior.peaks(pilots, start.centres[0], start.roots[0])
        layers = cls._cloud(prior, pilots[0], peaks.take([0]), 1e-3).patches[0].transport.layers
        return cls(prior, Transport(peaks.centres.mean(axis=0), peaks.roots[0], layers))

    @staticmethod
    def _cloud(prior: MixedPrior, trial: Study, peak: Peaks, misfit: float) -> Cloud:
        return Cloud.around(_Posterior(prior, trial), peak, 128, misfit, 0)

    def peaks(self, trials: Sequence[Study]) -> Peaks:
        return self.prior.peaks(trials, self.transport.centre, self.transport.root)

    def samples(
        self, trials: Sequence[Study], peaks: Peaks, count: int, numbers: Array
    ) -> list[Sample]:
        """`count` points for each trial. Its number chooses them, so their noise is its own."""
        dimension = len(self.transport.centre)
        runs = (divmod(number, REPLICATES)[::-1] for number in numbers.tolist())
        z, shares = map(
            np.array, zip(*(one_replicate(dimension, count, 0, *run) for run in runs), strict=True)
        )
        standard = Transport(np.zeros(dimension), np.eye(dimension), self.transport.layers)
        y, logs = standard(z.reshape(-1, dimension))
        points = peaks.centres[:, None] + y.reshape(z.shape) @ peaks.roots.mT
        shared, discounts = self.prior.at_points(points.reshape(-1, dimension))
        own = [
            self.prior.space.log_likelihood(*each, True)
            for each in zip(trials, [None] * len(z), points, strict=True)
        ]
        logs = np.nan_to_num(
            (shared - logs).reshape(shares.shape) + own + np.log(shares), nan=-1e300
        )
        weights = np.exp(logs - log_sum(logs)[:, None])
        means = np.vecdot(discounts.reshape(*shares.shape, -1).mT, weights[:, None])
        uneven = np.sum(weights**2 / (shares + 1e-4 / count), axis=1) - 1
        return list(map(Sample, points, weights, means, uneven))

    def settled(self, trial: Study, peak: Peaks, sample: Sample) -> Sample:
        """The sample or, if its weights are too uneven, one from the trial's own transport."""
        if sample.unevenness < _UNEVEN:
            return sample
        cloud = self._cloud(self.prior, trial, peak, 0.03)
        points, weights = np.vstack(cloud.patches[0].points), cloud.masses.ravel() / REPLICATES
        return Sample(points, weights, weights @ self.prior.at_points(points)[1], 0.0)

    def values(self, name: str, trial: Study, sample: Sample) -> Array:
        space = self.prior.space
        quantity = space.model.named(name, (*space.studies, trial))
        return np.asarray(quantity.function(space.parameters(sample.points)))

    def verdicts(
        self, success: Success, trials: Sequence[Study], peaks: Peaks, first: int
    ) -> Array:
        """Whether each trial succeeds. `first` is the number of the first."""
        model = self.prior.space.model
        names = [model.parameter(claim.parameter) for claim in success.criteria]
        # Only theta's values are evenly spread, so any other quantity needs more points.
        is_theta = {model.ratio_term(name) or name for name in names} == {model.parameters[0]}
        met, active = np.zeros(len(trials), bool), np.arange(len(trials))
        for count, band in _STAGES:
            chosen, own = [trials[k] for k in active], peaks.take(active)
            samples = self.samples(chosen, own, count if is_theta else 4 * count, first + active)
            is_open = np.zeros(len(active), bool)
            for place, (trial, sample) in enumerate(zip(chosen, samples, strict=True)):
                kept = self.settled(trial, own.take([place]), sample) if count > 64 else sample
                gap = min(
                    self._gap(c, self.values(k, trial, kept), kept)
                    for c, k in zip(success.criteria, names, strict=True)
                )
                met[active[place]] = gap > 0
                is_open[place] = (
                    kept is sample and abs(gap) < band * max(1, 10 * sample.unevenness) ** 0.5
                )
            if not len(active := active[is_open]):
                break
        return met

    def _summaries(self, name: str, trials: Sequence[Study], first: int) -> Array:
        """Rows of the means, the variances, the intervals' ends and each discount's means."""
        peaks, rows = self.peaks(trials), []
        samples = self.samples(trials, peaks, 512, first + np.arange(len(trials)))
        for place, trial in enumerate(trials):
            sample = self.settled(trial, peaks.take([place]), samples[place])
            values, weights = np.nan_to_num(self.values(name, trial, sample)), sample.weights
            order, mean = np.argsort(values), weights @ values
            ends = np.interp(
                [0.025, 0.975], weights[order].cumsum() - weights[order] / 2, values[order]
            )
            rows.append([mean, weights @ (values - mean) ** 2, *ends, *sample.discounts])
        return np.transpose(rows)

    def figures(
        self,
        name: str,
        trials: Sequence[Study],
        truth: Array,
        first: int,
        alone: QuickFits | None = None,
    ) -> list[Array]:
        """Those that a simulation reports beside success. `alone` fits without borrowing."""
        mean, variance, low, high, *discounts = self._summaries(name, trials, first)
        found = [mean - truth, (low <= truth) & (truth <= high), high - low]
        if alone is None:
            return found
        space = self.prior.space
        sizes = [sum(space.model.size(s) or np.nan for s in (*space.studies, t)) for t in trials]
        borrowed = (alone._summaries(name, trials, first)[1] / variance - 1) * sizes
        return [*found, borrowed, borrowed, *discounts]

    @staticmethod
    def _gap(claim: Criterion, values: Array, sample: Sample) -> float:
        """By how many normal scores the claim's probability exceeds the one that it needs."""
        signed = (values - claim.margin) * (1 if claim.side == "above" else -1)
        chance, least = (
            sample.weights @ (signed > 0),
            sample.weights[[signed.argmin(), signed.argmax()]] / 2,
        )
        chance = min(max(chance, least[1], 1e-12), 1 - max(least[0], 1e-12))
        return float(special.ndtri(chance) - special.ndtri(claim.probability))
