"""The linear model's data for the conformance suite."""

from __future__ import annotations

import math
from typing import Any

from powerprior.plugin import Example


def _study(doses: list[float], y: list[float], **groups: Any) -> dict[str, Any]:
    return {"X": [[dose, 1] for dose in doses], "y": y, **groups}


_VARIANCE, _SD = 5.5 / 3.5, 5.5**0.5 * math.gamma(4) / math.gamma(4.5)

EXAMPLE = Example(
    baseline={"mean": [0.5, 2.5], "kappa": [1.5, 0.75], "shape": 4.5, "scale": 5.5},
    constants={"coefficients": ["dose", "intercept"], "design": [[0, 1], [2, 1]]},
    moments={
        "dose": (0.5, (_VARIANCE / 1.5) ** 0.5),
        "intercept": (2.5, (_VARIANCE / 0.75) ** 0.5),
        "sd": (_SD, (_VARIANCE - _SD**2) ** 0.5),
    },
    studies=[
        _study([0, 1, 2, 0.5, -1, 1.5], [2.1, 3.9, 2.8, 1.7, 2.4, 4.6]),
        _study([0, 0, 0, 0], [1.2, 3.1, 2.6, 3.8]),
        _study([-0.5, 2], [1.9, 3.2], n=[5, 3], sd=[1.3, 0.8]),
    ],
    extreme=[_study([3], [1e6]), _study([0, 1], [2, 3], n=[10**9] * 2, sd=[1.5, 1.25])],
    bad=[_study([0, 1], [1, 2, 3]), _study([0, math.nan], [1, 2]), {"y": [1, 2], "X": 3}],
    observations=(_study([1] * 5, [2, 4, 3, 2, 4]), _study([1], [3], n=[5], sd=[1])),
)
