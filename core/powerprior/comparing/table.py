"""The table of analyses, and what it says about their verdicts."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import attrs

from powerprior.basics.result_table import Cell, ResultTable
from powerprior.basics.text import number
from powerprior.comparing.common_scale import ModelInput
from powerprior.comparing.rows import CLOSE, IS_CLOSE
from powerprior.effects.question import Question
from powerprior.effects.success import Success, shown_probability
from powerprior.fitting.summary import external
from powerprior.tables.inputs import TableUse

_HIDDEN = (
    *("sd", "median", "conversion", "caution"),
    *("ess_method", "ess_unit", "ess_by_variance_ratio", "variance_ratio"),
)
_LAST = "numerical_error", "conversion", "fair", "caution", "reason"


@attrs.frozen(repr=False, kw_only=True)
class Comparison(ResultTable):
    """Analyses of one question, a row for each.

    Attributes:
        success: The rule behind `probability` and `verdict`, or None.
        changes_along: The columns in which a change alone can change the verdict.
        subject: What the rows estimate, in words.
        tables: How much of each table of the trial was used.
    """

    success: Success | None
    changes_along: tuple[str, ...]
    subject: str
    tables: tuple[TableUse, ...] = ()

    @classmethod
    def assemble(
        cls,
        kind: str,
        rows: list[dict[str, Any]],
        choices: tuple[str, ...],
        question: Question,
        readings: Mapping[str, ModelInput],
    ) -> Comparison:
        """From rows whose columns `choices` say what varies between them."""
        first = next(iter(readings.values())).source
        subject = first.meaning if question.subject == "theta" else question.subject
        rule = question.success
        if all(reading.source.holds_both_arms for reading in readings.values()):
            own, rule = question.within(first).parameter, question.within(first).success
            subject = first.parameter_name(own) if own else f"{subject} of {first.parameters[0]}"
        title = f"Posterior mean and 95% interval of {subject}"
        notes = _verdict_notes(rows, choices) if question.success else []
        if failed := sum(row["reason"] is not None for row in rows):
            notes.append(f"{failed} of {len(rows)} rows could not be computed.")
        hidden = set(_HIDDEN) | {f"treatment_{name}" for name in _HIDDEN}
        means = [row["estimate"] for row in rows if row["reason"] is None]
        if any(mean is None or math.isinf(mean) for mean in means):
            hidden -= {"median"}
            notes.append("Where the estimate is inf or blank the tails are too heavy for a mean.")
        notes += _size_notes(rows) + _conversion_notes(readings) + _remarks(readings)
        notes += [each.text for each in external(next(iter(readings.values())).arms.values())]
        if not any(row["ess"] is not None for row in rows):
            hidden -= {"variance_ratio"}
        if len(_distinct(rows, "ess_method")) > 1:
            hidden -= {"ess_method"}
        names = sorted(dict.fromkeys(k for row in rows for k in row), key=_LAST.__contains__)
        names = [name for name in names if name != IS_CLOSE]
        return cls.of(
            kind,
            ({name: row.get(name) for name in names} for row in rows),
            title=title + (f"; success if {rule}" if rule else ""),
            notes=notes,
            hidden=sorted(hidden),
            labels=tuple(name for name in rows[0] if name in choices),
            success=question.success,
            changes_along=_along(rows, choices),
            subject=subject,
        )

    @property
    def verdict_changes(self) -> bool | None:
        """Whether the rows disagree. None if there is no rule, or no row has a verdict."""
        verdicts = set(self["verdict"]) - {None}
        return len(verdicts) > 1 if verdicts else None

    @functools.cached_property
    def _decimals(self) -> int | None:
        """One number of decimals for effects around zero, where significant digits would vary."""
        width = min(filter(None, map(_width, self)), default=0)
        around_zero = any(float(row["lower"] or 0) < 0 < float(row["upper"] or 0) for row in self)
        if not (around_zero and 1e-5 < width < 1e6):
            return None
        return max(0, 2 - math.floor(math.log10(width / 4)))

    def shown(self, column: str, row: Mapping[str, Cell]) -> str:
        cell = row[column]
        if column == "verdict" and cell is not None:
            return "met" if cell else "not met"
        if column == "log_evidence" and cell is not None:
            return f"{cell:.3f}"
        if column.startswith("probability") and isinstance(cell, float) and self.success:
            levels = [criterion.probability for criterion in self.success.criteria]
            return shown_probability(cell, min(levels, key=lambda level: abs(level - cell)))
        if column in ("estimate", "lower", "median", "upper") and isinstance(cell, float):
            if self._decimals is None or not abs(cell) < 1e6:
                return number(cell, _width(row) / 4)
            text = f"{cell:.{self._decimals}f}"
            return text if float(text) else number(cell)
        return super().shown(column, row)

    def to_dict(self) -> dict[str, Any]:
        """The table, the rule and whether its verdict changes, as plain dictionaries and lists."""
        return super().to_dict() | {
            "success": self.success and str(self.success),
            "verdict_changes": self.verdict_changes,
            "changes_along": list(self.changes_along),
            "tables": [use.to_dict() for use in self.tables],
        }


def _width(row: Mapping[str, Cell]) -> float:
    return float(row["upper"] or 0) - float(row["lower"] or 0)


def _along(rows: list[dict[str, Any]], choices: tuple[str, ...]) -> tuple[str, ...]:
    """The choices for which two rows that differ in nothing else have different verdicts."""

    def matters(choice: str) -> bool:
        seen = {(tuple(row[c] for c in choices if c != choice), row["verdict"]) for row in rows}
        return any(verdict and (others, False) in seen for others, verdict in seen)

    return tuple(filter(matters, choices))


def _verdict_notes(rows: list[dict[str, Any]], choices: tuple[str, ...]) -> list[str]:
    def finding(rows: list[dict[str, Any]]) -> str:
        met = sum(row["verdict"] for row in rows)
        along = " and".join(f" with the {name.replace('_', ' ')}" for name in _along(rows, choices))
        change = f"changes{along}" if 0 < met < len(rows) else "does not change"
        return f"verdict {change}: the rule is met in {met} of {len(rows)} rows."

    judged = [row for row in rows if row["verdict"] is not None]
    fair = [row for row in judged if row["fair"] is not False]
    close = [str(place) for place, row in enumerate(rows, 1) if row.get(IS_CLOSE)]
    notes = [f"The {finding(judged)}"] if judged else []
    if 0 < len(fair) < len(judged) and len({row["verdict"] for row in judged}) > 1:
        notes.append(f"Without the rows that are not fair, the {finding(fair)}")
    return [*notes, f"In row {_few(close)}, {CLOSE}."] if close else notes


def _distinct(rows: list[dict[str, Any]], column: str) -> list[str]:
    return list(dict.fromkeys(row[column] for row in rows if row["ess"] is not None))


def _size_notes(rows: list[dict[str, Any]]) -> list[str]:
    units, methods = (" or ".join(_distinct(rows, name)) for name in ("ess_unit", "ess_method"))
    notes = []
    if units:
        notes.append(f"ESS is the effective sample size borrowed, in {units}, by {methods}.")
    if any(row["ess"] is None and row["reason"] is None for row in rows):
        notes.append(
            "An effective sample size needs the current study's size, and a finite variance "
            "without borrowing. Where one is missing it is left blank."
        )
    return notes


def _conversion_notes(readings: Mapping[str, ModelInput]) -> list[str]:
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


def _remarks(readings: Mapping[str, ModelInput]) -> list[str]:
    """What the models say of the data, such as rows left out, with whose it is if not all's."""
    said: dict[str, list[str]] = {}
    for label, reading in readings.items():
        for remark in dict.fromkeys(r for arm in reading.arms.values() for r in arm.remarks):
            said.setdefault(remark, []).append(label)
    return [
        f"{' and '.join(labels)}: " * (len(labels) < len(readings)) + remark
        for remark, labels in said.items()
    ]
