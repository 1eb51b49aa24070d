"""What a planned trial is: its arms, its rule, and how its probabilities are found."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Self

import attrs

from powerprior.basics import fields
from powerprior.basics.content import Block, Facts, Printable, about
from powerprior.design.arm import Arm
from powerprior.effects.contrasts import require_one_quantity
from powerprior.effects.success import Success
from powerprior.errors import InputError, UnsupportedError, unknown
from powerprior.fitting.joint import StudyLike
from powerprior.fitting.power_prior import DiscountLike, PowerPrior
from powerprior.fitting.summary import cautions

ARMS = "control", "treatment"
METHODS = "enumeration", "integration", "simulation"


@attrs.frozen(kw_only=True, eq=False, repr=False, slots=False)
class Setup(Printable):
    """The arguments of `Design`, checked. The searches work on this, and give it back changed."""

    control: PowerPrior | None = None
    treatment: PowerPrior | None = None
    n_control: float | StudyLike | None = fields.checked(fields.as_snapshot, None)
    n_treatment: float | StudyLike | None = fields.checked(fields.as_snapshot, None)
    success: Success = fields.checked(lambda _, rule: Success.read(rule))
    _method: str | None = None
    simulations: int = fields.count(10_000)
    seed: int = fields.count(0)
    _prior: PowerPrior | None = None
    _n: float | StudyLike | None = None

    def __attrs_post_init__(self) -> None:
        if self._prior is not None and (self.control or self.treatment):
            raise InputError("give prior for a design with one, or else control and treatment")
        only = "control" if self.control and not self.treatment else "treatment"
        for alias, name in ("_prior", only), ("_n", f"n_{only}"):
            if getattr(self, alias) is not None:
                given = getattr(self, alias)
                object.__setattr__(
                    self, name, given if name == only else fields.as_snapshot(name, given)
                )
                object.__setattr__(self, alias, None)
        priors = [each for each in (self.control, self.treatment) if isinstance(each, PowerPrior)]
        if any(prior.model.holds_both_arms for prior in priors):
            if len(priors) > 1:
                raise InputError("this model holds both arms, so give prior and the total size n")
            object.__setattr__(self, "success", self.success.within(priors[0].model))
        if len(self.arms) != self.success.arms:
            needs = "both arms" if self.success.arms == 2 else "one arm, since it has no scale"
            raise InputError(f"the rule {self.success} needs {needs}; got {len(self.arms)}")
        for arm in self.arms:
            arm.check(self.success)
        for each in self.success.criteria if len(self.arms) == 2 else ():
            require_one_quantity(self.arms[1].prior, self.arms[0].prior, each.parameter)
        if self.simulations < 2:
            raise InputError(f"simulations must be at least 2, got {self.simulations}")
        if self._method not in (None, *METHODS):
            raise unknown("method", self._method, METHODS)
        if self._method not in (None, self.method):
            raise UnsupportedError(f"this design takes {self.method}, not {self._method}")

    @functools.cached_property
    def arms(self) -> tuple[Arm, ...]:
        """The control arm and then the treatment arm, or the only arm."""
        priors = _shaped(self.control, self.treatment), _shaped(self.treatment, self.control)
        given = zip(ARMS, priors, (self.n_control, self.n_treatment), strict=True)
        claims = tuple(each.parameter for each in self.success.criteria)
        return tuple(Arm(*x, (), claims) for x in given if x[1] is not None or x[2] is not None)

    @property
    def sizes(self) -> dict[str, Any]:
        """Each arm's size, under its keyword."""
        return {"n" if a.model.holds_both_arms else f"n_{a.name}": a.size for a in self.arms}

    @property
    def method(self) -> str:
        """How probabilities are found: "enumeration", "integration" or "simulation"."""
        if self._method == "simulation" or not all(arm.is_exact for arm in self.arms):
            return "simulation"
        return "enumeration" if all(arm.discrete for arm in self.arms) else "integration"

    def replace(self, **changes: object) -> Self:
        """The same design with other arguments.

        Args:
            **changes: Any arguments of `Design`.

        Returns:
            A new design.

        Raises:
            InputError: An argument is unknown or not valid.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> design.replace(n_treatment=80).sizes
            {'n_treatment': 80}
        """
        present = {field.alias: getattr(self, field.name) for field in attrs.fields(Setup)}
        changed = fields.build(type(self), present | changes, "argument")
        if changes.keys() <= {"success"} and changed.arms[0].claims == self.arms[0].claims:
            vars(changed)["arms"] = self.arms  # with the fits that they remember
        return changed

    def given(self, discount: DiscountLike) -> Self:
        """The design under another discount, in each arm that has a history.

        Args:
            discount: A fixed discount, one for each study, or a rule.

        Returns:
            A new design.

        Raises:
            InputError: The discount is not valid for an arm's history.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> round(float(design.given(0).type_one_error()), 3)
            0.061
        """
        borrowing = [arm for arm in self.arms if arm.prior.historical]
        return self.replace(**{arm.name: arm.prior.given(discount) for arm in borrowing})

    def to_dict(self) -> dict[str, Any]:
        """The arms, the rule and the method, as plain dictionaries and text."""
        arms = {arm.name: arm.to_dict() for arm in self.arms}
        return {"arms": arms, "success": str(self.success), "method": self.method}

    def blocks(self) -> Iterator[Block]:
        arms = {arm.words.removesuffix(" arm").capitalize(): str(arm) for arm in self.arms}
        yield Facts(arms | {"Success": str(self.success), "Method": self.method})
        for arm in self.arms:
            found = cautions(arm.prior.heterogeneity, arm.prior.model_checks)
            yield from about(arm.words.capitalize(), found)


def _shaped(prior: Any, other: Any) -> Any:
    """An arm with no history takes its model's shape, such as the categories, from the other's."""
    both = isinstance(prior, PowerPrior) and isinstance(other, PowerPrior)
    if not both or prior.historical or not other.historical or prior.model.name != other.model.name:
        return prior
    model = prior.model.for_studies(other.historical)
    return prior if model == prior.model else prior.replace(model=model)
