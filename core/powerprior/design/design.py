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
from powerprior.design.numerical_truths import moved_by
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
    model with several parameters a mapping of them.

    Args:
        control: The control arm's prior. A design with one arm gives either arm alone.
        treatment: The treatment arm's prior.
        n_control: The control arm's size in the model's unit, or a mapping of the fields of a study
            that are not random.
        n_treatment: The treatment arm's size.
        success: The rule that the finished trial must meet.
        method: "simulation" to simulate even where the exact method applies.
        simulations: The number of simulated trials in each scenario.
        seed: Seeds those trials.
        prior: The one prior of a regression, whose formula holds the arm. Its true values go under
            `treatment`, and those left out are the history's estimates.
        n: Its number of patients in all, or a mapping with `n` and the model's other keys.

    Raises:
        InputError: An arm lacks its prior or a valid size, or the rule does not match the arms.
        UnsupportedError: `method` is an exact one that this model does not take.

    Examples:
        >>> control = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> treatment = pp.PowerPrior("beta-binomial")
        >>> rule = pp.Success(above=0, probability=0.975, scale="difference")
        >>> sizes = {"n_control": 25, "n_treatment": 50}
        >>> design = pp.Design(control=control, treatment=treatment, **sizes, success=rule)
        >>> design.power(control=0.3, treatment=[0.3, 0.6]).round(3)
        array([0.011, 0.861])
    """

    def power(
        self,
        *,
        control: ThetaLike | None = None,
        treatment: ThetaLike | None = None,
        executor: Executor | None = None,
    ) -> Values:
        """The probability of success.

        Args:
            control: The control arm's true values.
            treatment: The treatment arm's.
            executor: Any `concurrent.futures.Executor`, to share the work. It changes no result.

        Returns:
            A number, or an array in the shape that the true values broadcast to.

        Raises:
            InputError: A true value is missing or out of range, or the outcomes are too many.
            ImproperError: A trial of this size can have an improper posterior.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> design.power(treatment=[0.3, 0.4]).round(3)
            array([0.672, 0.972])
        """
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

        With two arms give `control` alone. One arm needs only its model's other parameters, if any.

        Args:
            control: The control arm's true values.
            treatment: The other parameters' true values, if the treatment is the only arm.
            executor: As in `power`.

        Returns:
            A number, or an array in the shape of the true values.

        Raises:
            InputError: A value that the margin sets is given, or one is missing or out of range.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> round(float(design.type_one_error()), 3)
            0.111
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
        """Power, type I error, estimation and borrowing, at each set of true values.

        Args:
            control: The control arm's true values.
            treatment: The treatment arm's. Without them it is at the margin.
            compare: Whether to add the same design with no borrowing and with full borrowing.
            executor: As in `power`.

        Returns:
            A table with a row for each scenario and kind of `borrowing`. Its columns include
            `power`, `type_one_error`, `bias`, `mse`, `coverage`, `width` and, with a history,
            `ess_mean`.

        Raises:
            InputError: As in `power`.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> table = design.characteristics(treatment=0.4)
            >>> {row["borrowing"]: round(row["type_one_error"], 3) for row in table}
            {'planned': 0.111, 'none': 0.061, 'full': 0.186}
        """
        return tables.characteristics(
            self, self.scenarios(control=control, treatment=treatment), compare, executor
        )

    def boundary(
        self, *, control: ThetaLike | None = None, treatment: ThetaLike | None = None
    ) -> ResultTable:
        """The outcomes that succeed, among all that these true values could give.

        Args:
            control: The control arm's true values.
            treatment: The treatment arm's. Without them it is at the margin.

        Returns:
            A table of ranges of the last arm's outcome, for each outcome of a control beside it. A
            range includes its ends, and an end is None at the edge of what was examined.

        Raises:
            InputError: As in `power`.
            UnsupportedError: The model has no single outcome to go through.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> design.boundary(treatment=0.4)["treatment_events_from"]
            (14,)
        """
        return tables.boundary(self, self.scenarios(control=control, treatment=treatment))

    def assurance(
        self,
        *,
        control: DesignPriorLike | None = None,
        treatment: DesignPriorLike | None = None,
        executor: Executor | None = None,
    ) -> Probability:
        """Power averaged over a design prior for each arm.

        Args:
            control: A distribution (SciPy's too), a power prior, a fit, a number, or an array of
                equally likely values.
            treatment: The same. Two arrays are paired, so draws can carry a dependence.
            executor: As in `power`.

        Returns:
            The probability, with its `value`, `error` and `method`.

        Raises:
            InputError: A design prior is missing, is a discrete distribution, or reaches outside
                the parameter's range.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> round(design.assurance(treatment=prior).value, 3)
            0.638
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
        """The probability that the finished trial succeeds, given interim data.

        Args:
            control: The control arm's data so far, as a study or several. They count in its size.
            treatment: The treatment arm's.
            executor: As in `power`.

        Returns:
            The probability, with its `value`, `error` and `method`.

        Raises:
            InputError: The data are not valid, exceed the arm's size, or have no known size.
            ImproperError: An arm's posterior is still improper.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> round(design.predictive_success(treatment={"events": 9, "n": 25}).value, 3)
            0.922
        """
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

        The arms keep their ratio.

        Args:
            power: The target.
            control: The control arm's true value.
            treatment: The treatment arm's.
            step: The smaller arm's size is a multiple of this. The default is 1, except that an
                exposure of 1,000 or more moves in its third digit.
            largest: The smaller arm's largest size. By default the search ends past twice the size
                that it finds, once no borrowing reaches `power` too.
            executor: As in `Design.power`.

        Returns:
            The designs at the `smallest` and the `stable` size, and the `curve` of sizes tried.

        Raises:
            InputError: There is not exactly one scenario, or an argument is out of range.
            UndefinedError: No size in the search reaches `power`.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> design.sample_size(power=0.8, treatment=0.4, step=10).smallest.n_treatment
            30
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
        """Find the threshold, fixed discount or mixture weight that holds type I error to a bound.

        Args:
            vary: "threshold" finds the first criterion's lowest, to 0.00001. "discount" and
                "weight" find the largest, to 0.001. The default is the weight if an arm's rule is
                `Robust`, and otherwise the threshold.
            type_one_error: The bound.
            control: The range `(low, high)` of true values over which the bound must hold. A
                simulated design is checked only at the values given.
            treatment: The other parameters' true values, if the treatment is the only arm.
            executor: As in `power`.

        Returns:
            The `value` found, the `design` that has it, and its largest `type_one_error`.

        Raises:
            InputError: An argument is not valid, or the design has no such thing to vary.
            UndefinedError: No value holds the bound.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> round(design.calibrate("threshold", type_one_error=0.05).value, 3)
            0.981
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
        """The true values that a table would have rows for.

        Args:
            control: The control arm's true values.
            treatment: The treatment arm's. Without them it is at the margin.

        Returns:
            For each arm, an object whose `values` hold a flat array for each parameter.

        Raises:
            InputError: A true value is missing or out of range.

        Examples:
            >>> history = {"events": 12, "n": 40}
            >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
            >>> rule = pp.Success(above=0.2, probability=0.95)
            >>> design = pp.Design(treatment=prior, n_treatment=50, success=rule)
            >>> design.scenarios()[0].values
            {'theta': array([0.2])}
        """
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
            arm = self.arms[0]
            if arm.is_numerical and moved_by(arm, name) in map(arm.model.parameter, first or ()):
                raise InputError(f"the margin sets {name}; leave {moved_by(arm, name)} out")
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
