"""The data that a model's author gives to the conformance suite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

Data = Mapping[str, Any]


@attrs.frozen(kw_only=True)
class Example:
    """One setting of a model, with data that suit it. The suite supplies the assertions.

    Attributes:
        baseline: A proper baseline prior that the studies roughly agree with. Avoid 0 and 1 here
            and in the constants, since they hide mistakes such as a rate used for a scale.
        studies: Three or more small studies that differ in size and in outcome.
        constants: The model's constants, set so that every capability works.
        moments: Each parameter's mean and SD under the baseline, worked out by hand.
        extreme: Valid studies at the limits: huge, tiny, or with an outcome on a boundary.
        bad: Studies that must be refused.
        observations: Raw observations, and the study that sums them up.
        expected_failures: The reason why each of these laws, by name, is known to fail.
    """

    baseline: Data
    studies: Sequence[Data]
    constants: Data = attrs.Factory(dict)
    moments: Mapping[str, tuple[float, float]] = attrs.Factory(dict)
    extreme: Sequence[Data] = ()
    bad: Sequence[Data] = ()
    observations: tuple[Data, Data] | None = None
    expected_failures: Mapping[str, str] = attrs.Factory(dict)
