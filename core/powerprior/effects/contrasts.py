"""The distribution of a treatment effect.

    difference   T - C
    ratio        exp(log T - log C)
    odds ratio   exp(logit T - logit C)

Each rests on link(T) - link(C) for independent arms, which `convolution` integrates.
"""

from __future__ import annotations

import functools
import math
from typing import Any, TypeAlias

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array, Values
from powerprior.basics.content import Block, Printable, TextTable
from powerprior.basics.scales import DIFFERENCE, RATIO, Scale, as_scale, natural_scale
from powerprior.distributions.base import Distribution
from powerprior.distributions.mixture import Mixture
from powerprior.distributions.smoothed import Smoothed
from powerprior.effects.convolution.gap import Gap
from powerprior.effects.convolution.moments import LearnedArm, factor_moments, product_moments
from powerprior.effects.convolution.unbounded import Unbounded
from powerprior.errors import InputError
from powerprior.fitting.joint import JointDistribution
from powerprior.fitting.summary import HEADINGS, figure_row
from powerprior.interfaces.likelihood import Likelihood

#: A fit, a power prior, or a parameter's distribution.
ArmLike: TypeAlias = JointDistribution | Distribution

TOLERANCE = 1e-9


@attrs.frozen(eq=False, repr=False, slots=False)
class Contrast(Printable, Distribution):
    """The distribution of a difference, ratio or odds ratio of two independent arms.

    Attributes:
        treatment: The treatment arm.
        control: The control arm.
        scale: The scale on which they are compared.
        parameter: Which of the model's parameters. None is the first.
    """

    treatment: ArmLike
    control: ArmLike
    scale: Scale
    parameter: str | None
    _gap: Gap

    @property
    def numerical_error(self) -> float:
        """An estimate of the largest error in a probability: the integral's and both arms'."""
        return self._gap.tolerance + error_of(self.treatment) + error_of(self.control)

    def support(self) -> tuple[float, float]:
        return self._support

    @functools.cached_property
    def _support(self) -> tuple[float, float]:
        treatment, control = (arm.distribution.support() for arm in self._gap.arms)
        low, high = self.scale.effect(np.array(treatment), np.array(control[::-1])).tolist()
        return low, high

    def _gaps(self, x: Values) -> Array:
        return np.asarray(np.log(x) if self.scale.is_ratio else x, float)

    def _cdf(self, x: Values) -> Values:
        return self._gap.tail(self._gaps(x), upper=False)

    def _sf(self, x: Values) -> Values:
        return self._gap.tail(self._gaps(x), upper=True)

    def _logpdf(self, x: Values) -> Values:
        # At an end of the range the density is its limit there.
        low, high = self.support()
        gaps = self._gaps(
            np.clip(x, max(np.nextafter(low, 1), low + 1e-300), np.nextafter(high, 0))
        )
        return self._gap.log_density(gaps) - (gaps if self.scale.is_ratio else 0)

    def _solve(self, tail: Array, *, upper: bool) -> Array:
        # A ratio's log is found even where the ratio is beyond the floats.
        low, high = self.support()
        if self.scale.is_ratio:
            low, high = np.log([low, high]).clip(-1e12, 1e12)
        # A probability near 1 has lost its digits, so solve for the other tail there.
        gaps, near_one = np.empty(tail.shape), tail > 0.999
        for chosen, tails, side in (~near_one, tail, upper), (near_one, 1 - tail, not upper):
            if chosen.any():
                gaps[chosen] = self._gap.quantiles(tails[chosen], (low, high), upper=side)
        return np.asarray(np.exp(gaps)) if self.scale.is_ratio else gaps

    @functools.cached_property
    def _moments(self) -> tuple[float, float]:
        treatment, control = self._gap.arms
        scale, tolerance = self.scale, self._gap.tolerance
        if scale.is_ratio:
            return product_moments(
                factor_moments(treatment, self._learned(self.treatment), scale, 1, tolerance),
                factor_moments(control, self._learned(self.control), scale, -1, tolerance),
            )
        (first, first_sd), (second, second_sd) = treatment.moments, control.moments
        if 1e3 * (first_sd + second_sd) < abs(second):
            first, second = (_mean_minus(arm.distribution, second) for arm in self._gap.arms)
        sd = math.hypot(first_sd, second_sd)
        return first - second, sd * sd

    def _learned(self, arm: ArmLike) -> LearnedArm | None:
        if isinstance(arm, JointDistribution) and arm.weighted.decay:
            return LearnedArm(arm, arm.model.parameter(self.parameter))
        return None

    def _mean(self) -> Values:
        return np.float64(self._moments[0])

    def _var(self) -> Values:
        return np.float64(self._moments[1])

    def _rvs(self, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
        if self.scale is DIFFERENCE:
            return np.subtract(
                *(arm.distribution.unchecked.rvs(shape, rng) for arm in self._gap.arms)
            )
        first, second = (arm.linked(arm.draw(shape, rng), self.scale) for arm in self._gap.arms)
        return np.exp(first - second)

    def to_dict(self) -> dict[str, Any]:
        """The scale and the figures as plain numbers and text."""
        names = {"scale": self.scale.name, "parameter": self.parameter}
        return names | self.figures._asdict() | {"numerical_error": self.numerical_error}

    def blocks(self) -> list[Block]:
        row = figure_row(self.scale.written(self.parameter), self.figures)
        return [TextTable(["Effect", *HEADINGS], [row])]


def contrast(
    *,
    treatment: ArmLike,
    control: ArmLike,
    scale: str | Scale = "difference",
    parameter: str | None = None,
    tolerance: float = TOLERANCE,
) -> Contrast:
    """The distribution of the effect of `treatment` against `control`, by integration.

    Args:
        treatment: A fit, a power prior, or a continuous distribution of ours, such as `fit.theta`.
        control: The same, independent of the treatment arm.
        scale: "difference", "ratio" or "odds-ratio". Rates and hazards take "rate-ratio" and
            "hazard-ratio" too.
        parameter: Which of the model's parameters. The default is the first.
        tolerance: The largest error in a probability that the integration may add.

    Returns:
        A distribution, with `mean`, `interval`, `sf` and the rest. It prints as a table.

    Raises:
        InputError: An arm is not continuous, the arms' parameters are different quantities, or the
            scale is unknown or does not suit their range.
        ImproperError: An arm is an improper prior.

    Examples:
        >>> treated = pp.fit("beta-binomial", current={"events": 28, "n": 50})
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> control = prior.update({"events": 9, "n": 25})
        >>> effect = pp.contrast(treatment=treated, control=control, scale="difference")
        >>> round(effect.mean(), 3), round(effect.sf(0), 3)
        (0.217, 0.984)
    """
    scale = as_scale(scale)
    arms = marginal_of(treatment, parameter), marginal_of(control, parameter)
    if isinstance(treatment, JointDistribution) and isinstance(control, JointDistribution):
        require_one_quantity(treatment, control, parameter)
        scale.check_meaning(control.model.meaning)
    scale = RATIO if scale.of else scale
    if any(arm.discrete for arm in arms):
        raise InputError("a contrast needs two continuous distributions")
    lows, highs = zip(*(arm.support() for arm in arms), strict=True)
    support = min(lows), max(highs)
    scale.check(support)
    first, second = (Unbounded(arm, natural_scale(support)) for arm in arms)
    gap = Gap(first, second, scale, fields.as_positive("tolerance", tolerance))
    return Contrast(treatment, control, scale, parameter, gap)


def marginal_of(arm: ArmLike, parameter: str | None) -> Distribution:
    """The distribution of one of an arm's parameters."""
    if isinstance(arm, Distribution):
        return arm
    if not isinstance(arm, JointDistribution):
        raise InputError(
            f"an arm must be a fit, a power prior or a plugin.Distribution, got {arm!r}"
        )
    return arm.weighted.marginal(arm.model.parameter(parameter))


def error_of(arm: ArmLike | None) -> float:
    """An arm's numerical error. A bare distribution is taken as exact."""
    return arm.numerical_error if isinstance(arm, JointDistribution | Contrast | Smoothed) else 0.0


def require_one_quantity(
    treatment: JointDistribution, control: JointDistribution, parameter: str | None
) -> None:
    """Refuse two arms whose parameters mean different things."""
    first, second = treatment.model, control.model
    names = first.parameter(parameter), second.parameter(parameter)
    if first.name == second.name and set(first.parameters) != set(second.parameters):
        raise InputError(
            f"the treatment arm has the parameters {', '.join(first.parameters)} and the control "
            f"arm has {', '.join(second.parameters)}. Give both arms a model that names them all"
        )
    if first.name == second.name:
        same = names[0] == names[1]
    else:
        same = first.meaning == second.meaning != Likelihood.meaning
        same &= names == (first.parameters[0], second.parameters[0])
    if not same:
        one, other = (
            f"{model.meaning if name == 'theta' else name} of {model.name!r}"
            for model, name in zip((first, second), names, strict=True)
        )
        raise InputError(
            f"the treatment arm has the {one} and the control arm has the {other}, "
            "which are not the same quantity"
            + (". Name a parameter" if first.name == second.name else "")
        )


def _mean_minus(distribution: Distribution, reference: float) -> float:
    if isinstance(distribution, Mixture):
        return float(distribution.components.unchecked.mean_minus(reference) @ distribution.weights)
    return float(distribution.unchecked.mean_minus(reference))
