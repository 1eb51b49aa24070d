"""One analysis as one row of a table."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from powerprior.comparing.common_scale import ModelInput, confined, original
from powerprior.distributions.smoothed import Smoothed
from powerprior.effects.contrasts import ArmLike, error_of, marginal_of
from powerprior.effects.question import Question
from powerprior.errors import PowerPriorError, UnsupportedError
from powerprior.fitting.borrowing import Borrowing, Precision, borrowing
from powerprior.fitting.power_prior import Fit

_COLUMNS = (
    *("estimate", "sd", "lower", "median", "upper", "probability", "verdict"),
    *("mean_discount", "ess", "ess_method", "ess_unit", "ess_by_variance_ratio"),
    *("variance_ratio", "numerical_error"),
    *("conversion", "fair", "caution", "reason"),
)
CLOSE = "the numerical error could change the verdict"
#: A key for the table's notes, which is no column.
IS_CLOSE = "is close"


@attrs.frozen(eq=False, slots=False)
class RowMaker:
    """Turns fits of one reading into rows, and keeps what those rows share."""

    question: Question
    reading: ModelInput
    _arms: dict[str, tuple[Fit, ArmLike]] = attrs.field(factory=dict, init=False)
    _unborrowed: dict[str, Precision | None] = attrs.field(factory=dict, init=False)

    def row(self, fits: Callable[[], Mapping[str, Fit]]) -> dict[str, Any]:
        """The figures of the fits that `fits` gives for each arm, or the reason for having none."""
        row = dict(self._blank)
        try:
            return row | self._figures(fits(), row["caution"])
        except PowerPriorError as error:
            return row | {"reason": str(error)}

    @functools.cached_property
    def _question(self) -> Question:
        is_one = len(self.reading.arms) == 1
        return self.question.within(self.reading.source) if is_one else self.question

    @functools.cached_property
    def _blank(self) -> dict[str, Any]:
        conversion, doubts = self.reading.conversion, self.reading.doubts
        row = dict.fromkeys(_COLUMNS)
        if conversion:
            caution = "; ".join(doubts) or None
            row |= {"conversion": conversion.name, "fair": not doubts, "caution": caution}
        return row

    def _figures(self, fits: Mapping[str, Fit], caution: str | None) -> dict[str, Any]:
        arms: dict[str, Any] = {name: self._arm(name, fit) for name, fit in fits.items()}
        errors = [fit.numerical_error for fit in fits.values()]
        row: dict[str, Any] = {}
        verdict, effect = self._question.answer(arms)
        figures = (None if math.isnan(value) else value for value in effect.figures)
        row |= zip(_COLUMNS, figures, strict=False)
        errors.append(error_of(effect))
        if verdict is not None:
            errors.append(verdict.numerical_error)
            row |= {"probability": verdict.probability, "verdict": verdict.met}
            if len(verdict.probabilities) > 1:
                row |= {f"probability_{k}": p for k, p in enumerate(verdict.probabilities, 1)}
            if (
                verdict.is_close
                if isinstance(effect, Smoothed)
                else verdict.could_change(max(errors))
            ):
                row["caution"] = "; ".join(filter(None, [caution, CLOSE]))
                row[IS_CLOSE] = True
        for place, (name, fit) in enumerate(fits.items()):
            if place == 0 or fit.historical:
                prefix = f"{name}_" if place else ""
                row |= {prefix + k: v for k, v in self._borrowing(name, fit, arms[name]).items()}
        return row | {"numerical_error": max(errors)}

    def _arm(self, name: str, fit: Fit) -> ArmLike:
        """The fit, or the original parameter's distribution if its data were converted."""
        conversion, source = self.reading.conversion, self.reading.source
        if conversion is None:
            return fit
        if name not in self._arms or self._arms[name][0] is not fit:
            if {source.parameter(p) for p in self.question.parameters} != {source.parameters[0]}:
                raise UnsupportedError(
                    f"the conversion {conversion.name!r} gives only {source.parameters[0]!r}"
                )
            theta = original(conversion, fit.theta)
            for scale in self.question.scales:
                theta = confined(theta, scale)
            # A fit knows more than its marginal: which moments of a ratio diverge.
            unchanged = theta is fit.theta and self.question.parameters == {None}
            self._arms[name] = fit, fit if unchanged else theta
        return self._arms[name][1]

    def _borrowing(self, name: str, fit: Fit, arm: ArmLike) -> dict[str, Any]:
        conversion, data = self.reading.conversion, self.reading.arms[name]
        parameter = fit.model.parameter(None if conversion else self._question.parameter)
        if conversion is None:
            borrowed = borrowing(fit, parameter)
        else:  # in the unit of the data as they were given
            measure = functools.partial(Precision.of, data.model, data.model.parameters[0])
            if name not in self._unborrowed:
                alone = fit.problem.marginal_at(0.0, parameter)
                self._unborrowed[name] = measure(original(conversion, alone)) if alone else None
            after = measure(marginal_of(arm, parameter))
            borrowed = Borrowing.between(data, self._unborrowed[name], after)
        means = [float(discount.mean()) for discount in fit.discounts]
        return {
            "mean_discount": statistics.fmean(means) if means else None,
            "ess": borrowed.borrowed,
            "ess_method": borrowed.method,
            "ess_unit": borrowed.unit,
            "ess_by_variance_ratio": borrowed.by_variance_ratio,
            "variance_ratio": borrowed.variance_ratio,
        }
