"""What the regression models share: the formula, the parameters, the baseline and the effects."""

from __future__ import annotations

import abc
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from powerprior.plugin import (
    Array,
    Coding,
    Formula,
    InputError,
    Layout,
    NumericalLikelihood,
    Parameters,
    PatientRows,
    Quantity,
    Study,
    Values,
    fields,
    takes_weights,
)
from powerprior_regression.baseline import CoefficientBaseline, GaussianPrior
from powerprior_regression.enrolment import Enrolment, SimulatedRows
from powerprior_regression.sums import RowSums, merged

INTERCEPT = "intercept"
#: How an effect sets the arm: as observed, or every patient in one, or the two compared.
VERSIONS = "", "_control", "_treatment", "_difference", "_ratio"
REAL, POSITIVE = (-math.inf, math.inf), (0.0, math.inf)


def versions(*signatures: str) -> tuple[str, ...]:
    """The names of each measure's effects, such as "survival_difference(time)"."""
    parts = [signature.partition("(") for signature in signatures]
    return tuple(f"{name}{version}{''.join(rest)}" for name, *rest in parts for version in VERSIONS)


def _as_separate(name: str, value: Any) -> tuple[str, ...]:
    return fields.as_names(name, [value] if isinstance(value, str) else value)


@attrs.frozen(kw_only=True)
class RegressionModel(NumericalLikelihood[PatientRows]):
    """A subclass gives its `_sums` over a study's rows, its `_outcomes` and its `_measure`."""

    study_type = PatientRows
    likelihood_of = "observations"
    has_one_peak = True
    size_field = "n"
    #: The positive parameters, and the default SD of each one's log.
    _positive: ClassVar[Mapping[str, float]] = {}
    #: The range of what `_measure` gives.
    _measure_range: ClassVar[tuple[float, float]] = POSITIVE
    #: The keys that a planned trial may have.
    _plan_keys: ClassVar[tuple[str, ...]] = "n", "covariates", "allocation"

    formula: str = fields.checked(lambda _, text: Formula(text).text)
    baseline: CoefficientBaseline = fields.nested(CoefficientBaseline)
    #: The parameters of which each study has its own.
    separate: tuple[str, ...] | None = fields.checked(_as_separate, None)
    #: "drop" leaves out the rows that have a missing value.
    missing: str | None = fields.one_of(["refuse", "drop"], None)
    _coded: Coding | None = fields.derived("_coded")

    def __attrs_post_init__(self) -> None:
        is_survival = self.supports("event_times")
        if len(self._formula.response) != 1 + is_survival:
            left = "Surv(time, event)" if is_survival else "one column"
            raise InputError(f"the formula of {self.name!r} needs {left} on its left")
        if self._coded and self._coded.key != attrs.evolve(self._coded, **self._coding_keys).key:
            object.__setattr__(self, "_coded", None)
        for name in set(self._also) & self._formula.response[0].columns.keys():
            raise InputError(f"{name!r} is the formula's response, so it can be nothing else")
        if not (self._formula.terms or self._formula.has_intercept):
            raise InputError("the formula has no term")

    # The shape of the data

    @property
    def holds_both_arms(self) -> bool:
        return True

    @functools.cached_property
    def _formula(self) -> Formula:
        return Formula(self.formula)

    @property
    def _also(self) -> tuple[str, ...]:
        """The columns that it reads beside the formula's."""
        return ()

    @property
    def _coding_keys(self) -> dict[str, Any]:
        return {"formula": self._formula, "has_intercept": self._formula.has_intercept}

    @functools.cached_property
    def _coding(self) -> Coding:
        return self._coded or Coding(studies=(), **self._coding_keys)

    def for_studies(self, studies: Sequence[Any]) -> Self:
        given = [study.covariates if isinstance(study, Enrolment) else study for study in studies]
        rows = [each for each in given if each and not isinstance(each, SimulatedRows)]
        if self._coding.covers(rows):
            return self
        return attrs.evolve(self, _coded=Coding(studies=rows, **self._coding_keys))  # type: ignore[call-arg]

    def review(self, historical: Sequence[Any], current: Sequence[Any]) -> Iterable[str]:
        if any(isinstance(study, SimulatedRows) for study in current):
            return ()
        apart = bool(self._levels) and set(self._levels) <= set(self.own_parameters)
        return self._coding.review(historical, current, apart=apart)

    @property
    def _levels(self) -> tuple[str, ...]:
        return (INTERCEPT,) * self._formula.has_intercept

    @functools.cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        names = fields.as_names(
            "the formula", [*self._coding.names, *self._levels, *self._positive]
        )
        return {name: POSITIVE if name in self._positive else REAL for name in names}

    @property
    def terms(self) -> tuple[str, ...]:
        return self._coding.names

    @functools.cached_property
    def own_parameters(self) -> tuple[str, ...]:
        named: set[str] = set()
        for name in self.separate or ():
            own = [each for each in self.parameters if name in (each, *self._groups_of(each))]
            named.update(own or [fields.as_choice("separate", name, self.parameters)])
        return tuple(name for name in self.parameters if name in named)

    def _groups_of(self, parameter: str) -> tuple[str, ...]:
        """The names in `separate` that stand for this parameter among others."""
        return (parameter.partition("[")[0],) * (":" not in parameter)

    # The baseline

    @functools.cached_property
    def _prior(self) -> GaussianPrior:
        moments = self._coding.moments if self._coding.studies else None
        names = self._coding.names
        return GaussianPrior.of(self.baseline, names, self._levels, self._positive, moments)

    def _offset(self, parameters: Parameters) -> Values:
        """What takes a level to the log of the events that the mean exposure would bring."""
        return 0.0

    def log_prior(self, parameters: Parameters) -> Values:
        return self._prior.log_density(parameters, self._offset(parameters), self.parameters)

    def log_own_prior(self, parameters: Parameters) -> Values:
        return self._prior.log_density(parameters, self._offset(parameters), self.own_parameters)

    @property
    def baseline_text(self) -> str:
        if not (self._coding.studies or isinstance(self.baseline.sd, float)):
            return "weakly informative, scaled to the data"
        return str(self._prior)

    # The likelihood

    @abc.abstractmethod
    def _sums(self, study: PatientRows, matrix: Array) -> RowSums: ...

    def _picking(self, *names: str) -> Array:
        """The matrix that takes the parameters to these. One that the model lacks is 0."""
        return np.equal.outer(names, self.parameters) * 1.0

    def _matrix(self, study: PatientRows) -> Array:
        return study.matrix if isinstance(study, SimulatedRows) else self._coding.matrix(study)

    def _summed(self, study: PatientRows) -> RowSums:
        known, sums = study.memory.get("sums", (None, None))
        if known is not self:
            sums = self._sums(study, self._matrix(study))
            study.memory["sums"] = self, sums
        assert isinstance(sums, RowSums)
        return sums

    def _values(self, parameters: Parameters) -> Array:
        return np.stack(np.broadcast_arrays(*(parameters[name] for name in self.parameters)), -1)

    def _log_likelihood(self, study: PatientRows, parameters: Parameters, rough: bool) -> Values:
        values = self._values(parameters)
        if not (study.count and values.size):
            return np.zeros(values.shape[:-1])
        flat = self._summed(study).log_likelihood(values.reshape(-1, values.shape[-1]) * 1.0, rough)
        return flat.reshape(values.shape[:-1])

    def log_likelihood(self, study: PatientRows, parameters: Parameters) -> Values:
        return self._log_likelihood(study, parameters, False)

    def rough_log_likelihood(self, study: PatientRows, parameters: Parameters) -> Values:
        return self._log_likelihood(study, parameters, True)

    def derivatives(self, study: PatientRows, parameters: Parameters) -> tuple[Array, Array]:
        return self._summed(study).derivatives(self._values(parameters))

    def rows(self, study: PatientRows) -> int:
        return max(study.count, 1)

    # Effects

    def _eta(self, matrix: Array, parameters: Parameters) -> Array:
        """The linear predictor, with any intercept. Its last axis runs over the rows."""
        values = self._values(parameters)
        level = np.expand_dims(parameters.get(INTERCEPT, 0.0), -1)
        return np.asarray(values[..., : matrix.shape[1]] @ matrix.T + level)

    @abc.abstractmethod
    def _measure(self, name: str, eta: Array, parameters: Parameters, *arguments: float) -> Array:
        """What a patient with this linear predictor can expect."""

    def _range(self, name: str, *arguments: float) -> tuple[float, float]:
        return self._measure_range

    def usual_quantities(self, studies: Sequence[Any]) -> tuple[str, ...]:
        wanted = VERSIONS[1:4] if self._coding.arms else ()
        return tuple(name for name in self.quantities if name.partition("(")[0].endswith(wanted))

    def quantity(self, name: str, arguments: Sequence[float], studies: Sequence[Any]) -> Quantity:
        measure, _, version = name.partition("_")
        given = [each.covariates if isinstance(each, Enrolment) else each for each in studies]
        studies = [each for each in [*filter(None, given)] or self._coding.studies if each.count]
        if not studies:
            raise InputError(f"{name} is an average over patients, and there are none")
        weights = np.concatenate([self._coding.weights(study) for study in studies])[:, None]
        arms: list[int | None] = {"": [None], "control": [0], "treatment": [1]}.get(version, [0, 1])  # type: ignore[assignment]
        groups = [
            merged(np.vstack([self._arm_matrix(study, arm) for study in studies]), weights)
            for arm in arms
        ]
        low, high = self._range(measure, *arguments)

        def function(parameters: Parameters) -> Values:
            *first, last = (
                self._measure(measure, self._eta(matrix, parameters), parameters, *arguments)
                @ (shares[:, 0] / shares.sum())
                for matrix, shares in groups
            )
            return last if not first else last / first[0] if version == "ratio" else last - first[0]

        ends = {"ratio": POSITIVE, "difference": (low - high, high - low)}.get(version, (low, high))
        return Quantity(
            function, ends, sum(len(matrix) for matrix, _ in groups) * len(self._levels or "1")
        )

    def _arm_matrix(self, study: PatientRows, arm: int | None) -> Array:
        return self._matrix(study) if arm is None else self._coding.matrix(study, arm)

    # Studies, observed and planned

    @abc.abstractmethod
    def _check(self, study: PatientRows) -> None:
        """Refuse a row whose response is not valid."""

    def _column(self, study: PatientRows, side: int, kind: str) -> Array:
        name = self._formula.response[side].text
        return fields.column({name: study.response[side]}, name, kind)

    def layouts(self, header: Sequence[str]) -> tuple[Layout, ...]:
        return (self._formula.layout(self._also),)

    @property
    def observation_fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.layouts(())[0].required

    def study(self, data: Mapping[str, Any] | Study) -> PatientRows:
        if isinstance(data, Mapping) and not {"by_column", "_checks"} & data.keys():
            for name in self.observation_fields[:1] - data.keys():
                raise InputError(f"the column {name!r} is missing")
        return super().study(data)

    def _readable(self, data: Mapping[str, Any]) -> Mapping[str, Any]:
        return data  # a formula names its columns, so the others are not data

    @takes_weights
    def from_observations(self, columns: Mapping[str, Any]) -> PatientRows:
        drop = self.missing == "drop"
        return PatientRows.read(self._formula, columns, self._also, drop=drop, check=self._check)

    def size(self, study: Any) -> float:
        if isinstance(study, Enrolment):
            return study.n
        total = float(self._coding.weights(study).sum())
        return int(total) if total.is_integer() else total

    def outcomes(self, study: PatientRows) -> dict[str, float]:
        return {"events": float(study.row_weights @ study.response[-1])}

    def counts(self, study: PatientRows) -> dict[str, float]:
        return {"n": self.size(study)} | self.outcomes(study)

    def data(self, study: Any) -> dict[str, Any]:
        if isinstance(study, Enrolment):
            return study.data
        flags = {"weighted": study.is_weighted, "incomplete": study.incomplete}
        return self.counts(study) | {name: value for name, value in flags.items() if value}

    def planned(self, size: float | None = None, **known: Any) -> Any:
        known |= {} if size is None else {"n": size}
        for key in known:
            fields.as_choice("key of a planned trial", key, self._plan_keys)
        return Enrolment.read(self._formula, self._also, known)

    @abc.abstractmethod
    def _outcomes(
        self,
        rows: PatientRows,
        eta: Array,
        parameters: Parameters,
        plan: Any,
        rng: np.random.Generator,
    ) -> tuple[Array, ...]:
        """A random response for each row. `plan` is an enrolment, or a study to be like."""

    def simulate(
        self, parameters: Parameters, planned: Any, rng: np.random.Generator
    ) -> PatientRows:
        if isinstance(planned, Enrolment):
            rows = planned.patients(self._coding, rng)
        else:
            rows = SimulatedRows.like(planned, self._matrix(planned))
        response = self._outcomes(
            rows, self._eta(rows.matrix, parameters), parameters, planned, rng
        )
        return attrs.evolve(rows, response=response)
