"""One trial under every combination of models and discounts."""

from __future__ import annotations

import collections
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import attrs

from powerprior import registry
from powerprior.basics.text import describe
from powerprior.comparing.common_scale import ModelInput, common_question, read_trial
from powerprior.comparing.rows import RowMaker
from powerprior.comparing.table import Comparison
from powerprior.discounts.independent import Fixed
from powerprior.discounts.interface import DiscountRule
from powerprior.effects.success import SuccessLike
from powerprior.errors import InputError
from powerprior.fitting.inputs import read_discount
from powerprior.fitting.joint import DataFrameLike
from powerprior.fitting.power_prior import DiscountLike, Fit, PowerPrior, fit
from powerprior.fitting.trial import Trial
from powerprior.interfaces.likelihood import Model
from powerprior.quadrature.interface import Quadrature
from powerprior.tables.inputs import omissions

T = TypeVar("T")

MOST_ROWS = 20_000
DEFAULT_DISCOUNTS = 0, 0.25, 0.5, 0.75, 1, "learned"


def sensitivity(
    trial: Trial | str | os.PathLike[str] | DataFrameLike,
    *,
    models: str | Model | Iterable[str | Model] | Mapping[str, str | Model],
    discounts: DiscountLike | Iterable[DiscountLike] | Mapping[str, DiscountLike] | None = None,
    success: SuccessLike | None = None,
    scale: str | None = None,
    parameter: str | None = None,
    tolerance: float | None = None,
    quadrature: str | Quadrature | None = None,
    seed: int | None = None,
) -> Comparison:
    """Analyse a trial under each model and each discount, in at most 20,000 rows.

    A model whose columns the table lacks reads it through a conversion. Its estimates and the rule
    are then still about the table's own parameter. A row that cannot be computed holds its reason.

    Args:
        trial: A `Trial`, or a file or data frame to make one from.
        models: Models or their names, as a list or by label.
        discounts: Numbers and rules, as a list or by label. Each serves every arm that has a
            history. The default is 0, 0.25, 0.5, 0.75, 1 and `Learned()`.
        success: A rule, which adds the probability of its claim and its verdict.
        scale: The scale of the estimate, for two arms. The default is the rule's, or a difference.
        parameter: Which parameter, for models that have several.
        tolerance: As in `fit`.
        quadrature: As in `fit`.
        seed: As in `fit`.

    Returns:
        A `ResultTable` with a row for each model and discount. With a rule, `verdict_changes` and
        `changes_along` say whether the verdict depends on them.

    Raises:
        InputError: The table cannot be read by one of the models, an option is not valid, the rule
            does not match the arms, or there would be too many rows.

    Examples:
        >>> import pandas as pd
        >>> data = {"source": ["historical", "current"], "events": [12, 9], "n": [40, 25]}
        >>> table = pp.sensitivity(pd.DataFrame(data), models="beta-binomial", discounts=[0, 1])
        >>> [round(estimate, 3) for estimate in table["estimate"]]
        [0.37, 0.328]
    """
    chosen = labelled("models", models, registry.model, model_labels)
    given = DEFAULT_DISCOUNTS if discounts is None else discounts
    rules = labelled("discounts", given, read_discount, _discount_labels)
    if len(chosen) * len(rules) > MOST_ROWS:
        raise InputError(
            f"{len(chosen)} models and {len(rules)} discounts make more than the limit of "
            f"{MOST_ROWS:,} rows"
        )
    options: dict[str, Any] = {"tolerance": tolerance, "quadrature": quadrature, "seed": seed}
    trial = trial if isinstance(trial, Trial) else Trial(trial)
    readings = read_trial(trial, chosen)
    first = next(iter(readings.values()))
    PowerPrior(first.model, **options)  # bad options are refused once, not in every row
    question = common_question(readings.values(), success, scale, parameter)
    for parameter in question.parameters:
        if not any(_knows(reading.source, parameter) for reading in readings.values()):
            first.source.parameter(parameter)  # a misspelt name is refused once too
    rows = []
    for model_label, reading in readings.items():
        assessor, fitter = RowMaker(question, reading), _Fitter(reading, options)
        for label, rule in rules.items():
            row = assessor.row(functools.partial(fitter.fits, rule))
            rows.append({"model": model_label, "discount": label} | row)
    table = Comparison.assemble("sensitivity", rows, ("discount", "model"), question, readings)
    uses = trial.use(*(reading.source for reading in readings.values()))
    return attrs.evolve(table, notes=(*table.notes, *omissions(uses)), tables=uses)


def _knows(model: Model, parameter: str | None) -> bool:
    try:
        return bool(model.parameter(parameter))
    except InputError:
        return False


class _Fitter:
    """Fits one reading's arms. An arm with no history is fitted once."""

    def __init__(self, reading: ModelInput, options: Mapping[str, Any]) -> None:
        self._reading, self._options = reading, options
        self._studies = functools.cache(reading.studies)
        self._latest: dict[str, Fit] = {}

    def fits(self, rule: DiscountRule) -> dict[str, Fit]:
        for arm in self._reading.arms:
            historical, current = self._studies(arm)
            if historical or arm not in self._latest:
                self._latest[arm] = fit(
                    self._reading.model,
                    historical=historical,
                    current=current,
                    discount=rule,
                    **self._options,
                )
        return dict(self._latest)


def labelled(
    name: str, given: Any, read: Callable[[Any], T], label: Callable[[list[T]], list[str]]
) -> dict[str, T]:
    """Entries by label, from a mapping, a list, or one alone. A repeated label gets a number."""
    entries = given.values() if isinstance(given, Mapping) else given
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        entries = [entries]
    entries = list(itertools.islice(entries, MOST_ROWS + 1))
    if not 0 < len(entries) <= MOST_ROWS:
        problem = f"has more than the limit of {MOST_ROWS:,} entries" if entries else "is empty"
        raise InputError(f"{name} {problem}")
    values = list(map(read, entries))
    labels = map(str, given) if isinstance(given, Mapping) else label(values)
    return dict(zip(_distinct(labels), values, strict=True))


def model_labels(models: list[Model]) -> list[str]:
    """Each model's name, with its baseline and constants if another model has the same name."""
    baselines = (attrs.asdict(m.baseline, recurse=False).items() for m in models)
    texts = [
        describe({k: v for k, v in own if v is not None} | m.constants)
        for m, own in zip(models, baselines, strict=True)
    ]
    pairs = [(m.name, text) for m, text in zip(models, texts, strict=True)]
    counts = collections.Counter(name for name, _ in set(pairs))
    return [f"{name} ({text})" if counts[name] > 1 else name for name, text in pairs]


def _discount_labels(rules: list[DiscountRule]) -> list[str]:
    return [f"{rule.discount:.10g}" if isinstance(rule, Fixed) else str(rule) for rule in rules]


def _distinct(labels: Iterable[str]) -> Iterator[str]:
    counts: collections.Counter[str] = collections.Counter()
    for label in labels:
        counts[label] += 1
        while counts[label] > 1:
            label = f"{label} #{counts[label]}"
            counts[label] += 1
        yield label
