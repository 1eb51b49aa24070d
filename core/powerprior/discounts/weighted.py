"""What every discount rule returns."""

from __future__ import annotations

import functools
from collections.abc import Callable

import attrs
import numpy as np

from powerprior import hyper as hypers
from powerprior.arrays import Array, read_only
from powerprior.distributions.base import Distribution
from powerprior.likelihood import Model, Study

Limits = tuple[float | None, float | None]


@attrs.frozen(eq=False, slots=False)
class Weighted:
    """A prior or posterior as weighted hyperparameters. Later layers use nothing else."""

    model: Model
    #: The plugin's hyperparameters, with one entry for each node, and the nodes' weights.
    hyper: hypers.Hyper
    weights: Array = attrs.field(converter=read_only)
    #: Each historical study's discount.
    discounts: tuple[Distribution, ...]
    #: Takes a size and a generator, and gives joint draws with shape (size, studies).
    draw_discounts: Callable[[int, np.random.Generator], Array]
    #: None where it needs a proper baseline.
    log_evidence: float | None
    error: float = 0.0
    #: The quadrature rule's name, if one ran, and the number of discounts that it integrated.
    quadrature: str | None = None
    dimension: int = 0
    #: For each parameter, a mean or variance that diverges although the finite sum does not.
    limits: dict[str, Limits] = attrs.Factory(dict)
    #: `Learning.decay`, where discounts are continuous.
    decay: Callable[[Array], float] | None = None
    #: Distributions already built from these nodes.
    known: dict[str, Distribution] = attrs.field(factory=dict, repr=False)

    def marginal(self, parameter: str) -> Distribution:
        """One parameter's distribution."""
        if parameter not in self.known:
            limits = self.limits.get(parameter, (None, None))
            self.known[parameter] = hypers.marginal(
                self.model, self.hyper, self.weights, parameter, limits
            )
        return self.known[parameter]

    def predictives(self, planned: Study) -> dict[str, Distribution]:
        """The distribution of each outcome of a new study."""
        limits = self.limits.get(self.model.parameters[0], (None, None))
        return hypers.predictives(self.model, self.hyper, self.weights, planned, limits)


def draw_rows(rows: Array, weights: Array) -> Callable[[int, np.random.Generator], Array]:
    """Draws from a finite set of discounts."""
    return functools.partial(_draw_rows, rows, weights)


def _draw_rows(rows: Array, weights: Array, size: int, rng: np.random.Generator) -> Array:
    return np.asarray(rows[rng.choice(len(rows), size, p=weights)])
