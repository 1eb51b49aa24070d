"""One analysis as one row of a table, and the table that such rows make."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.borrowing import Borrowing, at_one_discount
from powerprior.contrasts import Arm, contrast, error_of, marginal_of
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError, PowerPriorError, UnsupportedError
from powerprior.power_prior import Fit
from powerprior.readings import Reading, original
from powerprior.result_table import Cell, ResultTable
from powerprior.scales import Scale, as_scale
from powerprior.success import Success
from powerprior.text import number

_COLUMNS = (
    *("estimate", "sd", "lower", "median", "upper", "probability", "verdict"),
    *("mean_discount", "ess", "ess_unit", "variance_ratio", "numerical_error"),
    *("conversion", "fair", "caution", "reason"),
)
_HIDDEN = "sd", "median", "ess_unit", "variance_ratio", "conversion", "caution"
_ESTIMATES = "estimate", "lower", "upper"


@attrs.frozen
class Question:
    """What every row answers: the quantity to estimate, and the rule, if there is one."""

    success: Success | None
    #: None for one arm.
    scale: Scale | None
    parameter: str | None

    @classmethod
    def of(cls, arms: int, success: Any, scale: str | None, parameter: str | None) -> Question:
        """The rule's first criterion sets the quantity, unless a scale is given."""
        if arms == 1 and scale is not None:
            raise InputError(f"the scale {scale!r} needs a treatment arm and a control arm")
        if success is None:
            return cls(None, as_scale(scale or "difference") if arms == 2 else None, parameter)
        criteria = Success.read(success).criteria
        rule = Success.read(
            [c.to_dict() | {"parameter": c.parameter or parameter} for c in criteria]
        )
        if rule.arms != arms:
            needs = "has no scale, so it takes one arm" if arms == 2 else "needs two arms"
            raise InputError(f"the rule {rule} {needs}, and there are data for {arms}")
        first = rule.criteria[0]
        return cls(rule, as_scale(scale) if scale else first.scale, parameter or first.parameter)

    @property
    def subject(self) -> str:
        """The estimated quantity as text."""
        return self.scale.written(self.parameter) if self.scale else self.parameter or "theta"

    @property
    def parameters(self) -> set[str | None]:
        """Every parameter that the question names."""
        criteria = self.success.criteria if self.success else ()
        return {self.parameter, *(criterion.parameter for criterion in criteria)}


@attrs.frozen(eq=False, slots=False)
class Assessor:
    """Turns fits of one reading into rows, and keeps what those rows share."""

    question: Question
    reading: Reading
    _arms: dict[str, tuple[Fit, Arm]] = attrs.field(factory=dict, init=False)
    _unborrowed: dict[str, float | None] = attrs.field(factory=dict, init=False)

    def row(self, fits: Callable[[], Mapping[str, Fit]]) -> dict[str, Any]:
        """The figures of the fits that `fits` gives for each arm, or the reason for having none."""
        row = dict(self._blank)
        try:
            return row | self._figures(fits(), row["caution"])
        except PowerPriorError as error:
            return row | {"reason": str(error)}

    @functools.cached_property
    def _blank(self) -> dict[str, Any]:
        conversion, doubts = self.reading.conversion, self.reading.doubts
        row = dict.fromkeys(_COLUMNS)
        if conversion:
            caution = "; ".join(doubts) or None
            row |= {"conversion": conversion.name, "fair": not doubts, "caution": caution}
        return row

    def _figures(self, fits: Mapping[str, Fit], caution: str | None) -> dict[str, Any]:
        question, rule = self.question, self.question.success
        arms: dict[str, Any] = {name: self._arm(name, fit) for name, fit in fits.items()}
        errors = [fit.numerical_error for fit in fits.values()]
        row: dict[str, Any] = {}
        verdict = rule.evaluate(**arms) if rule else None
        effect: Distribution
        if verdict and verdict.rule.criteria[0].subject == question.subject:
            effect = verdict.effects[0]
        elif question.scale:
            effect = contrast(**arms, scale=question.scale, parameter=question.parameter)
        else:
            effect = marginal_of(next(iter(arms.values())), question.parameter)
        figures = (None if math.isnan(value) else value for value in effect.figures)
        row |= zip(_COLUMNS, figures, strict=False)
        errors.append(error_of(effect))
        if verdict:
            errors.append(verdict.numerical_error)
            row |= {"probability": verdict.probability, "verdict": verdict.met}
            if len(verdict.probabilities) > 1:
                row |= {f"probability_{k}": p for k, p in enumerate(verdict.probabilities, 1)}
            if abs(min(verdict.surpluses)) < max(errors):
                close = "the numerical error could change the verdict"
                row["caution"] = "; ".join(filter(None, [caution, close]))
        for place, (name, fit) in enumerate(fits.items()):
            if place == 0 or fit.historical:
                prefix = f"{name}_" if place else ""
                row |= {prefix + k: v for k, v in self._borrowing(name, fit, arms[name]).items()}
        return row | {"numerical_error": max(errors)}

    def _arm(self, name: str, fit: Fit) -> Arm:
        """The fit, or the original parameter's distribution if its data were converted."""
        conversion, source = self.reading.conversion, self.reading.source
        if conversion is None:
            return fit
        if name not in self._arms or self._arms[name][0] is not fit:
            if {source.parameter(p) for p in self.question.parameters} != {source.parameters[0]}:
                raise UnsupportedError(
                    f"the conversion {conversion.name!r} gives only {source.parameters[0]!r}"
                )
            self._arms[name] = fit, original(conversion, fit.theta)
        return self._arms[name][1]

    def _borrowing(self, name: str, fit: Fit, arm: Arm) -> dict[str, Any]:
        conversion, data = self.reading.conversion, self.reading.arms[name]
        parameter = fit.model.parameter(None if conversion else self.question.parameter)
        with np.errstate(all="ignore"):
            if name not in self._unborrowed:
                alone = at_one_discount(fit.problem, 0.0, parameter)
                without = None if alone is None else float(original(conversion, alone)._var())
                self._unborrowed[name] = without
            variance = float(marginal_of(arm, parameter)._var())
        borrowed = Borrowing.between(data, self._unborrowed[name], variance)
        means = [float(discount.mean()) for discount in fit.discounts]
        unborrowed = borrowed.borrowed is not None and not any(means)  # exactly 0, not rounding
        return {
            "mean_discount": statistics.fmean(means) if means else None,
            "ess": 0.0 if unborrowed else borrowed.borrowed,
            "ess_unit": borrowed.unit,
            "variance_ratio": borrowed.variance_ratio,
        }


@attrs.frozen(repr=False, kw_only=True)
class Comparison(ResultTable):
    """Analyses of one question, a row for each.

    Attributes:
        success: The rule behind `probability` and `verdict`, or None.
        changes_along: The columns in which a change alone can change the verdict.
    """

    success: Success | None
    changes_along: tuple[str, ...]

    @classmethod
    def assemble(
        cls,
        kind: str,
        rows: list[dict[str, Any]],
        choices: tuple[str, ...],
        question: Question,
        readings: Mapping[str, Reading],
    ) -> Comparison:
        """From rows whose columns `choices` say what varies between them."""
        along = tuple(choice for choice in choices if _changes(rows, choices, choice))
        first = next(iter(readings.values())).source
        subject = first.meaning if question.subject == "theta" else question.subject
        title = f"Posterior mean and 95% interval of {subject}"
        notes = _verdict_notes(rows, along) if question.success else []
        notes += _size_notes(rows) + _conversion_notes(readings)
        hidden = set(_HIDDEN) | {f"treatment_{name}" for name in _HIDDEN}
        if not any(row["ess"] is not None for row in rows):
            hidden -= {"variance_ratio"}
        last = ("numerical_error", "conversion", "fair", "caution", "reason")
        names = sorted(dict.fromkeys(k for row in rows for k in row), key=last.__contains__)
        return cls.of(
            kind,
            ({name: row.get(name) for name in names} for row in rows),
            title=title + (f"; success if {question.success}" if question.success else ""),
            notes=notes,
            hidden=sorted(hidden),
            success=question.success,
            changes_along=along,
        )

    @property
    def verdict_changes(self) -> bool | None:
        """Whether the rows disagree. None if there is no rule, or no row has a verdict."""
        verdicts = set(self["verdict"]) - {None}
        return len(verdicts) > 1 if verdicts else None

    def shown(self, column: str, row: Mapping[str, Cell]) -> str:
        cell, sd = row[column], row["sd"]
        if column == "verdict" and cell is not None:
            return "met" if cell else "not met"
        if column in _ESTIMATES and isinstance(cell, float) and isinstance(sd, float):
            return number(cell, sd)
        return super().shown(column, row)

    def to_dict(self) -> dict[str, Any]:
        """The table, the rule and whether its verdict changes, as plain dictionaries and lists."""
        return super().to_dict() | {
            "success": self.success and str(self.success),
            "verdict_changes": self.verdict_changes,
            "changes_along": list(self.changes_along),
        }


def _changes(rows: list[dict[str, Any]], choices: tuple[str, ...], choice: str) -> bool:
    """Whether two rows that differ only in `choice` have different verdicts."""
    seen = {
        (tuple(row[name] for name in choices if name != choice), row["verdict"]) for row in rows
    }
    return any(verdict and (others, False) in seen for others, verdict in seen)


def _verdict_notes(rows: list[dict[str, Any]], along: tuple[str, ...]) -> list[str]:
    verdicts = [row["verdict"] for row in rows if row["verdict"] is not None]
    fair = {row["verdict"] for row in rows if row["fair"] is not False} - {None}
    count = f"the rule is met in {sum(verdicts)} of {len(verdicts)} rows"
    notes = []
    if len(set(verdicts)) > 1:
        choices = " and".join(f" with the {choice.replace('_', ' ')}" for choice in along)
        notes.append(f"The verdict changes{choices}: {count}.")
        if len(fair) == 1:
            notes.append("It changes only in rows whose conversion is not fair to these data.")
    elif verdicts:
        notes.append(f"The verdict does not change: {count}.")
    if len(verdicts) < len(rows):
        notes.append(f"{len(rows) - len(verdicts)} of {len(rows)} rows could not be computed.")
    close = [str(k) for k, row in enumerate(rows, 1) if "numerical" in (row["caution"] or "")]
    if close:
        notes.append(f"The numerical error could change the verdict in row {', '.join(close)}.")
    return notes


def _size_notes(rows: list[dict[str, Any]]) -> list[str]:
    units = dict.fromkeys(row["ess_unit"] for row in rows if row["ess"] is not None)
    notes = []
    if units:
        notes.append(
            f"ess is the effective sample size borrowed, in {' or '.join(units)}, "
            "by the ratio of posterior variances."
        )
    if any(row["ess"] is None and row["reason"] is None for row in rows):
        notes.append(
            "An effective sample size needs the current study's size, and a finite variance "
            "without borrowing. Where one is missing it is left blank."
        )
    return notes


def _conversion_notes(readings: Mapping[str, Reading]) -> list[str]:
    notes: dict[str, list[str]] = {}
    for label, reading in readings.items():
        if reading.conversion:
            doubts = (f"{doubt} in {_few(names)}" for doubt, names in reading.doubts.items())
            note = (
                f"the conversion {reading.conversion.name!r}, with results on the "
                f"{reading.source.meaning}. {reading.conversion.description}"
            )
            note += f" Not fair here: {'; '.join(doubts)}." if reading.doubts else ""
            notes.setdefault(note, []).append(label)
    return [f"{_few(labels)}: {note}" for note, labels in notes.items()]


def _few(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 6 else f"{names[0]} and {len(names) - 1} others"
