"""What a discount rule is given, and what it returns.

C(a)     = integral of p0(theta) prod_k L_k(theta) ** a_k
m(D | a) = integral of L(theta; D) p0(theta) prod_k L_k(theta) ** a_k / C(a)
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from powerprior.basics.arrays import Array, ArrayLike, Values, log_sum, read_only
from powerprior.basics.text import describe
from powerprior.distributions.atoms import Atoms
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Limits, Mixture
from powerprior.errors import ImproperError, ToleranceError, UnsupportedError
from powerprior.interfaces.bound import BoundModel, DensityAt, Posteriors
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.prediction import predictives
from powerprior.interfaces.study import Study
from powerprior.interfaces.tabulated import DensityPosteriors
from powerprior.quadrature.interface import Quadrature

#: With no tolerance given, every rule aims at this or better, and a worse result has a caution.
DEFAULT_TOLERANCE = 1e-3
#: An error so large leaves nothing to report.
_USELESS = 0.1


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
        """The largest error to be content with."""
        return self.tolerance or DEFAULT_TOLERANCE

    @property
    def is_tuned(self) -> bool:
        """Whether the user gave a tolerance or a rule, and so a fit must reach `allowed`."""
        return self.strict and bool(self.tolerance or self.quadrature)

    def require(self, error: float, source: str, aim: float = 0.0) -> None:
        """Refuse an error above that if the user tuned the fit, or else one that leaves nothing."""
        most = max(self.allowed, aim) if self.is_tuned else _USELESS
        if self.strict and not error <= most:
            raise ToleranceError(
                f"the tolerance {most:g} cannot be met: {source} reached {error:.1e}. "
                "Give a larger tolerance."
            )


@attrs.frozen(eq=False, slots=False)
class Problem:
    """A model, its history and any current data. Discounts have one column for each study.

    Attributes:
        model: The model.
        historical: The historical studies.
        current: The current studies. There are none for a prior.
        settings: The tolerance, the quadrature rule and the seed.
        log_factor: The log of a function of the posterior at given discounts. It multiplies the
            evidence there, so that a rule's own integration averages it over the discounts.
        bound: The model bound to its history. A copy with other current data keeps it.
    """

    model: Model
    historical: tuple[Study, ...]
    current: tuple[Study, ...] = ()
    settings: Settings = Settings()
    log_factor: Callable[[Posteriors], Values] | None = None
    bound: BoundModel = attrs.field(default=None, repr=False)

    def __attrs_post_init__(self) -> None:
        bound = self.bound
        if not (bound and bound.model is self.model and bound.historical is self.historical):
            bound = self.model.bind(self.historical)
        if bound.aim:
            settings = self.settings
            bound = bound.tuned(
                settings.tolerance, settings.seed, bool(settings.strict and settings.tolerance)
            )
        object.__setattr__(self, "bound", bound)

    @property
    def is_numerical(self) -> bool:
        """Whether the model's posteriors are integrated over points, and so are dear."""
        return self.bound.aim > 0

    @property
    def allowed(self) -> float:
        """The largest numerical error to be content with."""
        return self.bound.aim or self.settings.allowed

    @functools.cached_property
    def observed(self) -> tuple[Any, ...]:
        """The current studies, and a `log_factor` that a numerical model takes as one more."""
        if not (self.log_factor and self.is_numerical):
            return self.current
        if not isinstance(self.log_factor, DensityAt):
            raise UnsupportedError("a numerical model cannot average a function of its posteriors")
        return *self.current, self.log_factor

    @functools.cached_property
    def remarks(self) -> tuple[str, ...]:
        """What the model says of these studies together. It may refuse them."""
        return tuple(self.model.review(self.historical, self.current))

    @functools.cached_property
    def has_current(self) -> bool:
        """Whether any current study holds data."""
        return any(self.model.size(study) != 0 for study in self.current)

    @functools.cached_property
    def baseline_is_proper(self) -> bool:
        """Whether the baseline integrates to 1."""
        return bool(self.model.bind(()).at(np.zeros(0)).is_proper)

    def posteriors(self, discounts: Array) -> Posteriors:
        """The posterior at given discounts.

        Args:
            discounts: One for each study, or rows of them.

        Returns:
            One posterior, or a batch with one for each row. They may be improper.
        """
        return self.bound.at(discounts, self.observed)

    def marginal_at(self, discount: float, parameter: str) -> Distribution | None:
        """A parameter's posterior when every study has the same discount.

        Args:
            discount: That discount.
            parameter: The parameter's name.

        Returns:
            Its distribution, or None if that is improper.
        """
        posterior = self.posteriors(np.full(len(self.historical), discount))
        return posterior.marginal(parameter) if posterior.is_proper else None

    def log_marginal(self, discounts: Array) -> Array:
        """log m(D | a), plus any `log_factor`.

        Args:
            discounts: Rows of discounts, at which the power prior must be proper.

        Returns:
            A value for each row.
        """
        logs = self.bound.log_evidence(discounts, self.observed)
        if self.log_factor and not self.is_numerical:
            logs = logs + self.log_factor(self.posteriors(discounts))
        return np.asarray(logs + np.zeros(discounts.shape[:-1]))

    def log_normalizer(self, discounts: Array) -> Array:
        """log C(a).

        Args:
            discounts: Rows of discounts.

        Returns:
            A value for each row.

        Raises:
            ImproperError: The baseline is improper.
        """
        self.require_proper_baseline("the normalizing constant C(a)")
        return np.asarray(self.bound.log_normalizer(discounts) + np.zeros(discounts.shape[:-1]))

    def require_proper_baseline(self, quantity: str) -> None:
        """Refuse an improper baseline.

        Args:
            quantity: What needs a proper one, for the message.

        Raises:
            ImproperError: The baseline is improper.
        """
        if not self.baseline_is_proper:
            raise self.improper(f"{quantity} needs a proper baseline, and this one is improper")

    def improper(self, cause: str) -> ImproperError:
        """The refusal for something improper.

        Args:
            cause: The start of the message, which goes on to name the model and its baseline.

        Returns:
            The error, for the caller to raise.
        """
        return ImproperError(f"{cause}: {self.model.name!r} with {describe(self.model.baseline)}")

    def proper_posteriors(self, discounts: Array) -> Posteriors:
        """As `posteriors`, but an improper one is refused.

        Args:
            discounts: One for each study, or rows of them.

        Returns:
            One posterior, or a batch with one for each row.

        Raises:
            ImproperError: One of them is improper.
        """
        found = self.posteriors(discounts)
        if not np.asarray(found.is_proper).all():
            which = "posterior" if self.current else "prior"
            raise self.improper(
                f"the {which} is improper: it needs a proper baseline, or more data than these"
            )
        return found

    def at(self, discounts: ArrayLike) -> Weighted:
        """The result at fixed discounts.

        Args:
            discounts: One number for all studies, or one for each.

        Returns:
            A rule's answer.

        Raises:
            ImproperError: The posterior is improper.
        """
        row = np.full(len(self.historical), discounts, dtype=float)
        found = self.proper_posteriors(row[None])
        log_evidence = float(self.log_marginal(row)) if self.bound.at(row).is_proper else None
        return self._among(found, row[None], np.ones(1), tuple(map(Atoms.at, row)), log_evidence)

    def among(self, rows: Array, probabilities: Array) -> Weighted:
        """The result when the discounts are one of a few sets.

        Args:
            rows: The sets, with shape (sets, studies).
            probabilities: Each set's prior probability.

        Returns:
            A rule's answer, with the sets weighted by their posterior probabilities.

        Raises:
            ImproperError: The prior is improper at one of the sets.
        """
        rows, probabilities = rows[probabilities > 0], probabilities[probabilities > 0]
        if len(rows) == 1:
            return self.at(rows[0])
        if not np.all(self.bound.at(rows).is_proper):
            raise self.improper("a mixture that includes no borrowing needs a proper baseline")
        logs = np.log(probabilities) + self.log_marginal(rows)
        weights = np.exp(logs - logs.max())
        weights /= weights.sum()
        discounts, kept = tuple(Atoms.of(column, weights) for column in rows.T), weights > 0
        found = self.proper_posteriors(rows)[kept]
        return self._among(found, rows[kept], weights[kept], discounts, float(log_sum(logs)))

    def _among(
        self,
        found: Posteriors,
        rows: Array,
        weights: Array,
        discounts: tuple[Distribution, ...],
        log_evidence: float | None,
    ) -> Weighted:
        error = found.mixed_error(weights)
        self.settings.require(error, "the model", self.bound.aim)
        draw = functools.partial(_draw_rows, rows, weights)
        return Weighted(self, found, weights, discounts, draw, log_evidence, error)


def _draw_rows(rows: Array, weights: Array, size: int, rng: np.random.Generator) -> Array:
    return np.asarray(rows[rng.choice(len(rows), size, p=weights)])


@attrs.frozen(eq=False, slots=False)
class Weighted:
    """A prior or posterior, as the weighted posteriors at some discounts: a rule's answer.

    Attributes:
        problem: What was solved.
        posteriors: The batch of posteriors, one at each set of discounts.
        weights: Their weights, which total 1.
        discounts: Each historical study's discount.
        draw_discounts: Takes a size and a generator, and gives joint draws with shape (size,
            studies).
        log_evidence: The log probability of the current data. None where it needs a proper
            baseline.
        error: The rule's error and the model's together.
        quadrature: The quadrature rule's name, if one ran.
        dimension: The number of discounts that it integrated.
        limits: For each parameter, a mean or variance that diverges although the finite sum does
            not.
        decay: `Learning.decay`, where discounts are continuous.
        is_sampled: Whether the discounts are a large random sample.
    """

    problem: Problem
    posteriors: Posteriors
    weights: Array = attrs.field(converter=read_only)
    discounts: tuple[Distribution, ...]
    draw_discounts: Callable[[int, np.random.Generator], Array]
    log_evidence: float | None
    error: float = 0.0
    quadrature: str | None = None
    dimension: int = 0
    limits: dict[str, Limits] = attrs.Factory(dict)
    decay: Callable[[Array], float] | None = None
    is_sampled: bool = False
    #: Distributions already built, each with the posteriors and weights that it is of.
    _known: dict[str, tuple[Posteriors, Array, Distribution]] = attrs.field(factory=dict)

    @property
    def nodes(self) -> int:
        """How many nodes there are or, for a grid over two parameters, would cost as much."""
        is_grid = (
            isinstance(self.posteriors, DensityPosteriors) and len(self.posteriors.densities) > 1
        )
        return 20_000 if is_grid else len(self.weights)

    def marginal(self, parameter: str) -> Distribution:
        """One parameter's distribution.

        Args:
            parameter: Its name.

        Returns:
            The mixture over the discounts.
        """
        known = self._known.get(parameter)
        if not (known and known[0] is self.posteriors and known[1] is self.weights):
            limits = self.limits.get(parameter, (None, None))
            mixed = self.posteriors.mixed(self.weights, parameter, limits)
            if self.is_sampled and isinstance(mixed, Mixture):
                mixed = attrs.evolve(mixed, is_sampled=True)
            known = self._known[parameter] = self.posteriors, self.weights, mixed
        return known[2]

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        """Joint draws of the parameters and the discounts.

        Args:
            size: The number of draws.
            rng: The source of randomness.

        Returns:
            An array for each parameter and, with a history, one under "discount".
        """
        discounts = self.draw_discounts(size, rng)
        drawn = self.problem.posteriors(discounts).draw(rng)
        return drawn | ({"discount": discounts} if self.discounts else {})

    def predictives(self, planned: Study) -> dict[str, Distribution]:
        """What a new study would show.

        Args:
            planned: The study. Its outcomes are not read.

        Returns:
            The distribution of each outcome, by name.
        """
        model = self.problem.model
        limits = self.limits.get(model.parameters[0], (None, None))
        return predictives(model, self.posteriors, planned, self.weights, limits, self.draw)
