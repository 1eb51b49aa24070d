"""A model built from one example, and what the laws share about it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array, Values
from powerprior.errors import UnsupportedError
from powerprior.interfaces import conjugate
from powerprior.interfaces.conjugate import Conjugate, Hyper
from powerprior.interfaces.example import Data, Example
from powerprior.interfaces.likelihood import Parameters
from powerprior.interfaces.prediction import drawn_simplex
from powerprior.interfaces.study import Study
from powerprior.testing.law import EXACT, Broken, Skip, agree, require

#: A weight with no special meaning, so that w, w squared and 1 - w all differ.
PART = 0.37
SIMULATIONS = 3000
_FLAGS = ("0", "1", "0.0", "1.0", "True", "False")
_LEVELS = np.array([0.05, 0.5, 0.95])


@attrs.frozen(eq=False, slots=False)
class Case:
    """Everything is built on first use, so that a fault shows in the law that meets it."""

    cls: type[Conjugate]
    #: The example, or why there is none.
    _example: Example | str

    @property
    def example(self) -> Example:
        if not isinstance(self._example, Example):
            raise Broken(self._example)
        return self._example

    def build(self, **changes: Any) -> Conjugate:
        return fields.build(self.cls, {**self.example.constants, **changes}, "model constant")

    @functools.cached_property
    def unfitted(self) -> Conjugate:
        """The model as a user has it, before it sees data."""
        return self.build(baseline=self.example.baseline)

    @functools.cached_property
    def studies(self) -> list[Study]:
        return [self.unfitted.study(data) for data in self.example.studies]

    @functools.cached_property
    def model(self) -> Conjugate:
        return self.unfitted.for_studies(self.studies)

    @functools.cached_property
    def default_model(self) -> Conjugate:
        """The model with its default baseline, which may be improper."""
        return self.build().for_studies(self.studies)

    @functools.cached_property
    def planned(self) -> Study:
        """The smallest study, in which a slip of one degree of freedom shows most."""
        return min(self.studies, key=lambda study: self.model.size(study) or 0)

    @functools.cached_property
    def informed(self) -> Hyper:
        return self.model.update(self.model.initial(), self.studies[0], PART)

    @functools.cached_property
    def priors(self) -> dict[str, Hyper]:
        """Proper hyperparameters, from vague to well informed, by description."""
        baseline = f"baseline {dict(self.example.baseline)}"
        return {
            baseline: self.model.initial(),
            f"{baseline} after {self.studies[0]} at weight {PART}": self.informed,
            f"{baseline} after all studies": self.after(self.model.initial(), *self.studies),
        }

    def steps(self, weights: Sequence[float]) -> Iterator[tuple[str, Hyper, Study, float]]:
        """Every prior with every study and weight, and the words for them."""
        for words, hyper in self.priors.items():
            for study in self.studies:
                for weight in weights:
                    yield f"{words}; {study} at weight {weight}", hyper, study, weight

    def after(self, hyper: Hyper, *studies: Study, weights: Values = None) -> Hyper:
        weights = None if weights is None else np.asarray(weights, float)
        return conjugate.updated(self.model, hyper, studies, weights)

    def simplex(self, hyper: Hyper) -> tuple[str, ...]:
        """The parameters that add to 1 in draws."""
        return drawn_simplex(self.model, conjugate.ConjugatePosteriors(self.model, hyper, 1))

    def draws(self, hyper: Hyper, size: int, seed: int = 0) -> dict[str, Array]:
        batch = conjugate.batched(self.model, hyper, size)
        return self.model.draw(batch, np.random.default_rng(seed))

    @functools.cached_property
    def points(self) -> dict[str, Array]:
        """A few values of the parameters that no study of the example rules out."""
        vague = self.after(self.informed, *self.studies, weights=[1e-6] * len(self.studies))
        return self.draws(vague, 7)

    @property
    def range_moves(self) -> bool:
        """Whether data change the values that a parameter can take, as a uniform's do."""
        model, rng = self.model, np.random.default_rng(3)
        studies = [model.simulate(point, self.planned, rng) for point in self.each_point()]
        pair = model.initial(), self.after(model.initial(), *studies, *self.studies)
        return any(
            len({model.marginal(h, k).support() for h in pair}) > 1 for k in model.parameters
        )

    def each_point(self) -> list[dict[str, float]]:
        return rows(self.points)

    def lacks(self, capability: str) -> str | None:
        """Why the model does not provide the capability with this example's constants."""
        model, point, planned = self.model, self.each_point()[0], self.planned
        if not model.supports(capability):
            return f"the model does not provide {capability}"
        arguments = {
            "sampling": (point, planned),
            "simulate": (point, planned, np.random.default_rng(0)),
            "kernel": (self.informed,),
            "predictive": (self.informed, planned),
            "moment_size": (point[model.parameters[0]], 1e-6),
            "fisher_information": (point[model.parameters[0]],),
        }.get(capability, (planned,))
        try:
            getattr(model, capability)(*arguments)
        except UnsupportedError as error:
            return str(error)
        return None

    def needs(self, capability: str) -> None:
        if reason := self.lacks(capability):
            raise Skip(reason)

    @property
    def observations(self) -> tuple[Data, range]:
        """The example's raw observations, and their row numbers."""
        if not self.model.supports("from_observations"):
            raise Skip("the model does not provide from_observations")
        if self.example.observations is None:
            raise Skip("the example has no observations")
        columns = self.example.observations[0]
        count = len(columns[self.model.observation_fields[0]])
        require(count > 1, "the example needs two or more observations")
        return columns, range(count)

    def observed(self, chosen: Sequence[int], replaced: Data | None = None) -> Any:
        """The study made of some raw observations, or of one with some fields replaced."""
        columns = {k: [v[row] for row in chosen] for k, v in self.observations[0].items()}
        return self.model.study(columns | {k: [value] for k, value in (replaced or {}).items()})

    @property
    def flags(self) -> list[str]:
        """The columns of the raw observations that hold only 0 and 1."""
        columns = self.observations[0]
        return [name for name in columns if all(str(x) in _FLAGS for x in columns[name])]

    def with_outcome(self, value: Any) -> Study:
        """The planned study, with this value in its one outcome field."""
        return attrs.evolve(self.planned, **{self.model.outcome_fields[0]: value})

    @functools.cached_property
    def simulations(self) -> tuple[dict[str, Array], list[Study]]:
        """Parameters drawn from the baseline, and a study simulated at each."""
        truth, rng = self.draws(self.model.initial(), SIMULATIONS, 1), np.random.default_rng(2)
        return truth, [self.model.simulate(point, self.planned, rng) for point in rows(truth)]

    def same_belief(self, found: Hyper, expected: Hyper, model: Conjugate | None = None) -> None:
        """Compare hyperparameters by what they mean, since their form is the plugin's own."""
        model = model or self.model
        require(model.is_proper(found) == model.is_proper(expected), "only one result is proper")
        if not model.is_proper(expected):
            return
        for name in model.parameters:
            quantiles, wanted = (model.marginal(h, name).ppf(_LEVELS) for h in (found, expected))
            agree(f"a quantile of {name}", quantiles, wanted, EXACT * np.ptp(wanted))
        if model == self.model:
            joint, wanted = (model.log_joint(h, self.points) for h in (found, expected))
            agree("the joint log density", joint, wanted, EXACT * (1 + np.abs(wanted)))


def rows(columns: Parameters) -> list[dict[str, float]]:
    table = np.column_stack(list(columns.values())).tolist()
    return [dict(zip(columns, row, strict=True)) for row in table]


def stacked(each: Sequence[Hyper]) -> Hyper:
    """Single hyperparameters as one batch."""
    return type(each[0])(*map(np.array, zip(*each, strict=True)))


def with_each_number(data: Data, number: Any) -> Iterator[dict[str, Any]]:
    """Copies of `data`, each with `number` in place of one field's first number."""
    for name, value in data.items():
        changed = _with_first_number(value, number)
        if changed is not None:
            yield {**data, name: changed}


def _with_first_number(value: Any, number: Any) -> Any:
    """`value` with its first number replaced, or None if it does not start with one."""
    if isinstance(value, Mapping | list | tuple | np.ndarray) and len(value):
        copy: Any = dict(value) if isinstance(value, Mapping) else list(value)
        first = next(iter(copy)) if isinstance(copy, dict) else 0
        copy[first] = _with_first_number(copy[first], number)
        return None if copy[first] is None else copy
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    return number if is_number else None
