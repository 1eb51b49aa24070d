"""Ways for this package's models to read other models' data."""

from __future__ import annotations

from typing import Any

from powerprior.plugin import Conversion


class PatientsAsExposure(Conversion):
    """The rate is then events per patient, which stands for the probability."""

    name = "n as exposure"
    source = "beta-binomial"
    target = "poisson"
    description = (
        "Each patient is one unit of exposure, and the rate stands for the probability. "
        "That overstates the variance, and is fair while at most 10% have the event."
    )

    def convert(self, study: Any) -> dict[str, float]:
        return {"events": study.events, "exposure": study.n, "weighted": study.is_weighted}

    def doubt(self, study: Any) -> str | None:
        return "over 10% have the event" if 10 * study.events > study.n else None


CONVERSIONS: list[type[Conversion]] = [PatientsAsExposure]
