"""A trial that has not been run: who enters it, in which arm, and how long they are followed."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from powerprior.plugin import Array, Coding, Formula, InputError, PatientRows, Study, fields


@attrs.frozen(kw_only=True, eq=False, repr=False)
class SimulatedRows(PatientRows):
    """Patients who come with their coded rows, so a fit of them keeps the design's coding."""

    matrix: Array

    @classmethod
    def like(cls, study: PatientRows, matrix: Array) -> SimulatedRows:
        own = {"by_column": study.by_column, "row_weights": study.row_weights}
        return cls(**own, response=study.response, matrix=matrix)  # type: ignore[arg-type]


@attrs.frozen(kw_only=True)
class Enrolment(Study):
    n: int = fields.count()
    #: The patients to draw from. Without them it is the history's.
    covariates: PatientRows | None = None
    #: Whether to take each of those once.
    is_whole: bool = False
    #: The share that gets the treatment. None keeps each patient's own arm.
    allocation: float | None = fields.checked(fields.as_probability, None)
    #: The time over which patients enter, at an even rate.
    accrual: float | None = fields.non_negative(None)
    #: The hazard of being lost to follow-up.
    dropout: float | None = fields.non_negative(None)
    #: The analysis comes at this many events, or this long after the accrual, whichever is first.
    events: int | None = fields.count(None)
    follow_up: float | None = fields.non_negative(None)

    def __attrs_post_init__(self) -> None:
        if self.events is not None and not 0 < self.events <= self.n:
            raise InputError(f"must be from 1 to n={self.n}, got {self.events}", field="events")

    @classmethod
    def read(cls, formula: Formula, also: Sequence[str], known: Mapping[str, Any]) -> Enrolment:
        given, first = known.get("covariates"), "".join(formula.terms[0] if formula.terms else "")
        if given is None:
            return fields.build(cls, known, "key of a planned trial")
        if not (isinstance(given, Mapping) or hasattr(given, "columns")):
            raise InputError(f"must be a table or a mapping, got {given!r}", field="covariates")
        columns = {name: given[name] for name in getattr(given, "columns", given)}
        usual: dict[str, Any] = {}
        if first in formula.covariates and first not in columns:
            count = max(map(len, map(np.atleast_1d, columns.values())), default=1)
            columns[first], usual["allocation"] = np.zeros(count), 0.5
        rows = PatientRows.read(formula, columns, also, has_response=False)
        usual |= {"n": rows.count, "is_whole": "n" not in known}
        return fields.build(cls, usual | {**known, "covariates": rows})

    @property
    def data(self) -> dict[str, Any]:
        shown = "n", "allocation", "accrual", "dropout", "events", "follow_up"
        source = {"covariates": "given" if self.covariates else "from the history"}
        return {k: getattr(self, k) for k in shown if getattr(self, k) is not None} | source

    @functools.cached_property
    def _pools(self) -> dict[Coding, Any]:
        return {}

    def _pool(self, coding: Coding) -> tuple[dict[str, Array], Array, Array, float | None]:
        """The columns to draw from, their matrix in each arm, their shares, and the allocation."""
        sources = [self.covariates] if self.covariates else [s for s in coding.studies if s.count]
        if not sources:
            raise InputError(
                "with no history to draw patients from, a planned trial needs covariates"
            )
        allocation = self.allocation or (0.5 if coding.arms and not self.covariates else None)
        arm = coding.arms[0] if allocation and coding.arms else None
        names = [name for name in sources[0].by_column if name != arm]
        columns = {name: np.concatenate([s.by_column[name] for s in sources]) for name in names}
        matrices = [
            np.vstack([coding.matrix(s, k) for s in sources])
            for k in ((0, 1) if allocation else (None,))
        ]
        spreads = np.ptp(np.vstack(matrices), axis=0)
        for name in np.array(coding.names)[spreads == 0].tolist():
            raise InputError(
                f"every planned patient would have the same {name}. Only an arm that is the "
                "formula's first term is allocated; give other terms varied covariates"
            )
        weights = np.concatenate([coding.weights(source) for source in sources])
        return columns, np.array(matrices), weights.cumsum() / weights.sum(), allocation

    def patients(self, coding: Coding, rng: np.random.Generator) -> SimulatedRows:
        """`n` of them, with no response yet."""
        if coding not in self._pools:
            self._pools[coding] = self._pool(coding)
        columns, matrices, shares, allocation = self._pools[coding]
        is_whole = self.is_whole and self.n == len(shares)
        chosen = (
            rng.permutation(self.n) if is_whole else shares[:-1].searchsorted(rng.random(self.n))
        )
        arms = (np.arange(self.n) < round(self.n * (allocation or 0))).astype(int)
        own = {name: values[chosen] for name, values in columns.items()}
        if allocation and coding.arms:
            own[coding.arms[0]] = np.array(coding.arms[1])[arms]
        if coding.sizes and not is_whole:
            own[coding.sizes] = np.ones(self.n)
        weights = np.ones(self.n)
        return SimulatedRows(
            by_column=own, response=(), row_weights=weights, matrix=matrices[arms, chosen]
        )

    def censored(self, times: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The observed times and the event flags, from the patients' times to their events."""
        if self.events is None and self.follow_up is None:
            raise InputError(
                "a planned survival trial needs its end: events, follow_up or both, as in "
                "{'n': 400, 'accrual': 2, 'events': 250}"
            )
        entries, lost = rng.random(self.n) * (self.accrual or 0), rng.exponential(size=self.n)
        lost = lost / self.dropout if self.dropout else np.full(self.n, np.inf)
        dates = entries + np.minimum(times, lost)
        end = np.inf if self.follow_up is None else (self.accrual or 0) + self.follow_up
        if self.events is not None and self.events <= np.count_nonzero(times < lost):
            end = min(end, np.sort(dates[times < lost])[self.events - 1])
        seen = np.where(dates <= end, np.minimum(times, lost), np.maximum(end - entries, 0))
        return seen, 1.0 * ((dates <= end) & (times < lost))
