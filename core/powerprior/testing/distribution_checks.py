"""What must hold for any one distribution that a model returns."""

from __future__ import annotations

import math

import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.testing.integration import Slices
from powerprior.testing.law import EXACT, INTEGRATED, agree, require, require_uniform

DRAWS = 40_000
_LEVELS = np.array([1e-4, 0.025, 0.3, 0.5, 0.8, 0.975])


def check_distribution(distribution: Distribution) -> None:
    """Its density totals 1, and agrees with its cdf, quantiles, moments and draws."""
    check_density(distribution)
    check_moments(distribution)
    check_draws(distribution)


def check_density(distribution: Distribution) -> None:
    require(isinstance(distribution, Distribution), "it is no Distribution; use ScipyDistribution")
    slices = Slices.of(distribution)
    below, above = distribution.cdf(slices.edges), distribution.sf(slices.edges)
    summed = below[0] + slices.masses.sum(axis=1).cumsum()
    agree("the total of the density", summed[-1] + above[-1], 1, INTEGRATED)
    agree("the cdf, against the summed density,", below[1:], summed, INTEGRATED)
    agree("cdf + sf", below + above, 1)
    lower, upper = distribution.ppf(_LEVELS), distribution.isf(_LEVELS)
    if distribution.discrete:
        reached = distribution.cdf([lower - 1, lower]), 1 - distribution.sf([upper - 1, upper])
        for name, (short, enough), level in zip(
            ("ppf", "isf"), reached, (_LEVELS, 1 - _LEVELS), strict=True
        ):
            holds = (short < level + EXACT) & (enough > level - EXACT)
            require(holds, f"{name} misses the first value that reaches its probability")
        return
    for name, x, tail in (("cdf(ppf", lower, distribution.cdf), ("sf(isf", upper, distribution.sf)):
        rounding = np.abs(tail(np.nextafter(x, np.inf)) - tail(np.nextafter(x, -np.inf)))
        agree(f"{name}(q))", tail(x), _LEVELS, EXACT + rounding)


def check_moments(distribution: Distribution) -> None:
    slices = Slices.of(distribution)
    centre, width = distribution.median(), np.ptp(distribution.interval(0.9)) or 1.0
    deviations, mean = slices.points - centre, distribution.unchecked.mean()
    _check_moment("the mean", slices, deviations, mean, centre, width)
    if math.isfinite(mean):
        agree(
            "_mean_minus",
            distribution.unchecked.mean_minus(centre),
            mean - centre,
            INTEGRATED * width,
        )
        squares = (slices.points - mean) ** 2
        _check_moment("the variance", slices, squares, distribution.unchecked.var(), 0.0, width**2)


def _check_moment(
    what: str, slices: Slices, values: Array, claimed: float, origin: float, unit: float
) -> None:
    integral, unseen = slices.mean_of(values)
    size = slices.mean_of(np.abs(values))[0]
    if unseen < size / 2:
        agree(what, claimed, origin + integral, INTEGRATED * unit + unseen)
        return
    # So much lies in the far tails that only divergence can be judged: the terms keep growing.
    terms = np.abs(slices.masses * values).sum(axis=1)
    growing = terms[0] > terms[1] > terms[2] or terms[-1] > terms[-2] > terms[-3]
    diverges = growing and slices.masses.sum() > 1 - 1e-9
    require(not (diverges and math.isfinite(claimed)), f"{what} is {claimed}, but it diverges")


def check_draws(distribution: Distribution) -> None:
    draws = distribution.rvs(DRAWS, random_state=0)
    require(np.shape(draws) == (DRAWS,), f"{DRAWS} draws have shape {np.shape(draws)}")
    require_uniform("the draws", levels(distribution, draws))


def levels(distribution: Distribution, values: Values) -> Array:
    """The cdf at the values. For whole numbers, a random point within each step of it."""
    random = np.random.default_rng(3).random(len(values))
    if not distribution.discrete:
        top = distribution.support()[1]  # beside a pole there, many draws round up to it
        rounded = np.equal(values, top) * distribution.sf(np.nextafter(top, 0))
        return np.asarray(distribution.cdf(values) - rounded * random)
    place: Values = slice(None)
    if np.ndim(distribution.pdf(0)) == 0:  # a cdf that is a sum is dear
        values, place = np.unique(values, return_inverse=True)
    below, step = distribution.cdf(values)[place], distribution.pdf(values)[place]
    return np.asarray(below - step * random).clip(0, 1)
