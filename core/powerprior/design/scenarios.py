"""What is true in each arm: given values, or a design prior."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array, ArrayLike, Values
from powerprior.design.arm import Arm
from powerprior.design.numerical_truths import completed, filled, moved_by, solved_for
from powerprior.distributions.base import Distribution
from powerprior.distributions.compound import Compound
from powerprior.distributions.wrappers import DistributionLike, ScipyDistribution, is_continuous
from powerprior.effects.success import Success
from powerprior.errors import InputError
from powerprior.fitting.joint import JointDistribution

ThetaLike: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
DesignPriorLike: TypeAlias = ThetaLike | JointDistribution | DistributionLike

#: The probability of the outcomes left out on each side of each arm.
TAIL = 1e-9
MOST_SCENARIOS = 100_000


class TrueValues(Protocol):
    """One arm's truth in each of several scenarios."""

    def __len__(self) -> int: ...

    def take(self, scenarios: Array) -> TrueValues: ...

    def outcomes(self, arm: Arm) -> Distribution:
        """The outcome's distribution. Its methods give a row for each scenario, or one for all."""

    def windows(self, arm: Arm, tail: float | None = None) -> Array:
        """The lowest and highest outcome that count, with shape (scenarios, 2)."""

    def draw(self, arm: Arm, scenarios: Array, rng: np.random.Generator) -> dict[str, Array]:
        """The parameters of one trial in each of `scenarios`."""


@attrs.frozen(eq=False)
class KnownValues:
    """Each parameter's value in each scenario."""

    values: dict[str, Array]
    tail: float = TAIL

    @property
    def first(self) -> Array:
        return next(iter(self.values.values()))

    def __len__(self) -> int:
        return len(self.first)

    def take(self, scenarios: Array) -> KnownValues:
        return KnownValues(
            {name: values[scenarios] for name, values in self.values.items()}, self.tail
        )

    def outcomes(self, arm: Arm) -> Distribution:
        return arm.sampling(self.first[:, None])

    def windows(self, arm: Arm, tail: float | None = None) -> Array:
        distinct, places = np.unique(self.first, return_inverse=True)
        return np.asarray(_windows(arm, distinct, tail or self.tail)[places])

    def draw(self, arm: Arm, scenarios: Array, rng: np.random.Generator) -> dict[str, Array]:
        return self.take(scenarios).values


@attrs.frozen(eq=False)
class DesignPrior:
    """A design prior, the same in each of `size` scenarios: a belief or a distribution."""

    source: Any
    size: int
    tail: float = TAIL

    @property
    def _theta(self) -> Distribution:
        return self.source.theta if isinstance(self.source, JointDistribution) else self.source

    def __len__(self) -> int:
        return self.size

    def take(self, scenarios: Array) -> DesignPrior:
        return DesignPrior(self.source, len(scenarios), self.tail)

    def outcomes(self, arm: Arm) -> Distribution:
        if arm.planned is None:
            return arm.sampling(None)
        if isinstance(self.source, JointDistribution) and self.source.model == arm.model:
            return self.source.predictive(arm.planned)
        return Compound(arm.sampling, self._theta)

    def windows(self, arm: Arm, tail: float | None = None) -> Array:
        tail = tail or self.tail
        ends = _windows(arm, np.array([self._theta.ppf(tail), self._theta.isf(tail)]), tail)
        return np.tile([ends.min(), ends.max()], (self.size, 1))

    def draw(self, arm: Arm, scenarios: Array, rng: np.random.Generator) -> dict[str, Array]:
        names, size = arm.model.parameters, len(scenarios)
        if len(names) == 1:
            return completed(arm, {names[0]: self._theta.rvs(size=size, random_state=rng)})
        draws = self.source.draws(size, seed=int(rng.integers(2**53)))
        return completed(arm, {name: draws[name][0] for name in names})


def _windows(arm: Arm, theta: Array, tail: float) -> Array:
    outcomes, tails = arm.sampling(theta), np.full(len(theta), tail)
    return np.column_stack([outcomes.ppf(tails), outcomes.isf(tails)])


def read_truths(
    arms: Sequence[Arm], given: Sequence[Any], *, priors: bool = False
) -> tuple[list[Any], tuple[int, ...]]:
    """Each arm's truth in a flat list of scenarios, and the shape that they broadcast to."""
    read = [
        _design_prior(arm, truth) if priors and _is_prior(truth) else _parameters_of(arm, truth)
        for arm, truth in zip(arms, given, strict=True)
    ]
    shapes = [value.shape for truth in read if isinstance(truth, dict) for value in truth.values()]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, dict.fromkeys(shapes)))
        raise InputError(f"the true values do not broadcast: their shapes are {listed}") from None
    size = int(np.prod(shape))
    if size > MOST_SCENARIOS:
        raise InputError(f"the true values give {size} scenarios; the limit is {MOST_SCENARIOS}")
    return [
        KnownValues({name: np.broadcast_to(value, shape).ravel() for name, value in truth.items()})
        if isinstance(truth, dict)
        else DesignPrior(truth, size)
        for truth in read
    ], shape


def at_margin(arms: Sequence[Arm], success: Success, first: KnownValues) -> list[KnownValues]:
    """The truths at which the first criterion's claim just fails, given the first arm's.

    The parameter of the claim may leave its range.
    """
    claim = success.criteria[0]
    name = arms[-1].model.parameter(claim.parameter)
    if claim.scale is None:
        return [KnownValues(moved(arms[0], first.values, name, np.full(len(first), claim.margin)))]
    edge = claim.scale.threshold(first.values[name], claim.margin)
    return [first, KnownValues(moved(arms[0], first.values, name, edge))]


def moved(arm: Arm, truth: Mapping[str, Array], name: str, values: Array) -> dict[str, Array]:
    """`truth` with other values of one parameter. Shares of one whole make room for it."""
    if arm.is_numerical:
        return completed(arm, {**truth, **solved_for(arm, truth, name, values)})
    shares = {other: truth[other] for other in arm.simplex if other != name and name in arm.simplex}
    total = np.maximum(sum(shares.values()), 1e-300)
    return {
        **truth,
        **{k: (1 - values) * share / total for k, share in shares.items()},
        name: values,
    }


def columns_of(arms: Sequence[Arm], truths: Sequence[KnownValues]) -> dict[str, Array]:
    """The true values, under the names that tables give them."""
    return {
        (
            f"true_{name}"
            if arm.model.holds_both_arms
            else arm.name
            if len(truth.values) == 1
            else f"{arm.name}_{name}"
        ): values
        for arm, truth in zip(arms, truths, strict=True)
        for name, values in truth.values.items()
    }


def _parameters_of(arm: Arm, truth: Any) -> dict[str, Array]:
    """An arm's true values by parameter, from numbers or from a mapping of them."""
    names = arm.model.parameters
    if truth is None:
        raise InputError(f"the true value of the {arm.words} is missing: give {arm.name}=")
    named = truth if isinstance(truth, Mapping) else {None: truth}
    given = {arm.model.parameter(name): values for name, values in named.items()}
    if arm.is_numerical:
        _check_meaning(arm, named)
        checked = {k: numbers(f"the true {k}", v, arm.support(k)) for k, v in given.items()}
        return filled(arm, checked)
    if len(given) < len(names):
        raise InputError(
            f"{arm.name} must be a mapping with a true value for each of {', '.join(names)}; "
            f"got {truth!r}"
        )
    labels = {name: f"the true {name} of the {arm.name} arm" for name in names}
    return {name: numbers(labels[name], given[name], arm.support(name)) for name in names}


def _check_meaning(arm: Arm, names: Iterable[str | None]) -> None:
    """Refuse a true value that would be read as theta, when the rule is about something else."""
    model = arm.model
    claimed = [model.parameter(claim) for claim in arm.claims]
    for name in names:
        meant = model.parameter(name)
        is_bare_ratio = model.ratio_term(meant) and "(" not in str(name)
        is_beside = all(moved_by(arm, each) != model.parameters[0] for each in claimed)
        if (name is None and meant not in claimed) or (is_bare_ratio and is_beside):
            raise InputError(
                f"the rule is about {claimed[0]}, so say what the true value is of: "
                f"{arm.name}={{{claimed[0]!r}: ...}} or {{{meant!r}: ...}}"
            )


def numbers(label: str, given: Values, support: tuple[float, float] = (-np.inf, np.inf)) -> Array:
    """Finite numbers within `support`, as an array."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"{label} must be a number or an array of them, got {given!r}") from None
    if values.dtype.kind not in "iuf":
        fields.refuse_times(label, values)
        checked = [fields.as_real(label, value) for value in np.asarray(given, object).ravel()]
        values = np.reshape(checked, values.shape)
    low, high = support
    for value in values[~((values >= low) & (values <= high) & np.isfinite(values))]:
        fields.as_real(label, value)
        raise InputError(f"{label} must be from {low:g} to {high:g}, got {value}")
    return values.astype(float)


def _is_prior(truth: Any) -> bool:
    return isinstance(truth, JointDistribution) or hasattr(truth, "cdf")


def _design_prior(arm: Arm, source: Any) -> Any:
    names, is_belief = arm.model.parameters, isinstance(source, JointDistribution)
    if len(names) > 1 and not (is_belief and source.model.parameters == names):
        raise InputError(
            f"the {arm.name} arm's design prior must be a power prior or a fit, with the "
            f"parameters {', '.join(names)}"
        )
    theta, (low, high) = source.theta if is_belief else source, arm.support(names[0])
    if not is_continuous(theta):
        raise InputError(f"give the {arm.name} arm's discrete design prior as an array of values")
    try:
        lowest, highest = map(float, theta.support())
    except TypeError:
        raise InputError(
            f"the {arm.name} arm's design prior must be one distribution with its parameters"
        ) from None
    if not (low <= lowest and highest <= high):
        raise InputError(
            f"the {arm.name} arm's design prior runs from {lowest:g} to {highest:g}, but the "
            f"parameter runs from {low:g} to {high:g}"
        )
    return source if is_belief or isinstance(source, Distribution) else ScipyDistribution(source)
