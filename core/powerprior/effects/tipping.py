"""The fixed discounts, or mixture weights, at which a verdict flips.

They are the roots in [0, 1] of probit(P(claim | D, a)) - probit(probability). There can be several,
so a scan in the log of the discount, or the logit of the weight, brackets each for Brent (1973).
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeGuard, TypeVar, cast

import numpy as np
from scipy import special

from powerprior.basics.content import Printable
from powerprior.distributions.base import Distribution, Figures
from powerprior.effects.contrasts import ArmLike, marginal_of
from powerprior.effects.success import Criterion, SuccessLike, rule_for
from powerprior.errors import InputError, unknown
from powerprior.fitting.joint import JointDistribution
from powerprior.fitting.power_prior import Fit, PowerPrior

A = TypeVar("A", bound=ArmLike | None)

#: What can be varied, and what outputs call it.
VARIED = {"discount": "fixed discount", "weight": "mixture weight"}

# A posterior moves smoothly in the log of a discount, or the logit of a weight, over about 1.
_STEP = 1 / 3
_UNMOVED = 1e-4  # in SDs: below such a discount the posterior is linear in it
_TIED = 1e-10  # a score this near 0 has no sign that can be trusted


class TippingPoints(Printable, tuple[float, ...]):
    """The values at which the verdict flips, in rising order.

    Attributes:
        varied: "discount" or "weight".
    """

    varied: str
    _met_at_full: bool

    def __new__(
        cls, flips: Iterable[float], met_at_full: bool = False, varied: str = "discount"
    ) -> TippingPoints:
        points = super().__new__(cls, flips)
        points._met_at_full, points.varied = met_at_full, varied
        return points

    @property
    def met(self) -> tuple[tuple[float, float], ...]:
        """The ranges of values in which the rule is met."""
        ranges = tuple(itertools.pairwise((0.0, *self, 1.0)))
        return ranges[(len(ranges) + self._met_at_full) % 2 :: 2]

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain lists."""
        met = [list(ends) for ends in self.met]
        return {"varied": self.varied, "flips": list(self), "met": met}

    def __str__(self) -> str:
        what = VARIED[self.varied]
        meaning = " The weight is the prior probability of borrowing." * (self.varied == "weight")
        if not self:
            return f"The rule is met at {'every' if self.met else 'no'} {what}.{meaning}"
        edges = itertools.pairwise(["0", *map(_shown, self), "1"])
        ranges = list(edges)[(len(self) + 1 + self._met_at_full) % 2 :: 2]
        listed = " and ".join(f"from {low} to {high}" for low, high in ranges)
        return f"The rule is met at {what}s {listed}.{meaning}"


def _shown(flip: float) -> str:
    if flip > 1 - 1e-14:
        return "just below 1"
    return f"{flip:.6g}" if flip < 1 - 1e-4 else f"1 - {1 - flip:.2g}"


def tipping_point(
    rule: SuccessLike,
    *,
    treatment: ArmLike | None = None,
    control: ArmLike | None = None,
    vary: str | None = None,
) -> TippingPoints:
    """Every fixed discount, or mixture weight, in [0, 1] at which the verdict of `rule` flips.

    Args:
        rule: The success rule.
        treatment: The treatment arm's fit.
        control: The control arm's fit.
        vary: "discount" gives one fixed discount to every historical study, in both arms. "weight"
            gives one weight to each arm whose rule is `Robust`, and leaves any other as it is. The
            default is "weight" if there is such an arm.

    Returns:
        A sorted tuple, which is empty if the verdict never changes. Its `varied` says of what.

    Raises:
        InputError: The arms do not match the rule, no arm has a history, or `vary` is "weight" and
            no arm has one.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> flips = pp.tipping_point(pp.Success(above=0.3, probability=0.75), treatment=fit)
        >>> [round(discount, 3) for discount in flips]
        [0.139]
    """
    rule, varied = rule_for(rule, treatment, control), what_to_vary(vary, [treatment, control])
    scores, flips = [], []
    for criterion in rule.criteria:
        criterion.quantity(treatment=treatment, control=control)  # refuses what does not fit
        borrowers = [arm for arm in (treatment, control) if varies(arm, varied)]
        if not borrowers:
            raise InputError("a tipping point needs an arm with historical studies")
        at = functools.partial(_posterior, varied, criterion.parameter)
        score = functools.cache(functools.partial(_score, criterion, at, treatment, control))
        noise = max(arm.problem.bound.aim for arm in borrowers)
        if varied == "weight":
            spans = np.array([_weight_span(functools.partial(at, arm), noise) for arm in borrowers])
            flips += _roots(score, special.expit, spans.min(), spans.max(), [0.0, 1.0], noise)
        else:
            ranges = [_range(arm, criterion.parameter) for arm in borrowers]
            # Once one arm has spread beyond all measure, the other no longer matters.
            spread_out = [each.floor for each in ranges if each.spreads]
            floor = max(spread_out) if spread_out else min(each.floor for each in ranges)
            zero = [0.0] * all(each.reaches_zero for each in ranges)
            flips += _roots(score, math.exp, math.log(floor), 0, zero, noise)
        scores.append(score)
    # One criterion's flip is no flip of the rule while another criterion fails.
    flips = sorted(set(flips))
    between = [(low + high) / 2 for low, high in itertools.pairwise([0.0, *flips])]
    met = [all(score(value) > _TIED for score in scores) for value in [*between, 1.0]]
    changes = [before != after for before, after in itertools.pairwise(met)]
    return TippingPoints(itertools.compress(flips, changes), met[-1], varied)


def what_to_vary(vary: str | None, arms: Iterable[ArmLike | None]) -> str:
    """The checked choice. The default is the weight, if an arm has one."""
    has_weight = any(varies(arm, "weight") for arm in arms)
    if vary is None:
        return "weight" if has_weight else "discount"
    if not isinstance(vary, str) or vary not in VARIED:
        raise unknown("thing to vary", vary, VARIED)
    if vary == "weight" and not has_weight:
        raise InputError(
            "no arm borrows by a rule with a weight, such as Robust; vary the discount"
        )
    return vary


def varies(arm: ArmLike | None, varied: str) -> TypeGuard[Fit | PowerPrior]:
    """Whether the arm has a history that the varied thing acts on."""
    if not (isinstance(arm, Fit | PowerPrior) and arm.historical):
        return False
    return varied == "discount" or _prior(arm).discount.weight_option is not None


def at_value(arm: A, varied: str, value: float) -> A:
    """The arm at this fixed discount or weight, if it has one."""
    if not varies(arm, varied):
        return arm
    rule = value if varied == "discount" else _prior(arm).discount.at_weight(value)
    return cast(A, arm.given(rule))


def _prior(arm: Fit | PowerPrior) -> PowerPrior:
    return arm.prior if isinstance(arm, Fit) else arm


def _posterior(varied: str, parameter: str | None, arm: ArmLike, value: float) -> Distribution:
    if varied == "weight" or not varies(arm, varied):
        return marginal_of(at_value(arm, varied, value), parameter)
    posterior = arm.problem.marginal_at(value, arm.model.parameter(parameter))
    if posterior is None:
        raise arm.problem.improper(f"the fit at the discount {value:g} needs a proper baseline")
    return posterior


def _score(
    criterion: Criterion,
    at: Callable[[ArmLike, float], Distribution],
    treatment: ArmLike | None,
    control: ArmLike | None,
    value: float,
) -> float:
    """Above 0 where the criterion is met. Unlike a probability it does not level off."""
    treated, untreated = (None if arm is None else at(arm, value) for arm in (treatment, control))
    quantity = criterion.quantity(treatment=treated, control=untreated)
    needed, sign = criterion.probability, 1 if criterion.side == "above" else -1
    with np.errstate(all="ignore"):
        sds = (
            sign
            * (quantity.unchecked.mean() - criterion.margin)
            / np.sqrt(quantity.unchecked.var())
        )
    # Far from the margin Cantelli's inequality settles the verdict.
    if not 1 / min(needed, 1 - needed) < sds * sds < math.inf:
        sds = special.ndtri(np.clip(criterion.chance(quantity), 1e-300, 1 - 1e-16))
    return float(sds - special.ndtri(needed))


class _Range(NamedTuple):
    #: The discount below which nothing more happens.
    floor: float
    #: Whether the fit at 0 is proper and, if not, whether it grows ever wider on the way there.
    reaches_zero: bool
    spreads: bool


def _range(arm: JointDistribution, parameter: str | None) -> _Range:
    name = arm.model.parameter(parameter)
    posterior = functools.partial(
        arm.problem.marginal_at, parameter=arm.model.ratio_term(name) or name
    )
    alone, floor = posterior(0.0), 1.0
    full = last = _posterior("discount", parameter, arm, floor)
    while floor > 1e-290 and (lower := posterior(floor / 10)) is not None:
        # With no limit at 0 to approach, the posterior may collapse or spread without end.
        if (
            alone is None
            and not 1e-6 < (growth := lower.figures.spread / full.figures.spread) < 1e30
        ):
            return _Range(min(floor, 0.1), False, not growth < 1)
        floor /= 10
        limit, last = (alone or last).figures, lower
        if _is_unmoved(limit, lower.figures, arm.problem.bound.aim):
            break
    return _Range(min(floor, 0.1), alone is not None, False)


def _is_unmoved(limit: Figures, figures: Figures, noise: float) -> bool:
    return limit.distance(figures) < max(_UNMOVED, 20 * noise) * limit.spread


def _weight_span(posterior: Callable[[float], Distribution], noise: float) -> list[float]:
    """The logits of the weight between which the posterior is neither that at 0 nor that at 1."""
    span = []
    for end, sign, farthest in (0.0, -1, 700), (1.0, 1, 36):
        limit, logit = posterior(end).figures, 2.0
        while logit < farthest and not _is_unmoved(
            limit, posterior(special.expit(sign * logit)).figures, noise
        ):
            logit += 2
        span.append(sign * logit)
    return span


def _roots(
    score: Callable[[float], float],
    value_at: Callable[[float], float],
    start: float,
    stop: float,
    ends: list[float],
    noise: float,
) -> list[float]:
    """Every root of `score` for a log or logit from `start` to `stop`, and from there to `ends`.

    `noise` is that of a numerical model's score. No turn or digit below it is looked for.
    """
    from scipy import interpolate, optimize

    logs = np.linspace(start, stop, math.ceil((stop - start) / _STEP / (1 + bool(noise))) + 1)
    values = np.array([score(value_at(log)) for log in logs])
    # Two roots between the same samples show as a turn towards 0, and three in the spline.
    guesses = interpolate.CubicSpline(logs, values).roots(extrapolate=False)
    extra = [(low + high) / 2 for low, high in itertools.pairwise(guesses[~np.isnan(guesses)])]
    for place, value in enumerate(values):
        around = slice(max(place - 1, 0), place + 2)
        heights = np.sign(value) * values[around]
        if _TIED < abs(value) == heights.min() < 4 * np.ptp(heights) and np.ptp(heights) > noise:
            turn = optimize.minimize_scalar(
                lambda log, sign: sign * score(value_at(log)),
                bounds=(logs[around][0], logs[around][-1]),
                args=(np.sign(value),),
                options={"xatol": max(1e-7, 30 * noise)},
            )
            extra.append(turn.x)
    tried = sorted({*ends, *(float(value_at(log)) for log in [*logs, *extra])})
    decided = [value for value in tried if abs(score(value)) > _TIED]
    roots = [
        optimize.brentq(score, low, high, xtol=max(1e-12, noise / 3) * min(high, 1 - low))
        for low, high in itertools.pairwise(decided)
        if (score(low) > 0) != (score(high) > 0)
    ]
    digits = math.ceil(-math.log10(noise)) if noise else 17
    return [float(f"{x:.{digits}g}") if x < 0.99 else x for x in roots]
