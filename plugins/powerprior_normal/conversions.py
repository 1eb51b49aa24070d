"""Ways for this package's models to read other models' data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import expit, logit

from powerprior.plugin import Conversion, Distribution, InputError, Transformed, Values


class LogOdds(Conversion):
    """The empirical logit, with Woolf's standard error."""

    name = "log odds"
    source = "beta-binomial"
    target = "normal"
    description = (
        "Each study is its log odds, with variance 1/events + 1/non-events; if either count is "
        "zero, 0.5 is added to both. That is fair with at least 5 of each."
    )

    def convert(self, study: Any) -> dict[str, float]:
        if study.n == 0:
            raise InputError("a study with n=0 has no log odds")
        added = 0.5 if study.events in (0, study.n) else 0
        events, rest = study.events + added, study.n - study.events + added
        return _estimate(study, math.log(events / rest), math.sqrt(1 / events + 1 / rest))

    def original(self, distribution: Distribution) -> Distribution:
        return Transformed(distribution, expit, logit, _log_slope_of_logit)

    def doubt(self, study: Any) -> str | None:
        fewest = min(study.events, study.n - study.events)
        return "under 5 events or non-events" if fewest < 5 else None


class LogRate(Conversion):
    """The log of events over exposure."""

    name = "log rate"
    source = "poisson"
    target = "normal"
    description = (
        "Each study is its log rate, with variance 1/events; a count of zero becomes 0.5. "
        "That is fair with at least 5 events."
    )

    def convert(self, study: Any) -> dict[str, float]:
        if study.exposure == 0:
            raise InputError("a study with exposure=0 has no log rate")
        events = study.events or 0.5
        return _estimate(study, math.log(events) - math.log(study.exposure), events**-0.5)

    def original(self, distribution: Distribution) -> Distribution:
        return Transformed(distribution, np.exp, np.log, _log_slope_of_log)

    def doubt(self, study: Any) -> str | None:
        return "under 5 events" if study.events < 5 else None


class KnownSD(Conversion):
    """The sample's mean, with its estimated standard error."""

    name = "SD as known"
    source = "normal-unknown-variance"
    target = "normal"
    description = (
        "Each study is its mean, with the standard error sd / sqrt(n) taken as known. "
        "That is fair from 30 observations."
    )

    def convert(self, study: Any) -> dict[str, float]:
        if study.n == 0 or study.sd == 0:
            raise InputError(f"n={study.n} and sd={study.sd:g} give no standard error")
        return _estimate(study, study.mean, study.sd / math.sqrt(study.n))

    def doubt(self, study: Any) -> str | None:
        return "under 30 observations" if study.n < 30 else None


def _estimate(study: Any, estimate: float, se: float) -> dict[str, float]:
    return {"estimate": estimate, "se": se} | ({"weighted": True} if study.is_weighted else {})


def _log_slope_of_log(rate: Values) -> Values:
    return -np.log(rate)


def _log_slope_of_logit(probability: Values) -> Values:
    return -np.log(probability) - np.log1p(-probability)


CONVERSIONS: list[type[Conversion]] = [LogOdds, LogRate, KnownSD]
