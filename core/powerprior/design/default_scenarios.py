"""True values for a design where none were given: a range around its history, and an effect."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from powerprior.basics.arrays import Array, Values
from powerprior.design.arm import Arm
from powerprior.design.design import Design
from powerprior.design.numerical_truths import completed
from powerprior.design.scenarios import moved
from powerprior.distributions.base import Distribution
from powerprior.errors import InputError, UndefinedError

Truth = dict[str, Array]
#: Each arm's true values, as the keywords of a design's methods.
Truths = dict[str, Any]

#: The design prior that the history gives is this many equally likely values.
DRAWS = 100
_TAILS = {5: [0.001, 0.05, 0.5, 0.95, 0.999], 3: [0.01, 0.5, 0.99]}


def at_each_level(design: Design) -> dict[str, Design]:
    """The design as planned and, if it borrows, with none and with all of the history."""
    if not any(arm.prior.historical for arm in design.arms):
        return {"planned": design}
    return {"planned": design, "none": design.given(0), "full": design.given(1)}


@attrs.frozen
class DefaultScenarios:
    design: Design
    #: Each arm's values in the plan's own scenarios. Empty if it has none.
    given: Sequence[Truth] = ()

    @property
    def arm(self) -> Arm:
        """The control arm, or the only one."""
        return self.design.arms[0]

    @property
    def name(self) -> str:
        """The parameter that the rule is about."""
        return self.arm.model.parameter(self.design.success.criteria[0].parameter)

    @property
    def is_range(self) -> bool:
        """Whether the plan itself goes over a range of the first arm's values."""
        return bool(self.given) and any(len(np.unique(v)) >= 3 for v in self.given[0].values())

    def plausible(self) -> Array:
        """Round values around the history. One arm has the margin too."""
        claim, spread = self.design.success.criteria[0], self.spread
        values = spread.ppf(_TAILS[3 if self.design.method == "simulation" else 5])
        digits = 1 - math.floor(math.log10(np.ptp(values) / 4))
        values = np.where(np.round(values, digits) == 0, values, np.round(values, digits))
        return np.unique([*values, *[claim.margin] * (claim.scale is None)])

    def likely(self) -> Array:
        """Equally likely values under the whole history at full weight."""
        return np.asarray(self.history(1, self.name).ppf((np.arange(DRAWS) + 0.5) / DRAWS))

    @property
    def effect(self) -> float | None:
        """The plan's first effect at which the claim holds, else none, else a detectable one."""
        claim = self.design.success.criteria[0]
        scale, sign = claim.scale, 1 if claim.side == "above" else -1
        if scale is None:
            return None
        values = [truth[self.name] for truth in self.given]
        planned = scale.effect(values[1], values[0]) if values else []
        for effect in (float(f"{each:.10g}") for each in (*planned, scale.null)):
            if sign * (effect - claim.margin) > 0 and math.isfinite(effect):
                return effect
        # The width of one arm's interval is about the effect that two such arms can detect.
        step = sign * np.ptp(scale.link(np.array(self.spread.interval())))
        return float(
            f"{claim.margin * np.exp(step) if scale.is_ratio else claim.margin + step:.3g}"
        )

    def at(self, values: Values, effect: float | None, others: Truth | None = None) -> Truths:
        """The first arm at `values`, and the second at `effect` from it, where that is possible.

        The arms share the other parameters, which by default are the typical ones.
        """
        scale, truth = self.design.success.criteria[0].scale, others or self.typical()
        values, *columns = np.broadcast_arrays(np.atleast_1d(values), *truth.values())
        truth = dict(zip(truth, columns, strict=True))
        if scale is None:
            return {self.arm.name: moved(self.arm, truth, self.name, values)}
        treated, possible = scale.threshold(values, effect), self.possible(values, effect)
        if not possible.any():
            raise UndefinedError(f"the effect {effect:g} puts the treatment arm out of range")
        truth = {name: column[possible] for name, column in truth.items()}
        return {
            "control": moved(self.arm, truth, self.name, values[possible]),
            "treatment": moved(self.arm, truth, self.name, treated[possible]),
        }

    def possible(self, values: Array, effect: float | None) -> Array:
        """At which of the first arm's values the effect leaves a second arm in its range."""
        scale = self.design.success.criteria[0].scale
        treated = values if scale is None else scale.threshold(values, effect)
        low, high = self.arm.support(self.name)
        return np.asarray((low <= treated) & (treated <= high))

    def typical(self) -> Truth:
        """The first arm in the plan's first scenario, or at the medians of its history."""
        truth = {
            name: self.given[0][name][0] if self.given else self.history(1, name).ppf(0.5)
            for name in self.arm.model.parameters
        }
        if self.arm.is_numerical:
            return completed(self.arm, truth)
        return moved(self.arm, truth, self.name, truth[self.name])

    @property
    def spread(self) -> Distribution:
        """Where the history would put the parameter, if it were no larger than the planned arm."""
        model, planned = self.arm.model, self.arm.planned
        past = sum(model.size(study) or 0 for study in self.arm.prior.historical)
        size = planned and model.size(planned)
        return self.history(min(1, size / past) if size and past else 1, self.name)

    def history(self, discount: float, name: str) -> Distribution:
        """A parameter of the first arm, if all its studies had this discount."""
        prior = self.arm.prior
        found = prior.problem.marginal_at(discount, name) if prior.historical else None
        if found is None:
            raise InputError(
                f"the {self.arm.name} arm has no history that says which values of {name} are "
                f"plausible, so give the true values as {self.arm.name}="
            )
        return found
