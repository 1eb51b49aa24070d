"""What a power prior and a fit have in common: distributions, predictions and draws."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, overload

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array, Values
from powerprior.basics.content import Printable
from powerprior.discounts.problem import Problem, Weighted
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError, unknown
from powerprior.fitting.conflict import ModelCheck, model_checks
from powerprior.fitting.heterogeneity import Heterogeneity
from powerprior.interfaces.bound import Posteriors
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import Study, study_index, study_names


class DataFrameLike(Protocol):
    """A pandas or polars data frame."""

    @property
    def columns(self) -> Any: ...


StudyLike: TypeAlias = Study | Mapping[str, Any]
StudiesLike: TypeAlias = StudyLike | Iterable[StudyLike] | DataFrameLike


@attrs.frozen(eq=False, repr=False)
class Discounts(Sequence[Distribution]):
    """Each historical study's discount, by position or by the study's label.

    A whole number is a label if some study has it, and otherwise a position. One that could be
    either, for two different studies, is refused: give the label as text.
    """

    _studies: tuple[Study, ...]
    _distributions: tuple[Distribution, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The studies' names, in order. One with no label is named by its place."""
        return study_names(self._studies)

    @overload
    def __getitem__(self, key: int | str) -> Distribution: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[Distribution, ...]: ...
    def __getitem__(self, key: int | str | slice) -> Distribution | tuple[Distribution, ...]:
        if isinstance(key, slice):
            return self._distributions[key]
        label = fields.as_label("a study", key)
        if isinstance(key, str) or not -len(self) <= key < len(self):
            return self._distributions[study_index(self._studies, label)]
        if label in self.names and self.names[key] != label:
            raise InputError(
                f"{key} is the label of one study and the position of another: give the label as "
                f"{label!r}, or the position as list(discounts)[{key}]"
            )
        return self._distributions[key]

    def __iter__(self) -> Iterator[Distribution]:
        return iter(self._distributions)

    def __reversed__(self) -> Iterator[Distribution]:
        return reversed(self._distributions)

    def __len__(self) -> int:
        return len(self._distributions)

    def __repr__(self) -> str:
        return repr(dict(zip(self.names, self._distributions, strict=True)))


@attrs.frozen(eq=False, repr=False)
class Marginals(Mapping[str, Distribution]):
    """Each parameter's distribution, by name."""

    _weighted: Weighted

    def __getitem__(self, name: str) -> Distribution:
        return self._weighted.marginal(self._weighted.problem.model.parameter(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._weighted.problem.model.parameters)

    def __len__(self) -> int:
        return len(self._weighted.problem.model.parameters)

    def __repr__(self) -> str:
        return repr(dict(self))


class JointDistribution(Printable, abc.ABC):
    """A distribution over the parameters and the discounts: a `PowerPrior` or a `Fit`.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> list(prior.parameters), round(prior.theta.mean(), 3), prior.discounts[0].mean()
        (['theta'], 0.33, 0.5)
    """

    problem: Problem

    @property
    @abc.abstractmethod
    def weighted(self) -> Weighted:
        """The weighted posteriors that everything else is computed from."""

    @abc.abstractmethod
    def _solved(self, problem: Problem) -> Weighted:
        """The answer of this one's discount rule to another problem."""

    def log_average(self, log_function: Callable[[Posteriors], Values]) -> tuple[float, float]:
        """Log of the mean, over the discounts, of a function of the posterior at each.

        It is integrated afresh, so the function may be largest where the discounts seldom are.

        Args:
            log_function: Takes the posteriors at a batch of discounts, and gives the log at each.

        Returns:
            The log of the mean, and an estimate of its absolute error.

        Raises:
            ImproperError: The prior is improper.
            ToleranceError: The numerical error cannot be brought within the tolerance.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> log, error = prior.log_average(lambda each: each.marginal("theta").logpdf(0.9))
            >>> round(float(log), 3), round(prior.theta.logpdf(0.9), 3)
            (-3.461, -3.461)
        """
        plain = self.weighted
        scaled = self._solved(attrs.evolve(self.problem, log_factor=log_function))
        if plain.log_evidence is None or scaled.log_evidence is None:
            raise self.problem.improper("this average over the discounts needs a proper baseline")
        return float(scaled.log_evidence - plain.log_evidence), scaled.error + plain.error

    @property
    def model(self) -> Model:
        """The model."""
        return self.problem.model

    @property
    def historical(self) -> tuple[Study, ...]:
        """The historical studies."""
        return self.problem.historical

    @property
    def theta(self) -> Distribution:
        """The distribution of the first parameter, with the discounts integrated out."""
        return self.weighted.marginal(self.model.parameters[0])

    @property
    def parameters(self) -> Mapping[str, Distribution]:
        """The distribution of each parameter, by name."""
        return Marginals(self.weighted)

    @property
    def discounts(self) -> Discounts:
        """The distribution of each study's discount, by position or label."""
        return Discounts(self.historical, self.weighted.discounts)

    @property
    def numerical_error(self) -> float:
        """An estimate of the largest error in the summary.

        It is absolute for discounts and the log evidence, and in SDs for a parameter. In a model
        with no conjugate prior that is theta: each other distribution has a `numerical_error` too.
        """
        return self.weighted.error

    @property
    @abc.abstractmethod
    def heterogeneity(self) -> Heterogeneity:
        """Whether the historical studies differ from each other by more than chance."""

    @property
    def model_checks(self) -> tuple[ModelCheck, ...]:
        """The model's tests of its own assumptions, in each study that came as patients' rows."""
        return model_checks(self.problem)

    def predictive(
        self, like: float | StudyLike | None = None, *, outcome: str | None = None, **size: object
    ) -> Distribution:
        """The distribution of a new study's outcome.

        Args:
            like: The new study's size in the model's unit, or a study whose design it copies.
            outcome: Which outcome, for a model that has several. The default is the first.
            **size: In place of `like`, the study's fields that are not random, such as `n=20`.

        Returns:
            The distribution, with the parameters and the discounts integrated out.

        Raises:
            InputError: A field is missing or not valid, or the outcome is unknown.
            ImproperError: This is an improper prior.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> prior.predictive(n=20).interval(0.9)
            (2.0, 12.0)
        """
        repeated = size if isinstance(like, Mapping | Study) else self.model.size_field in size
        if like is not None and repeated:
            raise InputError(f"give the new study once, got both {like!r} and {size}")
        read, plan = self.model.study, self.model.planned
        planned = read(like) if isinstance(like, Mapping | Study) else plan(like, **size)
        every = self.weighted.predictives(planned)
        if outcome is not None and outcome not in every:
            raise unknown("outcome", outcome, every)
        return every[outcome or next(iter(every))]

    def draws(self, size: int = 4000, *, seed: int = 0) -> dict[str, Array]:
        """Independent joint draws of the parameters and the discounts, laid out as one chain.

        Args:
            size: The number of draws.
            seed: The same seed gives the same draws.

        Returns:
            An array of shape (1, size) for each parameter and, with a history, one of shape (1,
            size, studies) under "discount". ArviZ reads that layout.

        Raises:
            InputError: `size` or `seed` is not a whole number, or `size` is 0.
            ImproperError: This is an improper prior.

        Examples:
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> {name: values.shape for name, values in prior.draws(1000).items()}
            {'theta': (1, 1000), 'discount': (1, 1000, 1)}
        """
        size = fields.as_count("size", fields.as_positive("size", size))
        rng = np.random.default_rng(fields.as_count("seed", seed))
        draws = self.weighted.draw(size, rng)
        return {name: np.asarray(values)[None] for name, values in draws.items()}

    def _columns(self, discounts: Values) -> Array:
        """Discounts as the user gives them, with a last axis that runs over the studies."""
        studies = len(self.historical)
        try:
            values = np.asarray(discounts)
        except ValueError:  # ragged
            values = np.asarray(None)
        if values.dtype.kind not in "iuf":
            raise InputError(f"a discount must be a number, got {discounts!r}")
        for value in values[~((values >= 0) & (values <= 1))]:
            fields.as_fraction("a discount", value)
        if studies <= 1 or values.ndim == 0:
            return values.astype(float)[..., None].repeat(studies, axis=-1)
        if values.shape[-1] not in (1, studies):
            raise InputError(
                f"the last axis of the discounts must have 1 or {studies} entries, one for each "
                f"historical study, got shape {values.shape}. For a grid of common discounts give "
                "a[:, None]."
            )
        return np.broadcast_to(values.astype(float), (*values.shape[:-1], studies))
