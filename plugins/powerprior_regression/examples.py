"""The regression models' data for the conformance suite."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from powerprior.plugin import Example

_BASELINE = {"mean": 0.25, "sd": 1.5}


def _study(count: int, **outcomes: Any) -> dict[str, list[float]]:
    """Made-up patients. Each column repeats its pattern."""
    columns: dict[str, Any] = {
        "treated": [0, 1],
        "dose": [-1.2, 0.3, 0.8, -0.4, 1.5, 0.1, -0.7],
    } | outcomes
    return {name: np.resize(values, count).tolist() for name, values in columns.items()}


def _examples(
    response: str, patterns: list[dict[str, Any]], bad: dict[str, Any], **constants: Any
) -> list[Example]:
    *usual, extreme = patterns
    studies = [_study(count, **own) for count, own in zip((30, 24, 17), usual, strict=True)]
    example = Example(
        baseline=_BASELINE,
        constants={"formula": f"{response} ~ treated + dose"} | constants,
        moments={"treated": (0.25, 1.5), "dose": (0.25, 1.5)},
        studies=studies,
        extreme=[_study(12, **extreme)],
        bad=[studies[0] | bad, studies[0] | {"dose": [math.nan] * 30}, {"treated": [0, 1]}],
        observations=(studies[2], studies[2]),
    )
    return [example]


LOGISTIC = _examples(
    "cured",
    [{"cured": [1, 0, 0, 1, 1]}, {"cured": [0, 1, 1, 0, 0]}, {"cured": [1, 0, 0]}, {"cured": [0]}],
    {"cured": [2] * 30},
    separate=["intercept"],
)

_COUNTS = [
    {"flares": pattern, "years": [1.5, 0.5, 2.25]}
    for pattern in ([2, 0, 1, 5, 0], [1, 3, 0, 0, 7], [0, 4, 1, 0], [0])
]
POISSON = _examples("flares", _COUNTS, {"years": [0] * 30}, exposure="years")
NEGATIVE_BINOMIAL = _examples("flares", _COUNTS, {"flares": [0.5] * 30}, exposure="years")

_TIMES = [
    {"time": [0.4, 2.5, 1.1, 0.2, 3.0], "event": [1, 0, 1]},
    {"time": [1.7, 0.6, 0.3, 2.2, 0.9], "event": [1, 1, 0]},
    {"time": [0.5, 0.0, 2.8, 1.3, 0.1], "event": [1, 0, 0, 1, 1]},
    {"time": [1.0, 2.0, 0.5], "event": [0]},
]
PIECEWISE = _examples(
    "Surv(time, event)", _TIMES, {"time": [-1] * 30}, cuts=[0.75], separate="hazards"
)
WEIBULL = _examples("Surv(time, event)", _TIMES, {"time": [0] * 30})
