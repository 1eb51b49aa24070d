"""Success rules, and their verdicts.

A rule is met if P(quantity > margin | D) > probability, or the same with <, in every criterion.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import ArrayLike, Values
from powerprior.basics.content import Block, Detail, Missing, Printable, Text, TextTable
from powerprior.basics.scales import SCALES, Scale, as_scale
from powerprior.basics.text import error_text
from powerprior.distributions.base import Distribution
from powerprior.distributions.smoothed import Smoothed
from powerprior.effects.contrasts import ArmLike, Contrast, contrast, error_of, marginal_of
from powerprior.errors import ImproperError, InputError, PowerPriorError, UndefinedError, unknown
from powerprior.fitting.joint import JointDistribution
from powerprior.fitting.power_prior import Fit
from powerprior.fitting.summary import IMPROPER
from powerprior.interfaces.likelihood import Model

_KEYS = ("above", "below", "probability", "scale", "parameter")
PRIOR_NOTE = "The prior probability uses the priors and the history alone."
_TIE = 4e-10  # as a share of the tail that a criterion leaves


@attrs.frozen(repr=False)
class Criterion(Printable):
    """One inequality: P(quantity is on `side` of `margin`) > `probability`.

    Attributes:
        scale: The scale of the contrast, or None for a claim about one arm.
        side: "above" or "below".
        margin: The value that the quantity is compared with.
        probability: What the probability of the claim must exceed.
        parameter: Which of the model's parameters. None is the first.
    """

    scale: Scale | None
    side: str
    margin: float
    probability: float
    parameter: str | None = None

    def quantity(
        self, *, treatment: ArmLike | None = None, control: ArmLike | None = None
    ) -> Distribution:
        """The distribution that the claim is about.

        Args:
            treatment: The treatment arm.
            control: The control arm. A claim with no scale takes only one of the two.

        Returns:
            Their contrast, or the one arm's parameter.

        Raises:
            InputError: The arms do not match the claim.

        Examples:
            >>> fit = pp.fit("beta-binomial", current={"events": 9, "n": 25})
            >>> (criterion,) = pp.Success(above=0.25, probability=0.9).criteria
            >>> round(criterion.quantity(treatment=fit).mean(), 3)
            0.37
        """
        arms = [arm for arm in (treatment, control) if arm is not None]
        if self.scale is None and len(arms) == 1:
            return marginal_of(arms[0], self.parameter)
        if self.scale is None:
            raise InputError(
                f"{self} has no scale, so it takes one arm, and got {len(arms)}. "
                "To compare two arms give it a scale, such as 'difference'"
            )
        if treatment is None or control is None:
            raise InputError(f"{self} has a scale, so it needs a treatment arm and a control arm")
        return contrast(
            treatment=treatment, control=control, scale=self.scale, parameter=self.parameter
        )

    def chance(self, quantity: Distribution) -> Values:
        """The probability of the claim.

        Args:
            quantity: The distribution that the claim is about.

        Returns:
            Its tail on the claim's side of the margin.

        Examples:
            >>> theta = pp.fit("beta-binomial", current={"events": 9, "n": 25}).theta
            >>> round(pp.Success(above=0.25, probability=0.9).criteria[0].chance(theta), 3)
            0.909
        """
        return quantity.sf(self.margin) if self.side == "above" else quantity.cdf(self.margin)

    def surplus(self, chance: float) -> float:
        """How far a probability is above the one that is needed.

        Args:
            chance: The probability of the claim.

        Returns:
            A number above 0 if that meets the criterion. A tie, within rounding, does not.

        Examples:
            >>> round(pp.Success(above=0, probability=0.95).criteria[0].surplus(0.97), 3)
            0.02
        """
        return chance - self.probability - _TIE * min(self.probability, 1 - self.probability)

    @property
    def subject(self) -> str:
        """The quantity as text."""
        return self.scale.written(self.parameter) if self.scale else self.parameter or "theta"

    @property
    def claim(self) -> str:
        """The claim as text, such as "treatment - control > 0"."""
        return f"{self.subject} {'>' if self.side == 'above' else '<'} {self.margin:.12g}"

    def to_dict(self) -> dict[str, Any]:
        """The keywords that give this criterion."""
        return {
            self.side: self.margin,
            "probability": self.probability,
            "scale": self.scale and self.scale.name,
            "parameter": self.parameter,
        }

    def __str__(self) -> str:
        return f"P({self.claim}) > {self.probability:.12g}"


@attrs.frozen(repr=False, init=False)
class Success(Printable):
    """A rule that declares success when a claim is probable enough.

    `first & second` is the rule that needs both. Lists of margins and probabilities do the same.

    Args:
        above: The claim is that the quantity exceeds this margin.
        below: The claim is that it is under this margin. Give one of the two.
        probability: The posterior probability that the claim must exceed.
        scale: "difference", "ratio" or "odds-ratio" to compare two arms, or "rate-ratio" or
            "hazard-ratio". None for one arm. A regression's one fit takes either.
        parameter: Which of the model's parameters. The default is the first.

    Raises:
        InputError: There is not exactly one of `above` and `below`, `probability` is missing or not
            strictly between 0 and 1, the scale is unknown, or a ratio's margin is not above 0.

    Examples:
        >>> pp.Success(above=-0.03, probability=0.95, scale="difference")
        P(treatment - control > -0.03) > 0.95
        >>> pp.Success(above=[0.2, 0.3], probability=[0.95, 0.5])
        P(theta > 0.2) > 0.95 and P(theta > 0.3) > 0.5
    """

    criteria: tuple[Criterion, ...]

    def __init__(
        self,
        *,
        above: ArrayLike | None = None,
        below: ArrayLike | None = None,
        probability: ArrayLike | None = None,
        scale: str | Scale | None = None,
        parameter: str | None = None,
    ) -> None:
        if (above is None) == (below is None):
            raise InputError(
                "a success rule needs one of above and below. For both, join two rules with &"
            )
        if probability is None:
            raise InputError("a success rule needs a probability, such as 0.95")
        if not isinstance(parameter, str | None):
            raise InputError(f"parameter must be a name, got {parameter!r}")
        side, margin = ("above", above) if below is None else ("below", below)
        chosen = None if scale is None else as_scale(scale)
        check = fields.as_positive if chosen and chosen.is_ratio else fields.as_real
        margins = [check(side, each) for each in _listed(margin)]
        levels = [fields.as_probability("probability", each) for each in _listed(probability)]
        counts = {len(margins), len(levels)}
        if 0 in counts or len(counts - {1}) > 1:
            raise InputError(f"{side} has {len(margins)} values and probability has {len(levels)}")
        pairs = np.array(np.broadcast_arrays(margins, levels)).T.tolist()
        self.__attrs_init__(tuple(Criterion(chosen, side, m, p, parameter) for m, p in pairs))

    @classmethod
    def read(cls, rule: SuccessLike) -> Success:
        """A rule from any of the forms in which calls and plans take one.

        Args:
            rule: A rule, a mapping of its keywords, or a list of those that must all hold.

        Returns:
            The rule.

        Raises:
            InputError: It is none of those, or a keyword is unknown or not valid.

        Examples:
            >>> pp.Success.read({"below": 1, "probability": 0.975, "scale": "ratio"})
            P(treatment / control < 1) > 0.975
        """
        if isinstance(rule, Success):
            return rule
        if isinstance(rule, Mapping):
            for key in rule.keys() - set(_KEYS):
                raise unknown("success key", key, _KEYS)
            return cls(**rule)
        if isinstance(rule, list | tuple) and rule:
            return functools.reduce(cls.__and__, map(cls.read, rule))
        raise InputError(
            f"expected a success rule, such as Success(above=0, probability=0.95), got {rule!r}"
        )

    @property
    def arms(self) -> int:
        """How many arms the rule takes."""
        return 1 if self.criteria[0].scale is None else 2

    def __and__(self, other: SuccessLike) -> Success:
        other = Success.read(other)
        if other.arms != self.arms:
            raise InputError(f"cannot join a rule on one arm with a rule on two: {self}; {other}")
        return self._of(self.criteria + other.criteria)

    def about(self, parameter: str | None) -> Success:
        """The same rule, about one of a model's parameters.

        Args:
            parameter: Its name. A criterion that already names one keeps its own.

        Returns:
            A new rule.

        Examples:
            >>> pp.Success(below=2, probability=0.9).about("sd")
            P(sd < 2) > 0.9
        """
        return self._of(attrs.evolve(c, parameter=c.parameter or parameter) for c in self.criteria)

    def within(self, model: Model) -> Success:
        """The rule for a model that holds both arms, with each scale as one of its quantities.

        Args:
            model: The model. For any other, the rule stays as it is.

        Returns:
            A rule that takes one fit.

        Raises:
            InputError: The model has nothing on a criterion's scale.

        Examples:
            >>> model = pp.model("logistic", formula="outcome ~ treated")
            >>> pp.Success(below=1, probability=0.975, scale="odds-ratio").within(model)
            P(odds_ratio(treated) < 1) > 0.975
        """
        if not (model.holds_both_arms and self.arms == 2):
            return self
        named = ((c, on_scale(model, c.scale, c.parameter)) for c in self.criteria if c.scale)
        return self._of(attrs.evolve(c, scale=None, parameter=name) for c, name in named)

    @classmethod
    def _of(cls, criteria: Iterable[Criterion]) -> Success:
        rule = object.__new__(cls)
        rule.__attrs_init__(tuple(criteria))
        return rule

    def evaluate(
        self, *, treatment: ArmLike | None = None, control: ArmLike | None = None
    ) -> Verdict:
        """Apply the rule to two arms or, if it has no scale, to one under either name.

        Args:
            treatment: A fit, a power prior or a distribution.
            control: The same, independent of the treatment arm.

        Returns:
            The verdict, which is true if the rule is `met`, with the `probability` of the claim.

        Raises:
            InputError: The arms do not match the rule, or cannot be compared, as in `contrast`.

        Examples:
            >>> treated = pp.fit("beta-binomial", current={"events": 28, "n": 50})
            >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
            >>> control = prior.update({"events": 9, "n": 25})
            >>> rule = pp.Success(above=0, probability=0.975, scale="difference")
            >>> verdict = rule.evaluate(treatment=treated, control=control)
            >>> verdict.met, round(verdict.probability, 3)
            (True, 0.984)
        """
        if (own := rule_for(self, treatment, control)) is not self:
            return own.evaluate(treatment=treatment, control=control)
        known: dict[str, Distribution] = {}
        for each in self.criteria:
            if each.subject not in known:
                known[each.subject] = each.quantity(treatment=treatment, control=control)
        quantities = tuple(known[each.subject] for each in self.criteria)
        chances = tuple(map(Criterion.chance, self.criteria, quantities))
        return Verdict(self, treatment, control, quantities, chances)

    def __str__(self) -> str:
        return " and ".join(map(str, self.criteria))


SuccessLike: TypeAlias = Success | Mapping[str, Any] | Sequence[Success | Mapping[str, Any]]


@attrs.frozen(eq=False, repr=False, slots=False)
class Verdict(Printable):
    """A rule applied to data.

    With several criteria, `probability`, `effect` and `prior_probability` are those of the
    `deciding` one. They are not the probability that all the claims hold at once.

    Attributes:
        rule: The rule.
        treatment: The treatment arm, or None.
        control: The control arm, or None.
        effects: For each criterion, the distribution of its quantity.
        probabilities: For each criterion, the probability of its claim.
    """

    rule: Success
    treatment: ArmLike | None
    control: ArmLike | None
    effects: tuple[Distribution, ...]
    probabilities: tuple[float, ...]

    @property
    def surpluses(self) -> tuple[float, ...]:
        """How far each probability is above the one that its criterion needs."""
        return tuple(map(Criterion.surplus, self.rule.criteria, self.probabilities))

    @property
    def each_met(self) -> tuple[bool, ...]:
        """Whether each criterion is met. A tie, to within rounding, does not meet it."""
        return tuple(surplus > 0 for surplus in self.surpluses)

    @property
    def met(self) -> bool:
        """Whether every criterion is met."""
        return all(self.each_met)

    def __bool__(self) -> bool:
        return self.met  # or `if rule.evaluate(...)` would pass every trial

    @property
    def deciding(self) -> int:
        """The place of the criterion that fails by most or, if all are met, passes by least."""
        surpluses = self.surpluses
        return surpluses.index(min(surpluses))

    @property
    def probability(self) -> float:
        """The posterior probability of the claim."""
        return self.probabilities[self.deciding]

    @property
    def effect(self) -> Distribution:
        """The distribution of the quantity that the claim is about."""
        return self.effects[self.deciding]

    @functools.cached_property
    def prior_probabilities(self) -> tuple[float, ...]:
        """The probability of each claim before the current data. An improper prior raises."""
        before = self.rule.evaluate(treatment=_prior(self.treatment), control=_prior(self.control))
        return before.probabilities

    @property
    def prior_probability(self) -> float:
        """The probability of the claim before the current data. An improper prior raises."""
        return self.prior_probabilities[self.deciding]

    @property
    def numerical_error(self) -> float:
        """An estimate of the largest error in a probability."""
        if isinstance(self.effect, Contrast):
            return self.effect.numerical_error
        if isinstance(self.effect, Smoothed):
            # The fit's error, in SDs, bounds what the integral over the discounts adds.
            margin, spread = self.rule.criteria[self.deciding].margin, self.effect.figures.spread
            fit = (
                (error_of(self.treatment) + error_of(self.control))
                * self.effect.pdf(margin)
                * spread
            )
            return max(self.effect.probability_error(margin), float(fit))
        return error_of(self.treatment) + error_of(self.control)

    @property
    def is_close(self) -> bool:
        """Whether the numerical error could change the verdict."""
        return self.could_change(self.numerical_error)

    def could_change(self, error: float) -> bool:
        """Whether an error in a probability could change the verdict.

        Args:
            error: The error's absolute size.

        Returns:
            True if the deciding probability is closer than that to the one that is needed.

        Examples:
            >>> fit = pp.fit("beta-binomial", current={"events": 9, "n": 25})
            >>> pp.Success(above=0.25, probability=0.9).evaluate(treatment=fit).could_change(0.01)
            True
        """
        needed = self.rule.criteria[self.deciding].probability
        return abs(self.probability - needed) < error

    @functools.cached_property
    def _before(self) -> tuple[tuple[float | None, ...], str | None]:
        """The prior probabilities, and why they are missing if they are."""
        try:
            return self.prior_probabilities, None
        except PowerPriorError as error:
            reason = IMPROPER if isinstance(error, ImproperError) else str(error)
            return (None,) * len(self.probabilities), reason

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain dictionaries, lists and numbers."""
        priors, reason = self._before
        rows = zip(self.rule.criteria, self.each_met, self.probabilities, priors, strict=True)
        return {
            "rule": str(self.rule),
            "met": self.met,
            "probability": self.probability,
            "prior_probability": priors[self.deciding],
            "why_no_prior_probability": reason,
            "criteria": [
                {
                    "claim": criterion.claim,
                    "rule": criterion.to_dict(),
                    "met": met,
                    "probability": after,
                    "prior_probability": before,
                }
                for criterion, met, after, before in rows
            ],
            "numerical_error": self.numerical_error,
            "within_numerical_error": self.is_close,
        }

    def blocks(self) -> Iterator[Block]:
        (priors, reason), rows = self._before, []
        for criterion, met, *chances in zip(
            self.rule.criteria, self.each_met, self.probabilities, priors, strict=True
        ):
            needed = criterion.probability
            shown = ("undefined" if p is None else shown_probability(p, needed) for p in chances)
            rows.append([str(criterion), "met" if met else "not met", *shown])
        both = "Success rule", "Verdict"
        full = *both, "Posterior probability", "Prior probability of the claim"
        yield TextTable([*both, "Posterior", "Prior"], rows, 2, full_headings=full)
        if len(rows) > 1:
            yield Text(f"The rule needs every criterion, and is {'' if self.met else 'not '}met.")
        yield Detail(Text(PRIOR_NOTE, "note"))
        if reason:
            yield Missing("Prior probability of the claim", reason)
        if self.is_close:
            error = error_text(self.numerical_error)
            yield Text(
                f"The numerical error, {error}, is enough to change this verdict.", "caution"
            )


def rule_for(rule: SuccessLike, *arms: ArmLike | None) -> Success:
    """The rule `within` the model of the only arm, or else as it is."""
    given = [arm for arm in arms if arm is not None]
    if len(given) != 1 or not isinstance(only := given[0], JointDistribution):
        return Success.read(rule)
    return Success.read(rule).within(only.model)


def on_scale(model: Model, scale: Scale, parameter: str | None) -> str:
    """The quantity that compares the arms on this scale, in a model that holds both."""
    if (name := model.on_scale(scale.name, parameter)) is None:
        own = " or ".join(repr(each) for each in SCALES if model.on_scale(each, parameter))
        raise InputError(
            f"the model {model.name!r} has nothing on the scale {scale.name!r}: use {own}"
        )
    return model.parameter(name)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value]


def _prior(arm: ArmLike | None) -> JointDistribution | None:
    if isinstance(arm, Distribution):
        raise UndefinedError("a bare distribution does not say what its prior was")
    return arm.prior if isinstance(arm, Fit) else arm


def shown_probability(chance: float, needed: float) -> str:
    """Four digits, or as many as tell the probability from 1 and from the one that is needed."""
    for digits in range(4, 10):
        text = f"{chance:.{digits}g}"
        if float(text) != 1 and np.sign(float(text) - needed) == np.sign(chance - needed):
            break
    return "> 0.999999999" if float(text) == 1 else text
