"""A trial that has not been run, and how it behaves at given true values."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import attrs

from powerprior.basics import fields
from powerprior.basics.arrays import Values
from powerprior.basics.result_table import ResultTable
from powerprior.design import calibration, tables
from powerprior.design.evaluation import averaged, probabilities
from powerprior.design.results import Calibration, Probability, SampleSize
from powerprior.design.sample_size import search_size
from powerprior.design.scenarios import (
    DesignPriorLike,
    KnownValues,
    ThetaLike,
    at_margin,
    read_truths,
)
from powerprior.design.setup import ARMS, Setup
from powerprior.effects.tipping import VARIED, varies
from powerprior.errors import InputError, unknown
from powerprior.fitting.joint import StudiesLike


@attrs.frozen(kw_only=True, eq=False, repr=False, slots=False)
class Design(Setup):
    """The priors, sizes and success rule of a trial with one arm or two.

    Methods take each arm's true value under that arm's name: numbers, which broadcast, or for a
    model with several parameters a mapping of them. `executor` is any
    `concurrent.futures.Executor`, and changes no result.

    Args:
        control: The control arm's prior. A design with one arm gives either arm alone.
        treatment: The treatment arm's prior.
        n_control: The control arm's size in the model's unit, or a mapping of the fields of a
            study that are not random.
        n_treatment: The treatment arm's size.
        success: The rule that the finished trial must meet.
        method: "simulation" to simulate even where the exact method applies.
        simulations: The number of simulated trials in each scenario.
        seed: Seeds those trials.
    """

    def power(
        self,
        *,
        control: ThetaLike | None = None,
        treatment: ThetaLike | None = None,
        executor: Executor | None = None,
    ) -> Values:
        """The probability of success at these true values, in the shape that they broadcast to."""
        truths, shape = read_truths(self.arms, self._by_arm(control, treatment))
        return probabilities(self, truths, executor)[0].reshape(shape)[()]

    def type_one_error(
        self,
        *,
        control: ThetaLike | None = None,
        treatment: ThetaLike | None = None,
        executor: Executor | None = None,
    ) -> Values:
        """The probability of success when the truth is at the first criterion's margin.

        With two arms give `control` alone. One arm needs only its model's other parameters.
        """
        truths, shape = self._nulls(control, treatment)
        return probabilities(self, truths, executor)[0].reshape(shape)[()]

    def characteristics(
        self,
        *,
        control: ThetaLike | None = None,
        treatment: ThetaLike | None = None,
        compare: bool = True,
        executor: Executor | None = None,
    ) -> ResultTable:
        """Power, type I error, estimation and borrowing, with a row for each scenario.

        Without `treatment` a second arm is at the margin. `compare` adds the rows of the same
        design with no borrowing and with full borrowing.
        """
        return tables.characteristics(
            self, self.scenarios(control=control, treatment=treatment), compare, executor
        )

    def boundary(
        self, *, control: ThetaLike | None = None, treatment: ThetaLike | None = None
    ) -> ResultTable:
        """The outcomes that succeed, among all that these true values could give."""
        return tables.boundary(self, self.scenarios(control=control, treatment=treatment))

    def assurance(
        self,
        *,
        control: DesignPriorLike | None = None,
        treatment: DesignPriorLike | None = None,
        executor: Executor | None = None,
    ) -> Probability:
        """Power averaged over a design prior for each arm.

        A design prior is a distribution (SciPy's too), a power prior, a fit, a number, or an array
        of equally likely values. Two arrays are paired, so draws can carry a dependence.
        """
        truths, _ = read_truths(self.arms, self._by_arm(control, treatment), priors=True)
        return averaged(self, self.arms, _some(truths), executor)

    def predictive_success(
        self,
        *,
        control: StudiesLike | None = None,
        treatment: StudiesLike | None = None,
        executor: Executor | None = None,
    ) -> Probability:
        """The probability that the finished trial succeeds, given each arm's interim data."""
        interim = self._by_arm(control, treatment)
        arms = [arm.after(data) for arm, data in zip(self.arms, interim, strict=True)]
        truths, _ = read_truths(arms, [arm.update(()) for arm in arms], priors=True)
        return averaged(self, arms, truths, executor)

    def sample_size(
        self,
        *,
        power: float,
        control: ThetaLike | None = None,
        treatment: ThetaLike | None = None,
        step: float | None = None,
        largest: float | None = None,
        executor: Executor | None = None,
    ) -> SampleSize[Design]:
        """The smallest size that reaches `power`, and the size from which power stays there.

        The arms keep their ratio. `step` and `largest` are sizes of the smaller arm; by default
        the search ends past twice the size that it finds, once no borrowing reaches `power` too.
        """
        truths, _ = read_truths(self.arms, self._by_arm(control, treatment))
        if len(truths[0]) != 1:
            raise InputError(f"a sample size is for one scenario, got {len(truths[0])}")
        target = fields.as_probability("power", power)
        step = None if step is None else fields.as_positive("step", step)
        largest = None if largest is None else fields.as_positive("largest", largest)
        return search_size(self, truths, target, step, largest, executor)

    def calibrate(
        self,
        vary: str | None = None,
        *,
        type_one_error: float,
        control: ThetaLike | None = None,
        treatment: ThetaLike | None = None,
        executor: Executor | None = None,
    ) -> Calibration[Design]:
        """The lowest "threshold", or largest fixed "discount" or "weight", that holds the bound.

        `vary` defaults to the weight if an arm's rule is `Robust`, and otherwise to the threshold.
        `control=(low, high)` is the range of true values over which the bound must hold. A
        simulated design is checked only at the values given.
        """
        searches: dict[str, Any] = {"threshold": calibration.lowest_threshold}
        searches |= {k: functools.partial(calibration.largest_borrowing, k) for k in VARIED}
        if vary is None:
            has_weight = any(varies(arm.prior, "weight") for arm in self.arms)
            vary = "weight" if has_weight else "threshold"
        if not isinstance(vary, str) or vary not in searches:
            raise unknown("thing to vary", vary, searches)
        bound = fields.as_probability("type_one_error", type_one_error)
        nulls = _some(self._nulls(control, treatment)[0])
        found: Calibration[Design] = searches[vary](self, nulls, bound, executor)
        return found

    def scenarios(
        self, *, control: ThetaLike | None = None, treatment: ThetaLike | None = None
    ) -> list[KnownValues]:
        """Each arm's checked true values, flattened. A last arm with none is at the margin."""
        given = self._by_arm(control, treatment)
        if given[-1] is None:
            return _some(self._nulls(control, treatment)[0])
        return _some(read_truths(self.arms, given)[0])

    def _by_arm(self, control: Any, treatment: Any) -> list[Any]:
        given = dict(zip(ARMS, (control, treatment), strict=True))
        own = [given.pop(arm.name) for arm in self.arms]
        for name, value in given.items():
            if value is not None:
                raise InputError(f"this design has no {name} arm; give {self.arms[0].name}=")
        return own

    def _nulls(self, control: Any, treatment: Any) -> tuple[list[Any], tuple[int, ...]]:
        (first, *others), claim = self._by_arm(control, treatment), self.success.criteria[0]
        name = self.arms[0].model.parameter(claim.parameter)
        if not others and (first is None or (isinstance(first, Mapping) and name not in first)):
            return read_truths(self.arms, [{name: claim.margin, **(first or {})}])
        if not others or others[0] is not None:
            raise InputError(f"the margin sets the {self.arms[-1].name} arm's {name}; leave it out")
        (known,), shape = read_truths(self.arms[:1], [first])
        nulls = at_margin(self.arms, self.success, known)
        try:
            return read_truths(self.arms, [null.values for null in nulls])[0], shape
        except InputError as error:
            raise InputError(f"at the margin, {error}") from None


def _some(truths: list[Any]) -> list[Any]:
    if not len(truths[0]):
        raise InputError("the true values are empty; give at least one")
    return truths
