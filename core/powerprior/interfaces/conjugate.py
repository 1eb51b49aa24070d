"""The interface that a conjugate model's plugin implements, and the seam that follows from it."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.base import Distribution
from powerprior.interfaces.bound import BoundModel, Posteriors
from powerprior.interfaces.kernels import Kernel
from powerprior.interfaces.likelihood import Likelihood, Parameters
from powerprior.interfaces.study import Study, StudyT, optional

HyperT = TypeVar("HyperT", bound=tuple[Any, ...])
#: A plugin's hyperparameters, which the core treats as opaque arrays.
Hyper = Any
_HEAVY = 2.0**300


@attrs.frozen(kw_only=True)
class ConjugateLikelihood(Likelihood[StudyT], Generic[StudyT, HyperT]):
    """A likelihood with a conjugate prior. A subclass is a frozen, keyword-only attrs class.

    Ten members are required:

    - `name`, `study_type`, and the field `baseline`. Any other field is a constant of the model.
    - `initial`, `update`, `log_evidence`, `is_proper` and `marginal`, on the hyperparameters.
    - `log_likelihood` and `observed`, on one study.

    The rest have defaults, or add features:

    - Mathematics: `parameters`, `draw`, `log_joint`, `simplex`, `can_learn`, `likelihood_of`,
      `sampling`, `simulate`, `predictive`, `fisher_information`, `moment_size`,
      `kernel`, `additive_statistic` and `numerical_error`.
    - Data and tables: `outcome_fields`, `size_field`, `size_unit`, `observation_fields`,
      `from_observations`, `check_observations`, `for_studies`, `layouts`, `study`, `size`,
      `outcomes`, `data`, `counts` and `planned`.
    - Words and examples: `meaning`, `assumptions` and `examples`.

    Hyperparameters are a `NamedTuple` of numbers or arrays, in a form that the plugin chooses.
    The core adds leading axes to them, one entry for each quadrature node, so every method
    broadcasts.

    Args:
        baseline: The baseline prior, or a mapping of its fields.
    """

    @abc.abstractmethod
    def initial(self) -> HyperT:
        """The hyperparameters of the baseline prior."""

    @abc.abstractmethod
    def update(self, hyper: HyperT, study: StudyT, weight: Values) -> HyperT:
        """The hyperparameters after multiplying by the study's likelihood to the power `weight`.

        Args:
            hyper: Hyperparameters, perhaps with leading axes.
            study: One study.
            weight: The power, a number or an array that broadcasts with `hyper`.

        Returns:
            New hyperparameters. `hyper` is not changed.
        """

    @abc.abstractmethod
    def log_evidence(self, hyper: HyperT, study: StudyT, weight: Values) -> Values:
        """Log of the mean of likelihood ** weight under proper `hyper`, constants included.

        Args:
            hyper: Hyperparameters, perhaps with leading axes.
            study: One study.
            weight: The power, a number or an array that broadcasts with `hyper`.

        Returns:
            The log evidence at each node.
        """

    @abc.abstractmethod
    def is_proper(self, hyper: HyperT) -> Values:
        """Whether the distribution at `hyper` has a finite total.

        Args:
            hyper: Hyperparameters, perhaps with leading axes.

        Returns:
            True or False at each node.
        """

    @abc.abstractmethod
    def marginal(self, hyper: HyperT, parameter: str) -> Distribution:
        """One parameter's distribution at proper `hyper`.

        Args:
            hyper: Hyperparameters, perhaps with leading axes.
            parameter: One of `parameters`.

        Returns:
            A distribution with the leading axes of `hyper`.
        """

    # Optional capabilities

    def can_learn(self, hyper: HyperT) -> Values:
        """Whether `log_evidence` at `hyper` can be compared between discounts.

        Override it if a flat direction that no historical study informs cancels in the comparison.

        Args:
            hyper: Hyperparameters, perhaps with leading axes.

        Returns:
            True or False at each node.
        """
        return self.is_proper(hyper)

    @optional
    def predictive(self, hyper: HyperT, planned: StudyT) -> dict[str, Distribution]:
        """Each outcome's predictive distribution. Without it the core integrates `sampling`.

        Args:
            hyper: Hyperparameters, perhaps with leading axes.
            planned: A study whose outcomes are stand-ins.

        Returns:
            A distribution under each name that `outcomes` gives.
        """
        raise self.lacks("predictive")

    @optional
    def draw(self, hyper: HyperT, rng: np.random.Generator) -> dict[str, Values]:
        """One joint draw of the parameters for each node. Needed for several parameters.

        Args:
            hyper: Hyperparameters, perhaps with leading axes.
            rng: The source of all randomness.

        Returns:
            An array for each parameter, by name.
        """
        (name,) = self._only_parameter("draw")
        return {name: self.marginal(hyper, name).rvs(random_state=rng)}

    @optional
    def log_joint(self, hyper: HyperT, parameters: Parameters) -> Values:
        """The joint log density of the parameters. Needed for several parameters.

        Args:
            hyper: Hyperparameters, perhaps with leading axes.
            parameters: A value or an array for each parameter, by name.

        Returns:
            The log density, with the two broadcast together.
        """
        (name,) = self._only_parameter("log_joint")
        return self.marginal(hyper, name).logpdf(parameters[name])

    @optional
    def kernel(self, hyper: HyperT) -> Kernel:
        """The shape of the parameters' density, if it is one that the contour rule knows.

        It selects that rule, the fastest for many studies and for designs. The rule calls `update`
        with a weight far above 1.

        Args:
            hyper: Hyperparameters with no leading axes. They may be improper.

        Returns:
            A `BetaKernel`, `GammaKernel`, `GaussianKernel` or `GaussianGammaKernel`.
        """
        raise self.lacks("kernel")

    @optional
    def additive_statistic(self, study: StudyT) -> tuple[float, float]:
        """(weight, mean), if `update` sees a study only through weight and weight * mean.

        Without a `kernel` it selects the table rule, which may call `update` with a weight above 1.

        Args:
            study: One study.

        Returns:
            The weight, which is above 0, and the mean.
        """
        raise self.lacks("additive_statistic")

    @property
    def numerical_error(self) -> float:
        """The error of any formula here that is not exact. It is added to every fit's.

        It is absolute for the log evidence, and in SDs for a parameter.
        """
        return 0.0

    # Derived

    def bind(self, historical: Sequence[StudyT]) -> BoundModel:
        return ConjugateBound(self, tuple(historical), self.initial())

    def supports(self, capability: str) -> bool:
        derived = capability in ("draw", "log_joint") and len(self.parameters) == 1
        return derived or (super().supports(capability) and not self._is_outdated(capability))

    def _is_outdated(self, capability: str) -> bool:
        """Whether `kernel` is inherited from a model whose posteriors this one has changed."""
        for kind in type(self).__mro__ if capability == "kernel" else ():
            if "kernel" in vars(kind):
                return False
            if vars(kind).keys() & {"update", "log_evidence", "marginal"}:
                return True
        return False

    def _only_parameter(self, capability: str) -> tuple[str, ...]:
        if len(self.parameters) > 1:
            raise self.lacks(capability)
        return self.parameters


Conjugate = ConjugateLikelihood[Any, Any]


@attrs.frozen(eq=False)
class ConjugateBound(BoundModel):
    """Updates the hyperparameters `start` study by study."""

    model: Conjugate
    historical: tuple[Study, ...]
    start: Hyper

    def at(self, discounts: Array, current: Sequence[Study] = ()) -> ConjugatePosteriors:
        prior = updated(self.model, self.start, self.historical, discounts)
        hyper = updated(self.model, prior, current)
        return ConjugatePosteriors(
            self.model, hyper, len(discounts) if discounts.ndim == 2 else None
        )

    def log_normalizer(self, discounts: Array) -> Values:
        return joint_log_evidence(self.model, self.start, self.historical, discounts)

    def condense(self, discounts: Array, current: Sequence[Study]) -> Array:
        return np.hstack([x.reshape(len(x), -1) for x in self.at(discounts, current).batch])

    def expand(self, rows: Array, current: Sequence[Study]) -> Posteriors:
        initial = self.model.initial()
        parts = np.split(rows, np.cumsum([np.size(single) for single in initial])[:-1], axis=1)
        pairs = zip(parts, initial, strict=True)
        hyper = type(initial)(*[np.array(part.reshape(-1, *np.shape(one))) for part, one in pairs])
        return ConjugatePosteriors(self.model, hyper, len(rows), True)

    def statistic(self, study: Study) -> tuple[float, float] | None:
        has_one = self.model.supports("additive_statistic")
        return self.model.additive_statistic(study) if has_one else None

    def kernel(self, study: Study | None = None) -> Kernel | None:
        model = self.model
        if not model.supports("kernel"):
            return None
        base = model.kernel(self.start)
        if study is None:
            return base
        # Beside so heavy a study the baseline rounds away, and takes none of its digits along.
        heavy = model.kernel(model.update(self.start, study, _HEAVY))
        added: list[Any] = [(x - y) / _HEAVY for x, y in zip(heavy, base, strict=True)]
        return type(base)(heavy[0] if base._fields[0] == "mean" else added[0], *added[1:])

    def only(self, kept: Sequence[int], fixed: Array) -> BoundModel:
        studies = tuple(self.historical[index] for index in kept)
        return ConjugateBound(self.model, studies, self.at(fixed).hyper)


@attrs.define(eq=False)
class ConjugatePosteriors(Posteriors):
    """Hyperparameters. `rows` is the length of their leading axis, which a field may still lack."""

    model: Conjugate
    hyper: Hyper
    rows: int | None = None
    _is_batched: bool = False

    @property
    def batch(self) -> Hyper:
        """The hyperparameters with that axis on every field. The evidence is faster without."""
        if not (self._is_batched or self.rows is None):
            self.hyper, self._is_batched = batched(self.model, self.hyper, self.rows), True
        return self.hyper

    def __getitem__(self, rows: int | slice | Array) -> ConjugatePosteriors:
        hyper = take(self.batch, rows)
        return ConjugatePosteriors(
            self.model, hyper, None if isinstance(rows, int) else len(hyper[0]), True
        )

    def given(self, studies: Sequence[Study]) -> Posteriors:
        return ConjugatePosteriors(self.model, updated(self.model, self.hyper, studies), self.rows)

    def log_evidence(self, studies: Sequence[Study], weight: float = 1.0) -> Values:
        weights = None if weight == 1 else np.full(len(studies), weight)
        return joint_log_evidence(self.model, self.hyper, studies, weights)

    def marginal(self, parameter: str) -> Distribution:
        return self.model.marginal(self.batch, parameter)

    def log_joint(self, parameters: Parameters) -> Values:
        return self.model.log_joint(self.batch, parameters)

    def draw(self, rng: np.random.Generator) -> dict[str, Values]:
        return self.model.draw(self.batch, rng)

    def predictives(self, planned: Study) -> dict[str, Distribution] | None:
        has_them = self.model.supports("predictive")
        return self.model.predictive(self.batch, planned) if has_them else None

    @property
    def is_proper(self) -> Values:
        return self.model.is_proper(self.hyper)

    @property
    def can_learn(self) -> Values:
        return self.model.can_learn(self.hyper)

    @property
    def error(self) -> float:  # type: ignore[override]
        return self.model.numerical_error


def updated(
    model: Conjugate, hyper: Hyper, studies: Sequence[Study], weights: Values = None
) -> Hyper:
    """`hyper` after the studies. The last axis of `weights` runs over them; None is full weight."""
    for index, study in enumerate(studies):
        weight: Values = 1.0 if weights is None else weights[..., index]
        if model.size(study) != 0 and (weights is None or np.count_nonzero(weight)):
            hyper = model.update(hyper, study, weight)
    return hyper


def joint_log_evidence(
    model: Conjugate, hyper: Hyper, studies: Sequence[Study], weights: Values = None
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


def batched(model: Conjugate, hyper: Hyper, size: int) -> Hyper:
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
