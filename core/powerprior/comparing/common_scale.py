"""How several models come to read one trial, and to report on one parameter."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from powerprior import registry
from powerprior.basics.arrays import Array, Values
from powerprior.basics.scales import Scale
from powerprior.comparing.one_effect import require_one_effect, require_same_interactions
from powerprior.discounts.problem import Problem
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Mixture
from powerprior.effects.question import Question
from powerprior.effects.success import Success
from powerprior.errors import InputError, UndefinedError
from powerprior.fitting.inputs import read_studies
from powerprior.fitting.trial import Trial
from powerprior.interfaces.conversion import Conversion
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import Study, study_names

#: Two models' estimates from one study count as equal within this share, which allows for rounding.
_SAME = 1e-3
_NEGLIGIBLE = 1e-12
_Map = Callable[[Distribution], Distribution]


@attrs.frozen(eq=False, slots=False)
class ModelInput:
    """A model, and each arm's data as the user gave them. `conversion` lies between the two."""

    model: Model
    arms: Mapping[str, Problem]
    conversion: Conversion | None = None

    @property
    def source(self) -> Model:
        """The model whose parameter and unit the results are given in."""
        return next(iter(self.arms.values())).model

    def studies(self, arm: str) -> tuple[tuple[Study, ...], tuple[Study, ...]]:
        """One arm's historical and current studies, as `model` takes them."""
        data, conversion = self.arms[arm], self.conversion
        if conversion is None:
            return data.historical, data.current

        def converted(studies: Sequence[Study], source: str) -> tuple[Study, ...]:
            records = [{**conversion.convert(study), "study": study.study} for study in studies]
            return read_studies(self.model, records, source)

        current = [study for study in data.current if data.model.size(study) != 0]
        return converted(data.historical, "historical"), converted(current, "current")

    @functools.cached_property
    def doubts(self) -> dict[str, list[str]]:
        """Each way in which the conversion is unfair to the data, with the studies concerned."""
        found: dict[str, list[str]] = {}
        for arm, data in self.arms.items():
            suffix = "" if arm == "control" else f" ({arm})"
            names = [*study_names(data.historical), *["the current study"] * len(data.current)]
            for name, study in zip(names, data.historical + data.current, strict=True):
                doubt = self.conversion and self.conversion.doubt(study)
                if doubt and data.model.size(study) != 0:
                    found.setdefault(doubt, []).append(name + suffix)
        return found


def original(conversion: Conversion | None, distribution: Distribution) -> Distribution:
    """A distribution of the converted model's parameter, as one of the original parameter."""
    return distribution if conversion is None else _mapped(conversion.original, distribution)


def confined(distribution: Distribution, scale: Scale) -> Distribution:
    """A stand-in for a bounded parameter, less a negligible tail beyond the scale's domain."""
    highest = scale.ends[1]
    if distribution.support()[1] <= highest:
        return distribution
    top = float(distribution.isf(_NEGLIGIBLE))
    if not top < highest:
        raise UndefinedError(
            f"the scale {scale.name!r} needs values up to {highest:g}, and this model puts a "
            f"probability of {distribution.sf(highest):.1g} above that"
        )
    return _mapped(functools.partial(_Capped, top=top), distribution)


@attrs.frozen(eq=False, repr=False)
class _Capped(Distribution):
    base: Distribution
    top: float

    def support(self) -> tuple[float, float]:
        return self.base.support()[0], self.top

    def _logpdf(self, x: Values) -> Values:
        return self.base.unchecked.logpdf(x)

    def _cdf(self, x: Values) -> Values:
        return self.base.unchecked.cdf(x)

    def _sf(self, x: Values) -> Values:
        return self.base.unchecked.sf(x)

    def _mean(self) -> Values:
        return self.base.unchecked.mean()

    def _var(self) -> Values:
        return self.base.unchecked.var()


def _mapped(function: _Map, distribution: Distribution) -> Distribution:
    if not isinstance(distribution, Mixture):
        return function(distribution)
    # Each component has its quantiles in closed form, and a mixture does not.
    components = function(distribution.components)
    if components is distribution.components:
        return distribution
    # A moment that diverged before the map is not known after it, unless the range is bounded.
    unknown = distribution.limits != (None, None) and np.isinf(components.support()).any()
    select = functools.partial(_mapped_at, function, distribution)
    return Mixture(select, distribution.weights, (np.nan, np.nan) if unknown else (None, None))


def _mapped_at(function: _Map, mixture: Mixture, indices: Array | slice) -> Distribution:
    return function(mixture.select(indices))


def read_trial(trial: Trial, models: Mapping[str, Model]) -> dict[str, ModelInput]:
    """Each model's reading of the trial. Models that cannot share a scale are refused."""
    columns = {model.name: trial.columns(model) for model in models.values()}

    def reads_itself(model: Model) -> bool:
        # Patient rows suit many models: zeros and ones would pass for normal measurements.
        own, sources = trial.columns(model), (each.source for each in _conversions_to(model))
        borrows = any(own <= columns.get(source, frozenset()) for source in sources)
        return bool(own) and (bool(model.constants) or not borrows)

    direct = {name: _direct(trial, model) for name, model in models.items() if reads_itself(model)}
    direct = on_one_scale(direct)
    plain = [reading for reading in direct.values() if reading.conversion is None]
    return {
        name: direct.get(name) or _converted(trial, model, plain) for name, model in models.items()
    }


def common_question(
    readings: Iterable[ModelInput], success: Any, scale: str | None, parameter: str | None
) -> Question:
    """What is asked of all. A regression beside two separate arms is compared on its ratio."""
    first, *others = every = list(readings)
    arms = max(len(reading.arms) for reading in every)
    whole = [reading.source for reading in every if reading.source.holds_both_arms]
    if not (whole and others):
        return Question.about(first.source, len(first.arms), success, scale, parameter)
    if arms == 2 and success is None:
        scale = scale or (getattr(whole[0], "ratio", None) or "difference").replace(" ", "-")
    has_scale = scale or (success is not None and Success.read(success).arms == 2)
    question = Question.of(2 if has_scale else arms, success, scale, parameter)
    own = question.within(whole[0])  # refuses a scale once, and not in every row
    for name in {whole[0].parameter(each) for each in own.parameters}:
        require_same_interactions(whole, whole[0].ratio_term(name) or name, arms == 2)
    return question


def on_one_scale(readings: Mapping[str, ModelInput]) -> dict[str, ModelInput]:
    """Name the conversion where one model's data are another's converted, or check the scale."""
    distinct = {reading.model.name: reading for reading in readings.values()}.values()
    named = {label: _recognized(reading, distinct) for label, reading in readings.items()}
    for (label, first), (other_label, other) in itertools.pairwise(named.items()):
        if first.source.holds_both_arms or other.source.holds_both_arms:
            require_one_effect({label: first.source, other_label: other.source})
        elif not _same_scale(first, other):
            raise InputError(
                f"{label!r} ({first.model.meaning}) and {other_label!r} ({other.model.meaning}) "
                "cannot share a scale: their data give different estimates. Give sensitivity a "
                "table with one model's columns, and a conversion makes the other's"
            )
    return named


def _recognized(reading: ModelInput, others: Iterable[ModelInput]) -> ModelInput:
    for candidate in _candidates(reading.model, others):
        with contextlib.suppress(InputError):
            if _close(_numbers(candidate), _numbers(reading)):
                return candidate
    return reading


def _candidates(model: Model, sources: Iterable[ModelInput]) -> list[ModelInput]:
    """The model's readings of other models' data, by each conversion that there is."""
    return [
        ModelInput(model, source.arms, conversion())
        for source in sources
        for conversion in _conversions_to(model)
        if conversion.source == source.model.name
    ]


def _conversions_to(model: Model) -> list[type[Conversion]]:
    every = registry.registry().classes("conversion").values()
    return [conversion for conversion in every if conversion.target == model.name]


def _numbers(reading: ModelInput) -> list[float]:
    studies = [study for arm in reading.arms for part in reading.studies(arm) for study in part]
    return [x for study in studies for v in reading.model.data(study).values() for x in np.ravel(v)]


def _same_scale(first: ModelInput, second: ModelInput) -> bool:
    quantities = {(each.source.name, each.source.parameters[0]) for each in (first, second)}
    return len(quantities) == 1 or _close(_estimates(first), _estimates(second))


def _estimates(reading: ModelInput) -> list[float | None]:
    """Each current study's own estimate. The history's too if those are all 0, as on any scale."""
    current, historical = (
        [
            data.model.observed(study)
            for data in reading.arms.values()
            for study in getattr(data, source)
            if data.model.size(study) != 0
        ]
        for source in ("current", "historical")
    )
    return current if any(current) else current + historical


def _close(first: Sequence[float | None], second: Sequence[float | None]) -> bool:
    ours, theirs = np.array(first, float), np.array(second, float)
    return 0 < len(ours) == len(theirs) and np.allclose(ours, theirs, _SAME, 0, equal_nan=True)


def _direct(trial: Trial, model: Model) -> ModelInput:
    arms, shaped = {}, trial.shaped(model)
    for arm in ("control", "treatment"):
        historical, current = (trial.studies(model, s, arm) for s in ("historical", "current"))
        if historical and not current:
            trial.current(model, arm)  # refuses, unless they are a single-arm trial's controls
        if historical or current:
            arms[arm] = Problem(shaped.for_studies(historical + current), historical, current)
    if not arms:
        raise InputError("the table has no current study")
    return ModelInput(shaped, arms)


def _converted(trial: Trial, model: Model, direct: list[ModelInput]) -> ModelInput:
    """By a conversion from a model in the comparison, or else from any that reads the table."""
    for candidate in _candidates(model, direct):
        return candidate
    names = [conversion.source for conversion in _conversions_to(model)]
    sources, faults = [], []
    for name in sorted({name for name in names if name in registry.models()}):
        try:
            if trial.matches(name):
                sources.append(_direct(trial, registry.model(name)))
        except InputError as error:
            faults.append(error)
    sources = [source for source in sources if all(_same_scale(source, d) for d in direct)]
    if len(sources) == 1:
        return _candidates(model, sources)[0]
    if sources:
        choices = " or ".join(repr(source.model.name) for source in sources)
        raise InputError(
            f"{model.name!r} could convert the table as data of {choices}: "
            "add the one that you mean to the models"
        )
    if faults and not direct:
        raise faults[0]
    if not direct:
        trial.studies(model, "current")  # refuses, and names the columns that are missing
    own = "; or ".join(", ".join(layout.required) for layout in model.layouts(()))
    raise InputError(
        f"{model.name!r} cannot be put on the scale of this table: its own columns are missing "
        f"({own}), and it converts the data of {', '.join(map(repr, names)) or 'no other model'}"
    )
