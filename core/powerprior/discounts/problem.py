"""The model and data that a discount rule works on, and the evidence at any discounts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values, log_sum, read_only
from powerprior.distributions.atoms import Atoms
from powerprior.distributions.base import Distribution
from powerprior.errors import ImproperError, ToleranceError
from powerprior.interfaces import hyper as hypers
from powerprior.interfaces.likelihood import Model, Study
from powerprior.quadrature.interface import Quadrature

Limits = tuple[float | None, float | None]
#: With no tolerance given, a rule aims at its own, and a result worse than this is refused.
DEFAULT_TOLERANCE = 1e-3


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


@attrs.frozen
class Settings:
    """What tunes a fit. None leaves the choice to the package."""

    tolerance: float | None = None
    quadrature: Quadrature | None = None
    seed: int = 0
    #: False takes the best that a rule can do, as a second opinion must.
    strict: bool = True

    @property
    def arguments(self) -> dict[str, Any]:
        """As the keywords of a fit."""
        return {"tolerance": self.tolerance, "quadrature": self.quadrature, "seed": self.seed}

    @property
    def allowed(self) -> float:
        """The largest error to accept."""
        return self.tolerance or DEFAULT_TOLERANCE

    def require(self, error: float, source: str) -> None:
        """Refuse an error above that."""
        if self.strict and not error <= self.allowed:
            raise ToleranceError(
                f"the tolerance {self.allowed:g} cannot be met: {source} reached {error:.1e}. "
                "Give a larger tolerance."
            )


@attrs.frozen(eq=False, slots=False)
class Problem:
    """A model, its history and any current data. Discounts have one column for each study."""

    model: Model
    historical: tuple[Study, ...]
    current: tuple[Study, ...] = ()
    settings: Settings = Settings()
    #: The log of a function of the posterior at given discounts. It multiplies the evidence there,
    #: so that a rule's own integration averages it over the discounts.
    log_factor: Callable[[hypers.Hyper], Values] | None = None

    @functools.cached_property
    def has_current(self) -> bool:
        return any(self.model.size(study) != 0 for study in self.current)

    @functools.cached_property
    def baseline_is_proper(self) -> bool:
        return bool(self.model.is_proper(self.model.initial()))

    def prior_at(self, discounts: Array) -> hypers.Hyper:
        """The power prior's hyperparameters."""
        return hypers.updated(self.model, self.model.initial(), self.historical, discounts)

    def posterior_at(self, discounts: Array) -> hypers.Hyper:
        return hypers.updated(self.model, self.prior_at(discounts), self.current)

    def log_marginal(self, discounts: Array) -> Array:
        """log m(D | a). The caller has made sure that the power prior is proper there."""
        logs = self.log_evidence_under(self.prior_at(discounts))
        return np.asarray(logs + np.zeros(discounts.shape[:-1]))

    def log_evidence_under(self, prior: hypers.Hyper) -> Values:
        """As `log_marginal`, from the power prior's hyperparameters."""
        logs = hypers.log_evidence(self.model, prior, self.current)
        if self.log_factor is None:
            return logs
        return logs + self.log_factor(hypers.updated(self.model, prior, self.current))

    def log_normalizer(self, discounts: Array) -> Array:
        """log C(a)."""
        self.require_proper_baseline("the normalizing constant C(a)")
        logs = hypers.log_evidence(self.model, self.model.initial(), self.historical, discounts)
        return np.asarray(logs + np.zeros(discounts.shape[:-1]))

    def require_proper_baseline(self, quantity: str) -> None:
        if not self.baseline_is_proper:
            raise self.improper(f"{quantity} needs a proper baseline, and this one is improper")

    def improper(self, cause: str) -> ImproperError:
        return ImproperError(f"{cause}: {self.model.name!r} with {describe(self.model.baseline)}")

    def proper_posterior_at(self, discounts: Array) -> hypers.Hyper:
        """As `posterior_at`, for rows of discounts. An improper one is refused."""
        hyper = hypers.batched(self.model, self.posterior_at(discounts), len(discounts))
        if not np.asarray(self.model.is_proper(hyper)).all():
            which = "posterior" if self.current else "prior"
            raise self.improper(
                f"the {which} is improper: it needs a proper baseline, or more data than these"
            )
        return hyper

    def at(self, discounts: Values) -> Weighted:
        """The result at one fixed discount for each study."""
        row = np.full(len(self.historical), discounts, dtype=float)
        hyper = self.proper_posterior_at(row[None])
        log_evidence = None
        if self.model.is_proper(self.prior_at(row)):
            log_evidence = float(self.log_marginal(row))
        points, certain = tuple(map(Atoms.at, row)), np.ones(1)
        return Weighted(
            self.model, hyper, certain, points, draw_rows(row[None], certain), log_evidence
        )

    def among(self, rows: Array, probabilities: Array) -> Weighted:
        """The result when the discounts are one of `rows`, with these prior probabilities."""
        rows, probabilities = rows[probabilities > 0], probabilities[probabilities > 0]
        if len(rows) == 1:
            return self.at(rows[0])
        if not np.all(self.model.is_proper(self.prior_at(rows))):
            raise self.improper("a mixture that includes no borrowing needs a proper baseline")
        logs = np.log(probabilities) + self.log_marginal(rows)
        weights = np.exp(logs - logs.max())
        weights /= weights.sum()
        discounts = tuple(Atoms.of(column, weights) for column in rows.T)
        hyper, kept = self.proper_posterior_at(rows), weights > 0
        return Weighted(
            self.model,
            hypers.take(hyper, kept),
            weights[kept],
            discounts,
            draw_rows(rows, weights),
            float(log_sum(logs)),
        )


def describe(values: Any) -> str:
    """A mapping or an attrs instance, as "name=value, ..."."""
    pairs = (values if isinstance(values, dict) else attrs.asdict(values, recurse=False)).items()
    return ", ".join(f"{k}={v:.10g}" if isinstance(v, float) else f"{k}={v}" for k, v in pairs)
