"""What a power prior and a fit have in common: distributions, predictions and draws."""

from __future__ import annotations

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

import attrs
import numpy as np

from powerprior import fields
from powerprior import hyper as hypers
from powerprior.arrays import Array, Values
from powerprior.discounts.problem import Problem
from powerprior.discounts.weighted import Weighted
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError
from powerprior.likelihood import Model, Study, study_index, study_names


class Printable:
    """Shows its text in a terminal and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(str(self))}</pre>"


@attrs.frozen(eq=False, repr=False)
class Discounts(Sequence[Distribution]):
    """Each historical study's discount, by position or by the study's label."""

    _studies: tuple[Study, ...]
    _distributions: tuple[Distribution, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return study_names(self._studies)

    @overload
    def __getitem__(self, key: int | str) -> Distribution: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[Distribution, ...]: ...
    def __getitem__(self, key: int | str | slice) -> Distribution | tuple[Distribution, ...]:
        return self._distributions[study_index(self._studies, key) if isinstance(key, str) else key]

    def __len__(self) -> int:
        return len(self._distributions)

    def __repr__(self) -> str:
        return repr(dict(zip(self.names, self._distributions, strict=True)))


@attrs.frozen(eq=False, repr=False)
class Marginals(Mapping[str, Distribution]):
    """Each parameter's distribution, by name."""

    _weighted: Weighted

    def __getitem__(self, name: str) -> Distribution:
        return self._weighted.marginal(self._weighted.model.parameter(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._weighted.model.parameters)

    def __len__(self) -> int:
        return len(self._weighted.model.parameters)

    def __repr__(self) -> str:
        return repr(dict(self))


class Belief(Printable, abc.ABC):
    """A distribution over the parameters and the discounts."""

    problem: Problem

    @property
    @abc.abstractmethod
    def weighted(self) -> Weighted:
        """The weighted hyperparameters that everything else is computed from."""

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

        It is absolute for discounts and the log evidence, and in SDs for a parameter.
        """
        return self.weighted.error

    def predictive(
        self, like: Any = None, *, outcome: str | None = None, **size: Any
    ) -> Distribution:
        """The distribution of a new study's outcome, such as `predictive(n=10)`.

        Give the study's fields that are not random, its size, or a study to be `like`.
        `outcome` picks among several, and defaults to the first.
        """
        model, weighted = self.model, self.weighted
        is_study = isinstance(like, Mapping | Study)
        planned = model.study(like) if is_study else model.planned(like, **size)
        limits = weighted.limits.get(model.parameters[0], (None, None))
        every = hypers.predictives(model, weighted.hyper, weighted.weights, planned, limits)
        return hypers.pick(every, outcome)

    def draws(self, size: int = 4000, *, seed: int = 0) -> dict[str, Array]:
        """Joint draws of each parameter and of `discount`, as one chain.

        A parameter has shape (1, size) and `discount` has shape (1, size, studies), which is the
        layout that ArviZ reads.
        """
        size = fields.as_count("size", fields.as_positive("size", size))
        rng = np.random.default_rng(fields.as_count("seed", seed))
        discounts = self.weighted.draw_discounts(size, rng)
        hyper = hypers.batched(self.model, self.problem.posterior_at(discounts), size)
        draws = self.model.draw(hyper, rng) | ({"discount": discounts} if self.historical else {})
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
