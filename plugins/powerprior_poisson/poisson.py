"""Events in an exposure, with a gamma prior on their rate."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.plugin import (
    Check,
    Distribution,
    Example,
    InputError,
    Parameters,
    PatientWeights,
    Values,
    fields,
    takes_weights,
)
from powerprior_poisson.checks import equal_rates
from powerprior_poisson.distributions import PoissonCounts, log_poisson
from powerprior_poisson.gamma_rate import EventsInExposure, GammaRate


@attrs.frozen(kw_only=True)
class PoissonStudy(EventsInExposure):
    pass


@attrs.frozen(kw_only=True)
class Poisson(GammaRate[PoissonStudy]):
    """Events that occur independently at one constant rate."""

    name = "poisson"
    meaning = "rate"
    study_type = PoissonStudy
    outcome_fields = ("events",)
    size_field = "exposure"
    size_unit = "units of exposure"
    observation_fields = ("outcome", "exposure")
    assumptions = (
        "Events occur independently, at one rate that is constant over time.",
        "Patients do not differ in their rate, so counts are not overdispersed.",
        "All studies measure exposure in the same unit.",
    )

    def log_likelihood(self, study: PoissonStudy, parameters: Parameters) -> Values:
        rate = parameters["theta"]
        return np.where(rate >= 0, log_poisson(study.events, rate * study.exposure), np.nan)

    @takes_weights
    def from_observations(self, columns: Mapping[str, Any]) -> PoissonStudy:
        counts = fields.column(columns, "outcome", "count")
        weights, exposures = PatientWeights(columns, len(counts)), np.ones(len(counts))
        if "exposure" in columns:
            exposures = fields.column(columns, "exposure", "non-negative", length=len(counts))
        for row in np.flatnonzero((counts > 0) & (exposures == 0)):
            raise InputError("is 0, but it has events", field="exposure", row=int(row) + 1)
        return PoissonStudy(
            events=weights.total(counts),
            exposure=weights.total(exposures),
            weighted=weights.fractional,
        )

    def check_observations(self, columns: Mapping[str, Any], study: Any) -> Iterable[Check]:
        rows = len(columns["outcome"])
        counted = PatientWeights(columns, rows).counted
        return equal_rates(
            counted(columns["outcome"]), counted(columns.get("exposure", np.ones(rows)))
        )

    def sampling(self, parameters: Parameters, planned: PoissonStudy) -> Distribution:
        return PoissonCounts(parameters["theta"] * planned.exposure)

    @classmethod
    def examples(cls) -> list[Example]:
        example = Example(
            baseline={"shape": 3.5, "rate": 2.5},
            moments={"theta": (3.5 / 2.5, 3.5**0.5 / 2.5)},
            studies=[{"events": d, "exposure": t} for d, t in [(9, 6.5), (4, 3.25), (17, 9.0)]],
            extreme=[{"events": 0, "exposure": 1e-9}, {"events": 10**9, "exposure": 4e8}],
            bad=[{"events": 3, "exposure": 0}, {"events": 1.5, "exposure": 2}],
            observations=(
                {"outcome": [2, 0, 1, 3], "exposure": [1.5, 0.25, 2, 1]},
                {"events": 6, "exposure": 4.75},
            ),
        )
        return [example]
