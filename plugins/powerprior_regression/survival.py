"""Proportional hazards for censored times to an event."""

from __future__ import annotations

import abc
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from scipy import special

from powerprior.plugin import Array, Example, InputError, Parameters, PatientRows, Values, fields
from powerprior_regression.enrolment import Enrolment
from powerprior_regression.regression import INTERCEPT, RegressionModel, versions
from powerprior_regression.sums import PoissonSums, RowSums

_SHARED = (
    "Patients are independent, and the terms multiply their hazard by one factor at all times.",
    "Censoring says nothing about when a patient's event would have come.",
    "All studies measure time in the same unit, and from the same kind of origin.",
)
_MOST_INTERVALS, _EVENTS_AN_INTERVAL = 5, 15


@attrs.frozen(kw_only=True)
class SurvivalRegression(RegressionModel):
    meaning = "log hazard ratio"
    ratio = "hazard ratio"
    quantities = versions("survival(time)", "rmst(time)")
    _plan_keys = (*RegressionModel._plan_keys, "accrual", "dropout", "events", "follow_up")

    @functools.cached_property
    def _pooled(self) -> Array:
        """The times, event flags and weights of all patients."""
        parts = [(*s.response, s.row_weights) for s in self._coding.studies if s.response]
        return np.hstack([np.zeros((3, 0)), *parts])

    @functools.cached_property
    def _log_mean_time(self) -> float:
        times, _, weights = self._pooled
        return math.log(weights @ times / weights.sum()) if times.any() else 0.0

    def _check(self, study: PatientRows) -> None:
        self._column(study, 0, "non-negative")
        self._column(study, 1, "flag")

    def counts(self, study: PatientRows) -> dict[str, float]:
        return super().counts(study) | {"exposure": float(study.row_weights @ study.response[0])}

    def event_times(self, study: PatientRows) -> dict[str, tuple[Array, Array, Array]]:
        (times, events), weights = study.response, study.row_weights
        if not self._coding.arms:
            return {"survival": (times, events, weights)}
        treated = self._matrix(study)[:, 0] == 1
        arms = {"survival_control": ~treated, "survival_treatment": treated}
        return {name: (times[own], events[own], weights[own]) for name, own in arms.items()}

    def usual_quantities(self, studies: Sequence[Any]) -> tuple[str, ...]:
        """At a round time to which about a quarter of the patients were followed."""
        time = np.quantile(np.concatenate([study.response[0] for study in studies]), 0.75)
        names = super().usual_quantities(studies) if time else ()
        return tuple(name.replace("time", f"{float(f'{time:.1g}'):g}") for name in names)

    def _range(self, name: str, *arguments: float) -> tuple[float, float]:
        time = fields.as_positive(f"the time of {name}", *arguments)
        return 0.0, 1.0 if name == "survival" else time

    def planned(self, size: float | None = None, **known: Any) -> Any:
        planned = super().planned(size, **known)
        if planned.events is None and planned.follow_up is None and self._pooled[0].any():
            return attrs.evolve(planned, follow_up=float(self._pooled[0].max()))
        return planned

    def resized(self, known: dict[str, Any], size: float) -> dict[str, Any]:
        events = known.get("events") and math.ceil(known["events"] * size / known["n"])
        return super().resized(known, size) | ({"events": events} if events else {})

    @abc.abstractmethod
    def _times(self, hazards: Array, parameters: Parameters) -> Array:
        """The times at which a patient whose eta is 0 reaches these cumulative hazards."""

    def _outcomes(
        self,
        rows: PatientRows,
        eta: Array,
        parameters: Parameters,
        plan: Any,
        rng: np.random.Generator,
    ) -> tuple[Array, ...]:
        with np.errstate(over="ignore"):
            hazards = rng.exponential(size=rows.count) * np.exp(-eta)
            times = self._times(hazards, parameters).clip(1e-300, 1e300)
        if isinstance(plan, Enrolment):
            return plan.censored(times, rng)
        # A patient who had the event might have been followed as long as any.
        seen, events = plan.response
        ends = np.where(events > 0, seen.max(initial=0), seen)
        return np.minimum(times, ends), times <= ends


def _as_cuts(name: str, value: Any) -> tuple[float, ...]:
    entries = (
        fields.as_entries(name, value) if np.ndim(value) or isinstance(value, str) else [value]
    )
    cuts = tuple(fields.as_positive(f"each of {name}", entry) for entry in entries)
    if any(later <= earlier for earlier, later in itertools.pairwise(cuts)):
        raise InputError(f"must rise, got {list(cuts)}", field=name)
    return cuts


@attrs.frozen(kw_only=True)
class PiecewiseExponential(SurvivalRegression):
    """Times to an event whose baseline hazard is constant between cuts."""

    name = "piecewise-exponential"
    assumptions = ("The baseline hazard is constant within each interval.", *_SHARED)

    #: The times at which the hazard may step. By default they are quantiles of the event times.
    cuts: tuple[float, ...] | None = fields.checked(_as_cuts, None)

    @property
    def _coding_keys(self) -> dict[str, Any]:
        return super()._coding_keys | {"has_intercept": True}  # the hazards stand in for it

    @functools.cached_property
    def _cuts(self) -> Array:
        if self.cuts is not None:
            return np.array(self.cuts)
        times, events, weights = self._pooled
        count = min(int(weights @ events / _EVENTS_AN_INTERVAL + 1e-9), _MOST_INTERVALS)
        if count < 2:
            return np.zeros(0)
        shares, own = np.arange(1, count) / count - 1e-9, weights * events
        cuts = np.unique(np.quantile(times, shares, weights=own, method="inverted_cdf"))
        return np.asarray(cuts[(cuts > 0) & (cuts < times[events > 0].max())])

    @property
    def constants(self) -> dict[str, Any]:
        cuts = {"cuts": tuple(self._cuts.tolist())} if self._coding.studies else {}
        return super().constants | cuts

    @functools.cached_property
    def _levels(self) -> tuple[str, ...]:
        return tuple(f"log_hazard_{place}" for place in range(1, len(self._cuts) + 2))

    def _groups_of(self, parameter: str) -> tuple[str, ...]:
        if parameter in self._levels:
            return "hazards", "hazard", INTERCEPT, parameter.removeprefix("log_")
        return super()._groups_of(parameter)

    def review(self, historical: Sequence[Any], current: Sequence[Any]) -> Iterable[str]:
        yield from super().review(historical, current)
        if current and (late := self._cuts[self._cuts >= self._pooled[0].max(initial=0)]).size:
            yield f"No patient is followed past the cut at {late[0]:g}, so no data inform that."

    def _offset(self, parameters: Parameters) -> Values:
        return self._log_mean_time

    def _lengths(self, times: Array) -> Array:
        """How long each patient spends in each interval."""
        starts = np.append(0, self._cuts)
        return np.asarray(np.clip(times[..., None] - starts, 0, np.diff(starts, append=np.inf)))

    def _sums(self, study: PatientRows, matrix: Array) -> RowSums:
        (times, events), weights = study.response, study.row_weights[:, None]
        within = self._cuts.searchsorted(times)[:, None] == np.arange(len(self._levels))
        amounts = weights * self._lengths(times), weights * events[:, None] * within
        return PoissonSums.of(matrix, *amounts, 0.0, self._picking(*self.parameters))

    def _hazards(self, parameters: Parameters) -> Array:
        return np.asarray(self._values(parameters)[..., -len(self._levels) :])

    def _eta(self, matrix: Array, parameters: Parameters) -> Array:
        """With the first interval's log hazard, which keeps it small whatever the origins."""
        return np.asarray(super()._eta(matrix, parameters) + self._hazards(parameters)[..., :1])

    def _relative(self, parameters: Parameters) -> Array:
        logs = self._hazards(parameters)
        return np.asarray(np.exp(logs - logs[..., :1]))

    def _measure(self, name: str, eta: Array, parameters: Parameters, *arguments: float) -> Array:
        lengths, factors = self._lengths(np.array(arguments[0])), np.exp(eta)
        steps = self._relative(parameters) * lengths
        if name == "survival":
            return np.asarray(np.exp(-factors * steps.sum(axis=-1, keepdims=True)))
        area, alive = np.zeros(eta.shape), np.ones(eta.shape)
        for place in np.flatnonzero(lengths):
            hazard = np.maximum(factors * steps[..., place, None], 1e-9)
            share = np.exp(-hazard)
            area += alive * (1 - share) / hazard * lengths[place]
            alive *= share
        return area

    def _times(self, hazards: Array, parameters: Parameters) -> Array:
        rates, starts = self._relative(parameters), np.append(0, self._cuts)
        reached = np.append(0, (rates[:-1] * np.diff(starts)).cumsum())
        place = reached.searchsorted(hazards, side="right") - 1
        return np.asarray(starts[place] + (hazards - reached[place]) / rates[place])

    @classmethod
    def examples(cls) -> list[Example]:
        from powerprior_regression import examples

        return examples.PIECEWISE


@attrs.frozen(kw_only=True)
class Weibull(SurvivalRegression):
    """Times to an event whose cumulative hazard is a power of time."""

    name = "weibull"
    assumptions = ("The cumulative hazard is a power of time, with one shape.", *_SHARED)
    _positive = {"shape": 1.0}  # noqa: RUF012

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if "shape" in (own := self.separate or ()) and INTERCEPT not in own:
            raise InputError(
                "a separate shape needs a separate intercept, or the unit of time decides"
            )

    def _offset(self, parameters: Parameters) -> Values:
        return parameters["shape"] * self._log_mean_time

    def _check(self, study: PatientRows) -> None:
        super()._check(study)
        for row in np.flatnonzero((study.response[0] == 0) & (study.response[1] > 0)):
            raise InputError(
                "is 0 for an event, which has no Weibull density. Give the time more closely, such "
                "as half a day, or use 'piecewise-exponential'",
                field=self._formula.response[0].text,
                row=int(row) + 1,
            )

    def _sums(self, study: PatientRows, matrix: Array) -> RowSums:
        # The cumulative hazard is exp(eta + shape log t), so log t is one more covariate.
        (times, events), weights = study.response, study.row_weights
        logs = np.log(np.where(times > 0, times, times.max() or 1))
        amounts = (weights * (times > 0))[:, None], (weights * events)[:, None]
        picking = self._picking(*self._coding.names, "shape", INTERCEPT)
        return PoissonSums.of(
            np.column_stack([matrix, logs]), *amounts, -weights * events @ logs, picking
        )

    def _log_likelihood(self, study: PatientRows, parameters: Parameters, rough: bool) -> Values:
        events = self.outcomes(study)["events"]
        return super()._log_likelihood(study, parameters, rough) + events * np.log(
            parameters["shape"]
        )

    def derivatives(self, study: PatientRows, parameters: Parameters) -> tuple[Array, Array]:
        gradient, hessian = super().derivatives(study, parameters)
        slope = self.outcomes(study)["events"] / parameters["shape"]
        gradient[:, -1] += slope
        hessian[:, -1, -1] -= slope / parameters["shape"]
        return gradient, hessian

    def _eta(self, matrix: Array, parameters: Parameters) -> Array:
        """The log cumulative hazard at the mean time."""
        return np.asarray(
            super()._eta(matrix, parameters) + np.expand_dims(self._offset(parameters), -1)
        )

    def _measure(self, name: str, eta: Array, parameters: Parameters, *arguments: float) -> Array:
        (time,), shape = arguments, np.expand_dims(parameters["shape"], -1)
        hazard = np.exp(eta + shape * (math.log(time) - self._log_mean_time))
        if name == "survival":
            return np.asarray(np.exp(-hazard))
        hazard, power = hazard.clip(1e-12, 1e300), np.minimum(1 / shape, 20)
        return np.asarray(
            time * special.gamma(1 + power) * special.gammainc(power, hazard) / hazard**power
        )

    def _times(self, hazards: Array, parameters: Parameters) -> Array:
        return np.asarray(math.exp(self._log_mean_time) * hazards ** (1 / parameters["shape"]))

    @classmethod
    def examples(cls) -> list[Example]:
        from powerprior_regression import examples

        return examples.WEIBULL
