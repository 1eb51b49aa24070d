"""The distribution of a new study's outcomes, by the best route that the model offers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.atoms import Simulated
from powerprior.distributions.base import Distribution
from powerprior.distributions.compound import Compound
from powerprior.distributions.mixture import Limits, Mixture
from powerprior.errors import UndefinedError
from powerprior.interfaces.bound import Posteriors
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import Study

SIMULATIONS = 4000
#: Takes a size and a generator, and gives joint draws of the parameters.
Drawer = Callable[[int, np.random.Generator], dict[str, Array]]


def predictives(
    model: Model,
    posteriors: Posteriors,
    planned: Study,
    weights: Array | None = None,
    limits: Limits = (None, None),
    draw: Drawer | None = None,
    size: int = SIMULATIONS,
) -> dict[str, Distribution]:
    """In closed form, or by integrating `sampling`, or else from `size` seeded simulated studies.

    Without `weights` and `draw`, `posteriors` has one row.
    """
    if planned.is_weighted:
        raise UndefinedError("the outcomes of weighted patients have no predictive distribution")
    weights = np.ones(1) if weights is None else weights
    if (first := posteriors[0].predictives(planned)) is not None:
        if len(weights) == 1:
            return first
        return {
            name: Mixture(
                functools.partial(_predictive_at, posteriors, planned, name),
                weights,
                (None, None) if np.isfinite(single.support()).all() else limits,
            )
            for name, single in first.items()
        }
    if model.supports("sampling") and len(model.parameters) == 1:
        theta = posteriors.mixed(weights, model.parameters[0], limits)
        given = functools.partial(_sampling_at, model, planned)
        # A range that moves with the parameter would put a jump in the integrand.
        if len({given(value).support() for value in theta.interval(0.5)}) == 1:
            return {model.outcome_fields[0]: Compound(given, theta)}
    if not model.supports("simulate"):
        raise model.lacks("predictive, sampling or simulate")
    rng = np.random.default_rng(0)
    drawn = draw(size, rng) if draw else posteriors[np.zeros(size, int)].draw(rng)
    points = ({k: drawn[k][row] for k in model.parameters} for row in range(size))
    outcomes = [model.outcomes(model.simulate(point, planned, rng)) for point in points]
    columns = {name: [each[name] for each in outcomes] for name in outcomes[0]}
    return {name: Simulated.among(values) for name, values in columns.items()}


def _predictive_at(posteriors: Posteriors, planned: Study, outcome: str, rows: Any) -> Distribution:
    return (posteriors[rows].predictives(planned) or {})[outcome]


def _sampling_at(model: Model, planned: Study, theta: Values) -> Distribution:
    return model.sampling({model.parameters[0]: theta}, planned)


def drawn_simplex(model: Model, posterior: Posteriors) -> tuple[str, ...]:
    """The parameters in (0, 1) that add to 1 in joint draws from one proper row."""
    names = tuple(k for k in model.parameters if posterior.marginal(k).support() == (0, 1))
    if len(names) < 2:
        return ()
    draws = posterior[np.zeros(16, int)].draw(np.random.default_rng(0))
    return names if np.allclose(sum(draws[name] for name in names), 1) else ()
