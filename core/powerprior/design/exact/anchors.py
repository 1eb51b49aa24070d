"""Every outcome's posterior from the fits of a few, for a prior that has no table of its density.

    p(theta | y) is proportional to p(theta | y') L(theta; y) / L(theta; y'), for an anchor y'.

A fit's posterior over its likelihood is the prior of theta. But the fit's quadrature suits its own
outcome, and may be poor for another that conflicts more, or less, with the history. So an anchor's
fit serves the outcomes up to the next anchor only if it reproduces the real fit there.
"""

from __future__ import annotations

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.design.arm import Arm
from powerprior.design.exact.posteriors import (
    OutcomePosteriors,
    first_mesh,
    log_densities_of,
    missing_mass,
    normalized,
)
from powerprior.numerics.mesh import Mesh

#: In SDs of the outcome. Anchors further apart could both miss a spike of the prior between them.
_WIDEST_GAP = 7.5
#: How far a reproduced posterior may be off. Discrete outcomes can afford more, since the real
#: fit settles any verdict that is in doubt.
_DISCRETE_MISS, _CONTINUOUS_MISS = 1e-6, 1e-9


def anchored(arm: Arm, outcomes: Array) -> OutcomePosteriors:
    """The posterior of each of the rising `outcomes`."""
    anchors = np.array(spaced(arm, outcomes, 0, len(outcomes) - 1))
    fit_at = arm.quick_fit if arm.discrete else arm.fit
    while True:
        fits = [fit_at(outcome) for outcome in outcomes[anchors].tolist()]
        thetas, own = [fit.theta for fit in fits], np.array([fit.numerical_error for fit in fits])
        mesh, ends = first_mesh(thetas, arm.axis)
        direct = log_densities_of(thetas, arm.axis, mesh.nodes.ravel())
        likelihoods = log_likelihoods(arm, outcomes, mesh.nodes.ravel())
        upward, downward = _misses(mesh, direct, likelihoods[anchors])
        misses, noise = np.minimum(upward, downward), own[:-1] + own[1:]
        allowed = (_DISCRETE_MISS if arm.discrete else _CONTINUOUS_MISS) + noise
        # Only a real fit knows the mass beyond the mesh, so the neighbours of such a one get fits.
        leaks = ends.sum(axis=1)
        leaky, halfway = anchors[leaks > _CONTINUOUS_MISS], (anchors[:-1] + anchors[1:]) // 2
        added = np.r_[leaky - 1, leaky + 1].clip(0, len(outcomes) - 1)
        if np.isin(added, anchors).all():
            added = halfway[~(misses <= allowed)]
        if np.isin(added, anchors).all():
            break
        anchors = np.union1d(anchors, added)

    gaps = anchors[1:].searchsorted(np.arange(len(outcomes)))
    sources = gaps + (downward < upward)[gaps]
    errors = (misses + noise + leaks[:-1] + leaks[1:])[gaps]
    all_ends = np.zeros((len(outcomes), 2))
    errors[anchors], all_ends[anchors] = own, ends

    def combined(direct: Array, likelihoods: Array) -> Array:
        logs: Array = _reweighted(direct, likelihoods[anchors])[sources] + likelihoods
        logs[anchors] = direct
        return logs

    def logs_at(places: Array) -> Array:
        direct = log_densities_of(thetas, arm.axis, places)
        return combined(direct, log_likelihoods(arm, outcomes, places))

    logs = combined(direct, likelihoods)
    result, log_totals = OutcomePosteriors.resolved(arm.axis, mesh, logs_at, all_ends, errors, logs)
    missing = missing_mass(log_totals[anchors], ends)
    return attrs.evolve(result, errors=result.errors + missing[gaps] + missing[gaps + 1])


def spaced(arm: Arm, outcomes: Array, first: int, last: int) -> list[int]:
    """Indices from `first` to `last`, of outcomes that lie a few SDs apart."""
    middle, width = (first + last) // 2, outcomes[last] - outcomes[first]
    if last - first < 2 or width <= _WIDEST_GAP * arm.spread(float(outcomes[middle])):
        return [first, last]
    return spaced(arm, outcomes, first, middle)[:-1] + spaced(arm, outcomes, middle, last)


def log_likelihoods(arm: Arm, outcomes: Array, places: Array) -> Array:
    return np.asarray(arm.sampling(arm.axis.inverse(places)).logpdf(outcomes[:, None]))


def _reweighted(log_posteriors: Array, likelihoods: Array) -> Array:
    """The log prior that each posterior implies, up to a constant."""
    possible = np.isfinite(likelihoods)
    return np.where(possible, log_posteriors - np.where(possible, likelihoods, 0), -np.inf)


def _misses(mesh: Mesh, direct: Array, likelihoods: Array) -> tuple[Array, Array]:
    """The total variation by which each anchor misses the next one, and the next one misses it."""
    priors, no_ends = _reweighted(direct, likelihoods), np.zeros((1, 2))
    guesses = np.vstack([priors[:-1] + likelihoods[1:], priors[1:] + likelihoods[:-1]])
    truths = np.vstack([direct[1:], direct[:-1]])
    guessed, real = (
        normalized(mesh, mesh.rule.panelled(logs), no_ends)[0] for logs in (guesses, truths)
    )
    upward, downward = np.split(mesh.integrals(np.abs(guessed - real)).sum(axis=1) / 2, 2)
    return upward, downward
