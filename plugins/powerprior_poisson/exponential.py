"""Censored times to an event, with a gamma prior on their constant hazard."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np
from scipy.special import expit, xlogy

from powerprior.plugin import (
    Check,
    Distribution,
    Example,
    Gamma,
    InputError,
    Parameters,
    PatientWeights,
    UnsupportedError,
    Values,
    fields,
    takes_weights,
    weighted_count,
)
from powerprior_poisson.checks import constant_hazard
from powerprior_poisson.distributions import ExposureUntil
from powerprior_poisson.gamma_rate import EventsInExposure, GammaRate, ShapeRate


@attrs.frozen(kw_only=True)
class SurvivalStudy(EventsInExposure):
    #: The number of patients. The likelihood does not depend on it.
    n: float | None = weighted_count(None)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.n is not None and self.events > self.n:
            raise InputError(
                f"must be at most n, got events={self.events} and n={self.n}", field="events"
            )
        if self.n == 0 and self.exposure:
            raise InputError(f"must be 0 when n=0, got {self.exposure}", field="exposure")


@attrs.frozen(kw_only=True)
class Exponential(GammaRate[SurvivalStudy]):
    """Times to an event that have one constant hazard, and may be censored."""

    name = "exponential"
    meaning = "hazard"
    study_type = SurvivalStudy
    observation_fields = ("time", "event")
    likelihood_of = "observations"
    assumptions = (
        "Patients are independent and share one hazard, which is constant over time.",
        "Censoring says nothing about when a patient's event would have come.",
        "All studies measure time in the same unit.",
    )

    #: A censoring scheme: each patient is followed until the event, for at most this long.
    follow_up: float | None = fields.positive(None)
    #: Another scheme: the study stops at a fixed number of events.
    event_driven: bool | None = fields.checked(fields.as_switch, None)

    def __attrs_post_init__(self) -> None:
        if self.follow_up and self.event_driven:
            raise InputError("give one censoring scheme: follow_up or event_driven, not both")

    # The scheme decides what is random and what a study's size counts.

    @property
    def outcome_fields(self) -> tuple[str, ...]:  # type: ignore[override]
        if self.follow_up:
            return "events", "exposure"
        return ("exposure",) if self.event_driven else ("events",)

    @property
    def size_field(self) -> str:  # type: ignore[override]
        return "events" if self.event_driven else "n" if self.follow_up else "exposure"

    @property
    def size_unit(self) -> str:  # type: ignore[override]
        return {"n": "patients", "exposure": "units of follow-up"}.get(self.size_field, "events")

    def size(self, study: SurvivalStudy) -> float | None:
        size = super().size(study)
        return None if size == 0 and study.exposure else size  # follow-up alone is still data

    def log_likelihood(self, study: SurvivalStudy, parameters: Parameters) -> Values:
        hazard = parameters["theta"]
        return np.where(hazard >= 0, xlogy(study.events, hazard) - hazard * study.exposure, np.nan)

    @takes_weights
    def from_observations(self, columns: Mapping[str, Any]) -> SurvivalStudy:
        times = fields.column(columns, "time", "non-negative")
        events = fields.column(columns, "event", "flag", length=len(times))
        weights = PatientWeights(columns, len(times))
        return SurvivalStudy(
            events=weights.total(events),
            exposure=weights.total(times),
            n=weights.total(),
            weighted=weights.fractional,
        )

    def check_observations(self, columns: Mapping[str, Any], study: Any) -> Iterable[Check]:
        counted = PatientWeights(columns, len(columns["time"])).counted
        return constant_hazard(counted(columns["time"]), counted(columns["event"]))

    def data(self, study: SurvivalStudy) -> dict[str, Any]:
        return {name: value for name, value in super().data(study).items() if value is not None}

    def outcomes(self, study: SurvivalStudy) -> dict[str, float]:
        return {"events": study.events, "exposure": study.exposure}

    def planned(self, size: float | None = None, **known: Any) -> SurvivalStudy:
        if size is not None:
            self._require_scheme()
            known[self.size_field] = size
        # Events need some exposure to be a valid study. Nothing reads this stand-in.
        stand_in = float(bool(self.event_driven and known.get("events")))
        study = self.study({"events": 0, "exposure": stand_in} | known)
        if study.events and not self.event_driven:
            raise InputError("a planned number of events needs the constant event_driven=True")
        return study

    def predictive(self, hyper: ShapeRate, planned: SurvivalStudy) -> dict[str, Distribution]:
        if self.event_driven and planned.events:
            return {"exposure": ExposureUntil(int(planned.events), hyper.shape, hyper.rate)}
        if planned.n and not planned.exposure:
            raise UnsupportedError("the events are predicted in a total follow-up: give exposure")
        # On the clock of total follow-up, events are a Poisson process under any censoring.
        return super().predictive(hyper, planned)

    def supports(self, capability: str) -> bool:
        return bool(self.event_driven) if capability == "sampling" else super().supports(capability)

    def sampling(self, parameters: Parameters, planned: SurvivalStudy) -> Distribution:
        self._require_scheme()
        if not self.event_driven:
            raise UnsupportedError("with follow_up both events and exposure are random: simulate")
        if not planned.events:
            raise InputError("an event-driven study needs events above 0, got 0")
        return Gamma(planned.events, self._hazard(parameters))

    def simulate(
        self, parameters: Parameters, planned: SurvivalStudy, rng: np.random.Generator
    ) -> SurvivalStudy:
        if not self.follow_up:
            return super().simulate(parameters, planned, rng)
        if planned.n is None:
            raise InputError("a study with a fixed follow_up needs n, its number of patients")
        cumulative = float(self._hazard(parameters)) * self.follow_up
        events = rng.binomial(int(planned.n), -math.expm1(-cumulative))
        # An event's time, as a share of the follow-up, has independent binary digits. Adding them
        # place by place gives the exact total at a cost that does not grow with n.
        places = 0.5 ** np.arange(1, 64 + math.log2(1 + cumulative))
        until_events = float(rng.binomial(events, expit(-cumulative * places)) @ places)
        exposure = self.follow_up * (planned.n - events + until_events)
        return attrs.evolve(planned, events=events, exposure=exposure)

    def fisher_information(self, theta: Values) -> Values:
        if self.follow_up:
            return -np.expm1(-theta * self.follow_up) / theta / theta
        return 1 / theta / theta if self.event_driven else super().fisher_information(theta)

    def moment_size(self, mean: float, variance: float) -> float:
        return float(1 / (variance * self.fisher_information(mean)))

    def _hazard(self, parameters: Parameters) -> Values:
        hazard = np.asarray(parameters["theta"])
        for value in hazard[hazard < 0]:
            fields.as_non_negative("the hazard", value)
        return parameters["theta"]

    def _require_scheme(self) -> None:
        if not (self.follow_up or self.event_driven):
            raise UnsupportedError(
                "a planned study needs a censoring scheme: pp.model('exponential', follow_up=...) "
                "for a fixed time per patient, or event_driven=True for a fixed number of events"
            )

    @classmethod
    def examples(cls) -> list[Example]:
        example = Example(
            baseline={"shape": 5.5, "rate": 7.5},
            constants={"event_driven": True},
            moments={"theta": (5.5 / 7.5, 5.5**0.5 / 7.5)},
            studies=[{"events": d, "exposure": t} for d, t in [(7, 11.5), (3, 3.25), (12, 14.0)]],
            extreme=[{"events": 1, "exposure": 1e-9}, {"events": 10**9, "exposure": 3e9}],
            bad=[{"events": 3, "exposure": 0}, {"events": 3, "exposure": 2, "n": 2}],
            observations=(
                {"time": [1.5, 0.25, 2, 1], "event": [1, 0, 1, 1]},
                {"events": 3, "exposure": 4.75, "n": 4},
            ),
        )
        studies = [(7, 11.5, 9), (3, 3.25, 4), (12, 14.0, 15)]
        followed = [{"events": d, "exposure": t, "n": n} for d, t, n in studies]
        return [example, attrs.evolve(example, constants={"follow_up": 2.5}, studies=followed)]
