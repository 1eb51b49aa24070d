"""The distribution of a treatment effect."""

from __future__ import annotations

from typing import TypeAlias

import attrs
import numpy as np
from scipy import special

from powerprior.arrays import Values
from powerprior.belief import Belief
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError
from powerprior.scales import Scale, as_scale

#: A fit, a power prior, or a parameter's distribution.
Arm: TypeAlias = Belief | Distribution


def marginal_of(arm: Arm, parameter: str | None) -> Distribution:
    if isinstance(arm, Distribution):
        return arm
    if not isinstance(arm, Belief):
        raise InputError(f"an arm must be a fit, a power prior or a distribution, got {arm!r}")
    return arm.parameters[arm.model.parameter(parameter)]


@attrs.frozen(eq=False, repr=False, slots=False)
class Contrast(Distribution):
    treatment: Distribution
    control: Distribution
    scale: Scale
    numerical_error: float = 1e-9

    def __attrs_post_init__(self) -> None:
        scores = np.linspace(-7, 7, 113)
        weights = np.exp(-scores * scores / 2)
        vars(self).update(x=self.control.ppf(special.ndtr(scores)), w=weights / weights.sum())

    def support(self) -> tuple[float, float]:
        return (0.0 if self.scale.is_ratio else -np.inf), np.inf

    def _cdf(self, x: Values) -> Values:
        return self.treatment.cdf(self.scale.threshold(self.x, x[..., None])) @ self.w

    def _logpdf(self, x: Values) -> Values:
        t = self.scale.threshold(self.x, x[..., None])
        density = (self.treatment.pdf(t) * self.scale.stretch(t)) @ self.w
        return np.log(density / (x if self.scale.is_ratio else 1))

    def _effects(self) -> Values:
        t = self.treatment.ppf(special.ndtr(np.linspace(-7, 7, 113)))
        return self.scale.effect(t[:, None], self.x)

    def _mean(self) -> Values:
        return self.w @ self._effects() @ self.w

    def _var(self) -> Values:
        return self.w @ (self._effects() - self._mean()) ** 2 @ self.w


def contrast(
    *, treatment: Arm, control: Arm, scale: str | Scale = "difference", parameter: str | None = None
) -> Contrast:
    arms = marginal_of(treatment, parameter), marginal_of(control, parameter)
    for arm in arms:
        as_scale(scale).check(arm.support())
    return Contrast(*arms, as_scale(scale))
