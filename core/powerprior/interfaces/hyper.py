"""Operations on a plugin's hyperparameters, which the core treats as opaque arrays."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.distributions.compound import Compound
from powerprior.distributions.mixture import Mixture
from powerprior.errors import unknown
from powerprior.interfaces.likelihood import Model, Study

Hyper = Any


def updated(model: Model, hyper: Hyper, studies: Sequence[Study], weights: Values = None) -> Hyper:
    """`hyper` after the studies. The last axis of `weights` runs over them; None is full weight."""
    for index, study in enumerate(studies):
        weight: Values = 1.0 if weights is None else weights[..., index]
        if model.size(study) != 0 and (weights is None or weight.any()):
            hyper = model.update(hyper, study, weight)
    return hyper


def log_evidence(
    model: Model, hyper: Hyper, studies: Sequence[Study], weights: Values = None
) -> Values:
    """The joint log evidence of the weighted studies under `hyper`, by the chain rule."""
    total: Values = 0.0
    for index, study in enumerate(studies):
        weight = 1.0 if weights is None else weights[..., index]
        if model.size(study) != 0:
            total = total + model.log_evidence(hyper, study, weight)
            if index < len(studies) - 1:
                hyper = model.update(hyper, study, weight)
    return total


def batched(model: Model, hyper: Hyper, size: int) -> Hyper:
    """`hyper` with a leading axis of length `size` on every field."""
    fields = []
    for value, single in zip(hyper, model.initial(), strict=True):
        shape = (size, *getattr(single, "shape", ()))
        if getattr(value, "shape", ()) != shape:
            # A view spares a large copy, but is slower to make than a small one.
            value = np.full(shape, value) if size < 1000 else np.broadcast_to(value, shape)
        fields.append(value)
    return type(hyper)(*fields)


def take(hyper: Hyper, indices: Any) -> Hyper:
    """The chosen nodes of batched hyperparameters."""
    return type(hyper)(*[value[indices] for value in hyper])


def packed(hyper: Hyper) -> Array:
    """Batched hyperparameters as one row of numbers for each node."""
    return np.hstack([value.reshape(len(value), -1) for value in hyper])


def unpacked(model: Model, rows: Array) -> Hyper:
    """The inverse of `packed`."""
    initial = model.initial()
    parts = np.split(rows, np.cumsum([np.size(single) for single in initial])[:-1], axis=1)
    pairs = zip(parts, initial, strict=True)
    return type(initial)(*[np.array(part.reshape(-1, *np.shape(single))) for part, single in pairs])


def marginal(
    model: Model,
    hyper: Hyper,
    weights: Array,
    parameter: str,
    limits: tuple[float | None, float | None] = (None, None),
) -> Distribution:
    """A parameter's distribution under weighted, batched hyperparameters."""
    if len(weights) == 1:
        return model.marginal(take(hyper, 0), parameter)
    return Mixture(functools.partial(_marginal_at, model, hyper, parameter), weights, limits)


def predictives(
    model: Model,
    hyper: Hyper,
    weights: Array,
    planned: Study,
    limits: tuple[float | None, float | None] = (None, None),
) -> dict[str, Distribution]:
    """The predictive distribution of each outcome of the `planned` study."""
    if not model.supports("predictive"):
        (name,) = model._only_parameter("predictive")
        if not model.supports("sampling"):
            raise model._lacks("sampling or predictive")
        theta = marginal(model, hyper, weights, name, limits)
        given = functools.partial(_sampling_at, model, planned)
        return {model.outcome_fields[0]: Compound(given, theta)}
    first = model.predictive(take(hyper, 0), planned)
    if len(weights) == 1:
        return first
    return {
        name: Mixture(
            functools.partial(_predictive_at, model, hyper, planned, name),
            weights,
            (None, None) if np.isfinite(single.support()).all() else limits,
        )
        for name, single in first.items()
    }


def drawn_simplex(model: Model, hyper: Hyper) -> tuple[str, ...]:
    """The parameters in (0, 1) that add to 1 in joint draws at one set of proper `hyper`."""
    names = tuple(k for k in model.parameters if model.marginal(hyper, k).support() == (0, 1))
    if len(names) < 2:
        return ()
    draws = model.draw(batched(model, hyper, 16), np.random.default_rng(0))
    return names if np.allclose(sum(draws[name] for name in names), 1) else ()


def pick(distributions: dict[str, Distribution], outcome: str | None) -> Distribution:
    """The distribution of the named outcome, or of the first."""
    if outcome is None:
        return next(iter(distributions.values()))
    if outcome not in distributions:
        raise unknown("outcome", outcome, distributions)
    return distributions[outcome]


def _marginal_at(model: Model, hyper: Hyper, parameter: str, indices: Any) -> Distribution:
    return model.marginal(take(hyper, indices), parameter)


def _predictive_at(
    model: Model, hyper: Hyper, planned: Study, outcome: str, indices: Any
) -> Distribution:
    return model.predictive(take(hyper, indices), planned)[outcome]


def _sampling_at(model: Model, planned: Study, theta: Values) -> Distribution:
    return model.sampling({model.parameters[0]: theta}, planned)
