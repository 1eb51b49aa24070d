"""Every outcome's posterior, from one table of the prior's density where there is one.

    p(theta | y) is proportional to p(theta) L(theta; y), and E[a | y] is the mean of E[a | theta],

because the current data say nothing of the discounts once theta is known.
"""

from __future__ import annotations

import contextlib

import attrs
import numpy as np

from powerprior.basics.arrays import Array, log_sum
from powerprior.design.arm import Arm
from powerprior.design.exact.anchors import anchored, log_likelihoods, spaced
from powerprior.design.exact.posteriors import LEFT_OUT, OutcomePosteriors, posteriors_of
from powerprior.errors import InputError, ToleranceError
from powerprior.interfaces.tabulated import DensityPosteriors
from powerprior.numerics.mesh import GAUSS, Mesh

#: The most outcomes whose posteriors share one mesh, and the most such blocks that an arm keeps.
BLOCK, _KEPT = 504, 32


def blocks_of(arm: Arm, outcomes: Array) -> list[OutcomePosteriors]:
    """The posterior of each of the rising `outcomes`, in blocks of rows."""
    return [block_of(arm, outcomes[at : at + BLOCK]) for at in range(0, len(outcomes), BLOCK)]


def block_of(arm: Arm, outcomes: Array) -> OutcomePosteriors:
    """The posterior of each of at most `BLOCK` rising `outcomes`."""
    key = outcomes.astype(float).tobytes()
    found: OutcomePosteriors = arm.posteriors.pop(key, None) or _block(arm, outcomes)
    arm.posteriors = dict([*list(arm.posteriors.items())[1 - _KEPT :], (key, found)])
    return found


def _block(arm: Arm, outcomes: Array) -> OutcomePosteriors:
    if arm.planned and arm.table:
        with contextlib.suppress(ToleranceError):  # the table does not reach these outcomes
            return _reweighted(arm, arm.table, outcomes)
    if len(outcomes) > 3 and (arm.prior.discount.is_prior or not arm.prior.historical):
        return anchored(arm, outcomes)
    fits = [arm.fit(outcome) for outcome in outcomes.tolist()]
    errors = np.array([fit.numerical_error for fit in fits])
    return posteriors_of([fit.theta for fit in fits], arm.axis, errors)


def _reweighted(arm: Arm, table: DensityPosteriors, outcomes: Array) -> OutcomePosteriors:
    prior = table.densities[0]
    axis, shift = arm.axis, prior.axis.link(prior.origin)

    def log_densities(places: Array) -> Array:
        return np.asarray(
            prior.log_density(places - shift) + log_likelihoods(arm, outcomes, places)
        )

    own = prior.zoom.outward(prior.table.extent) + shift
    mesh = Mesh(np.unique(np.append(own, _peaks(arm, outcomes)).clip(*axis.reach())), GAUSS)
    logs, edges = mesh.rule.panelled(log_densities(mesh.nodes.ravel())), mesh.edges[[0, -1]]
    # A row may peak between a panel's nodes, so keep the neighbours of the panels that count.
    masses = log_sum(logs + np.log(mesh.weights))
    counted = np.flatnonzero((masses - masses.max(axis=1, keepdims=True) > np.log(LEFT_OUT)).any(0))
    first, last = max(counted[0] - 1, 0), min(counted[-1] + 2, len(mesh.halves))
    mesh, logs = Mesh(mesh.edges[first : last + 1], GAUSS), logs[:, first:last]
    no_ends, errors = np.zeros((len(outcomes), 2)), np.full(len(outcomes), table.table_error)
    found, log_totals = OutcomePosteriors.resolved(
        axis, mesh, log_densities, no_ends, errors, logs.reshape(len(outcomes), -1)
    )
    # Beyond the floats the likelihood no longer changes.
    tails = [prior.tail(edges[[side]] - shift, bool(side))[0] for side in (0, 1)]
    with np.errstate(divide="ignore"):
        ends = np.exp(np.log(tails) + log_likelihoods(arm, outcomes, edges) - log_totals[:, None])
    totals = 1 + ends.sum(axis=1, keepdims=True)
    return attrs.evolve(found, densities=found.densities / totals[..., None], ends=ends / totals)


def _peaks(arm: Arm, outcomes: Array) -> Array:
    """Places so close together that no outcome's likelihood can hide between two."""
    marks, places = outcomes[spaced(arm, outcomes, 0, len(outcomes) - 1)].tolist(), []
    for end, sign in (marks[0], -1), (marks[-1], 1):
        marks += [end + sign * sds * arm.spread(end) for sds in (4, 10)]
    for mark in marks:
        with contextlib.suppress(InputError):  # no study has this outcome
            places.append(arm.model.observed(*arm.studies(round(mark) if arm.discrete else mark)))
    found = arm.axis.place(np.array(places, float))
    return np.asarray(found[np.isfinite(found)])
