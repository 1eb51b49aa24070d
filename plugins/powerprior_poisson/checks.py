"""Tests of a constant rate on patients' rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import special

from powerprior.plugin import Array, Check

_MOST_PERIODS, _EVENTS_A_PERIOD = 4, 8


def constant_hazard(times: Array, events: Array) -> Iterator[Check]:
    """The likelihood ratio to a hazard that steps at quantiles of the event times."""
    count = int(min(events.sum() // _EVENTS_A_PERIOD, _MOST_PERIODS))
    if count < 2:
        return
    observed = times[events > 0]
    cuts = np.unique(np.quantile(observed, np.arange(1, count) / count))
    cuts = cuts[(cuts > 0) & (cuts < times.max())]
    if not len(cuts):
        return
    tests = [_steps(times, observed, cuts)]
    if (np.sum(times == cuts[:, None], axis=1) > 1).any():
        # Times in whole months were rounded up, off or down. Each puts the true cut elsewhere.
        gaps = np.array([times[times > cut].min() for cut in cuts]) - cuts
        tests += [_steps(times, observed, cuts + share * gaps) for share in (0.5, 1 - 1e-9)]
    probability, hazards = max(tests)
    finding = f"the hazards are {hazards} in periods cut at {', '.join(f'{c:.3g}' for c in cuts)}"
    yield Check("a constant hazard", probability, finding)


def _steps(times: Array, observed: Array, cuts: Array) -> tuple[float, str]:
    exposures = np.diff([0, *(np.minimum(times, cut).sum() for cut in cuts), times.sum()])
    counts = np.bincount(cuts.searchsorted(observed), minlength=len(exposures))
    expected = exposures * (counts.sum() / exposures.sum())
    statistic = max(2 * special.xlogy(counts, counts / expected).sum(), 0)
    hazards = ", ".join(f"{hazard:.3g}" for hazard in counts / exposures)
    return float(special.chdtrc(len(cuts), statistic)), hazards


def equal_rates(counts: Array, exposures: Array) -> Iterator[Check]:
    """Overdispersion given the total count, which the patients then share as a multinomial.

    Pearson's statistic is too eager for rare events, and the number of pairs of events in one
    patient (Potthoff and Whittinghill, 1966) for common ones. So the larger tail counts.
    """
    counts, shares = counts[exposures > 0], exposures[exposures > 0] / (exposures.sum() or 1)
    n, total = len(counts), counts.sum()
    if n < 2 or total < 2:
        return
    pearson = (np.square(counts - total * shares) / (total * shares)).sum()
    variance = 2 * (n - 1) + ((1 / shares).sum() - n * n - 2 * n + 2) / total  # Haldane (1937)
    by_pearson = _upper_tail(pearson, n - 1, variance, as_count=False)
    pairs, same, triple = total * (total - 1) / 2, shares @ shares, shares @ shares**2
    variance = pairs * (same - same**2 + 2 * (total - 2) * (triple - same**2))
    by_pairs = _upper_tail(counts @ (counts - 1) / 2, pairs * same, variance, as_count=True)
    finding = f"the counts' variance is {pearson / (n - 1):.3g} times what one rate would give"
    yield Check("no overdispersion", max(by_pearson, by_pairs), finding)


def _upper_tail(value: float, mean: float, variance: float, *, as_count: bool) -> float:
    """By the multiple of a chi-square, or of a Poisson count, with this mean and variance."""
    if not (value > 0 and variance > 0):
        return 1.0
    value, mean = value * mean / variance, mean * mean / variance
    return float(special.gammainc(value, mean) if as_count else special.gammaincc(mean, value))
