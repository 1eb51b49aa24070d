"""The scales on which two arms are compared."""

from __future__ import annotations

import math
from collections.abc import Callable

import attrs
import numpy as np

from powerprior.basics.arrays import Values
from powerprior.basics.axes import Axis
from powerprior.errors import InputError, unknown


@attrs.frozen(repr=False)
class Scale(Axis):
    """A contrast that is `link(treatment) - link(control)`, or the exponential of that."""

    name: str
    #: How the contrast is written, with a place for each arm.
    formula: str
    #: A word that a model's `meaning` must hold for this scale to be of it.
    of: str = ""

    @property
    def is_ratio(self) -> bool:
        return not self.is_plain

    @property
    def null(self) -> float:
        """The contrast of two equal arms."""
        return float(self.is_ratio)

    def effect(self, treatment: Values, control: Values) -> Values:
        """The contrast of two parameter values."""
        with np.errstate(all="ignore"):
            gap = self.link(treatment) - self.link(control)
            return np.exp(gap) if self.is_ratio else gap

    def threshold(self, control: Values, margin: Values) -> Values:
        """The treatment value whose contrast with `control` is `margin`.

        It rises with both, and may lie outside the parameter's range.
        """
        with np.errstate(divide="ignore", over="ignore"):
            return self.inverse(self.link(control) + (np.log(margin) if self.is_ratio else margin))

    def check(self, support: tuple[float, float]) -> None:
        """Refuse a parameter with this range if the scale is not defined on all of it."""
        (low, high), (lowest, highest) = support, self.ends
        if low < lowest or high > highest:
            raise InputError(
                f"the scale {self.name!r} needs a parameter between {lowest:g} and {highest:g}, "
                f"and this one runs from {low:g} to {high:g}"
            )

    def check_meaning(self, meaning: str) -> None:
        if self.of not in meaning:
            raise InputError(f"the scale {self.name!r} does not compare a {meaning}; use 'ratio'")

    def written(self, parameter: str | None = None) -> str:
        """The contrast as text, such as "treatment - control"."""
        suffix = f" {parameter}" if parameter else ""
        return self.formula.format(f"treatment{suffix}", f"control{suffix}")

    def __repr__(self) -> str:
        return repr(self.name)

    def __reduce__(self) -> tuple[Callable[[str], Scale], tuple[str]]:
        return as_scale, (self.name,)


DIFFERENCE = Scale(-math.inf, math.inf, "difference", "{} - {}")
RATIO = Scale(0.0, math.inf, "ratio", "{} / {}")
ODDS_RATIO = Scale(0.0, 1.0, "odds-ratio", "odds({}) / odds({})")
_NAMED = [attrs.evolve(RATIO, name=f"{of}-ratio", of=of) for of in ("rate", "hazard")]
SCALES = {scale.name: scale for scale in (DIFFERENCE, RATIO, ODDS_RATIO, *_NAMED)}


def as_scale(scale: str | Scale) -> Scale:
    """The scale of this name."""
    if isinstance(scale, Scale):
        return scale
    if not isinstance(scale, str) or scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    return SCALES[scale]


def natural_scale(support: tuple[float, float]) -> Scale:
    """The scale with the narrowest domain that holds this range."""
    if support[0] < 0:
        return DIFFERENCE
    return ODDS_RATIO if support[1] <= 1 else RATIO
