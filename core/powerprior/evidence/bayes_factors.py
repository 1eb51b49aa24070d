"""Bayes factors: for borrowing against none, and for a point null.

    borrowing            m(D) / m(D | a = 0)
    null on all          L(null; D) / m(D)
    null on one of many  p(null | D) / p(null)

The last is the Savage-Dickey ratio (Dickey, 1971).
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.content import Printable
from powerprior.basics.text import describe, number
from powerprior.errors import InputError, UndefinedError
from powerprior.fitting.power_prior import DiscountLike, Fit
from powerprior.interfaces.bound import DensityAt


@attrs.frozen(repr=False)
class BayesFactor(Printable):
    """How many times more probable the current data are under `numerator` than `denominator`.

    Attributes:
        numerator: The hypothesis that a factor above 1 favours, in words.
        denominator: The other hypothesis.
        log: The natural log, which stays finite where `value` overflows or underflows.
        numerical_error: An estimate of the absolute error of `log`.
    """

    numerator: str
    denominator: str
    log: float = attrs.field(converter=float)
    numerical_error: float = attrs.field(converter=float)

    @property
    def value(self) -> float:
        """The factor. Above 1 it favours `numerator`."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log))

    @property
    def reciprocal(self) -> BayesFactor:
        """The factor in the other direction."""
        return BayesFactor(self.denominator, self.numerator, -self.log, self.numerical_error)

    def __float__(self) -> float:
        return self.value

    def to_dict(self) -> dict[str, Any]:
        """The same content as a plain dictionary."""
        return attrs.asdict(self) | {"value": self.value}

    def __str__(self) -> str:
        ahead = self if self.log >= 0 else self.reciprocal
        return (
            f"Bayes factor for {self.numerator} against {self.denominator}: {_size(self.log)}\n"
            f"The current data are {_size(ahead.log)} times as probable under {ahead.numerator} "
            f"as under {ahead.denominator}."
        )


def bayes_factor(
    fit: Fit,
    *,
    null: float | Mapping[str, float] | None = None,
    against: DiscountLike | None = None,
) -> BayesFactor:
    """The Bayes factor for the fit's borrowing against none, or for a point null against the fit.

    Args:
        fit: A fit whose discount is fixed or has a prior.
        null: A value of `theta`, or a mapping with values for one parameter or for all. The factor
            is then for that null against the power prior. Under a null on one of several
            parameters, the others and the discounts follow the power prior given that value.
        against: Another discount to compare the fit's with. The default is 0, no borrowing.

    Returns:
        The factor, with its `value`, `log` and `reciprocal`.

    Raises:
        InputError: Both `null` and `against` are given, the null is out of range, or there is
            neither a null nor a history.
        ImproperError: One of the two priors is improper, as no borrowing is under an improper
            baseline.
        UndefinedError: A discount is chosen from the current data, as by `EmpiricalBayes`.

    Examples:
        >>> prior = pp.PowerPrior("beta-binomial", historical={"events": 12, "n": 40})
        >>> fit = prior.update({"events": 9, "n": 25})
        >>> round(pp.bayes_factor(fit).value, 2), round(pp.bayes_factor(fit, null=0.1).value, 4)
        (2.56, 0.0038)
    """
    if not isinstance(fit, Fit):
        raise InputError(f"a Bayes factor needs a fit, got {type(fit).__name__}")
    if null is not None and against is not None:
        raise InputError("give null or against, not both")
    evidence = _log_evidence(fit)
    if null is not None:
        values = _null_values(fit, null)
        log_null, error = _log_null_evidence(fit, values)
        name = f"the null ({describe(values)})"
        prior = "the power prior" if fit.historical else "the baseline prior"
        return BayesFactor(name, prior, log_null - evidence, error + fit.numerical_error)
    if not fit.historical:
        raise InputError("the fit has no history to borrow; give null= to test a value")
    other = fit.given(0.0 if against is None else against)
    return BayesFactor(
        f"borrowing ({fit.prior.discount})",
        "no borrowing" if against is None else f"borrowing ({other.prior.discount})",
        evidence - _log_evidence(other),
        fit.numerical_error + other.numerical_error,
    )


def _log_evidence(fit: Fit) -> float:
    if fit.historical and not fit.prior.discount.is_prior:
        raise UndefinedError(
            f"a Bayes factor needs a prior that is set before the current data, and "
            f"{fit.prior.discount} is chosen from them"
        )
    return fit.log_evidence


def _null_values(fit: Fit, null: Any) -> dict[str, float]:
    given = null if isinstance(null, Mapping) else {"theta": null}
    values = {fit.model.parameter(name): fields.as_real("null", v) for name, v in given.items()}
    if len(values) != len(given) or not (len(values) == 1 or values.keys() == set(fit.parameters)):
        raise InputError(
            f"null must set one parameter, or all of {', '.join(fit.parameters)}, got {null!r}"
        )
    for name, value in values.items():
        low, high = fit.parameters[name].support()
        if not low <= value <= high:
            raise InputError(f"null for {name} must be in [{low:g}, {high:g}], got {value:g}")
    return values


def _log_null_evidence(fit: Fit, values: dict[str, float]) -> tuple[float, float]:
    """Log of the probability of the current data under the null, and its error."""
    model = fit.model
    if values.keys() == set(model.parameters):
        point = {name: np.float64(value) for name, value in values.items()}
        studies = [study for study in fit.current if model.size(study) != 0]
        with np.errstate(all="ignore"):
            log = float(sum(model.log_likelihood(study, point) for study in studies))
        if math.isnan(log):
            raise InputError(f"the null is outside the model's range: {describe(values)}")
        return log, 0.0
    ((name, value),) = values.items()
    if value in fit.parameters[name].support():
        raise InputError(f"a null on {name} alone must lie inside its range, got {value:g}")
    # p(D | null) = p(D) p(null | D) / p(null). Each density is integrated over the discounts for
    # itself, because far in a tail the discounts that matter are not those that carry the fit.
    low, high = fit.parameters[name].support()
    lower, upper = fit.parameters[name].interval(0.5) if fit.problem.is_numerical else (0, 1)
    density = DensityAt(name, value, 1e-3 * min(upper - lower, value - low, high - value))
    joint, prior = (each.log_average(density) for each in (fit, fit.prior))
    return fit.log_evidence + joint[0] - prior[0], joint[1] + prior[1]


def _size(log: float) -> str:
    return number(math.exp(log)) if abs(log) < 700 or math.isinf(log) else f"exp({log:.6g})"
