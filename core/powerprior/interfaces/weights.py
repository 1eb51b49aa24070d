"""What a model needs to let a weight multiply each patient's log likelihood."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.basics import fields
from powerprior.basics.arrays import Array, Values
from powerprior.errors import InputError
from powerprior.interfaces.study import WEIGHT, WEIGHTED, MethodT, Study


def _as_declaration(name: str, value: Any) -> bool:
    is_code = isinstance(value, int | float) and value in (0, 1)
    return bool(value) if is_code else fields.as_switch(name, value)


@attrs.frozen(kw_only=True)
class WeightedStudy(Study):
    """A study whose counts may be sums of weights, once `weighted` declares them so.

    Args:
        study: Its name, if it has one.
        weighted: Whether its figures are of weighted patients.

    Examples:
        >>> import attrs
        >>> from powerprior import plugin
        >>> @attrs.frozen(kw_only=True)
        ... class Counts(plugin.WeightedStudy):
        ...     n: float = plugin.weighted_count()
        >>> Counts(n=2.5, weighted=True).n
        2.5
    """

    weighted: bool = fields.checked(_as_declaration, False, repr=False)

    @property
    def is_weighted(self) -> bool:
        return self.weighted

    def as_count(self, name: str, value: Any) -> float:
        """A value as one of this study's counts.

        Args:
            name: The field, for a message.
            value: The count.

        Returns:
            An int if it is whole, and else a float.

        Raises:
            InputError: It is negative, or is a fraction in a study that is not `weighted`.
        """
        number = fields.as_non_negative(name, value)
        if number.is_integer():
            return fields.as_count(name, value)
        if not self.weighted:
            raise InputError(
                f"must be a whole number, got {value}; if it is a sum of patients' weights, "
                f"declare that with a column or field {WEIGHTED!r} that is true",
                field=name,
            )
        return number


def weighted_count(default: Any = attrs.NOTHING) -> Any:
    """A field of a `WeightedStudy` for a count.

    Args:
        default: Its default. None makes it optional.

    Returns:
        An attrs field that is checked by `as_count`.
    """

    def convert(value: Any, study: Any, field: attrs.Attribute[Any]) -> Any:
        return None if value is None and default is None else study.as_count(field.name, value)

    converter: Any = attrs.Converter(convert, takes_self=True, takes_field=True)
    return attrs.field(default=default, converter=converter)


def takes_weights(method: MethodT) -> MethodT:
    """Marks a `from_observations` that reads `PatientWeights`. Without it weights are refused.

    The mark is on the method, so that a subclass with its own reading does not inherit it.

    Args:
        method: A model's `from_observations`.

    Returns:
        The same method.
    """
    method.takes_weights = True  # type: ignore[attr-defined]
    return method


class PatientWeights:
    """The column `patient_weight` of raw observations, which is all ones if it is absent.

    Args:
        columns: What `from_observations` was given.
        length: The number of observations.

    Raises:
        InputError: A weight is negative or no number, or there is not one for each observation.

    Examples:
        >>> from powerprior.plugin import PatientWeights
        >>> weights = PatientWeights({"patient_weight": [0.5, 2]}, 2)
        >>> weights.total(), weights.total([1, 0]), weights.fractional
        (2.5, 0.5, True)
    """

    def __init__(self, columns: Mapping[str, Any], length: int) -> None:
        self._given = WEIGHT in columns
        self.values: Array = np.ones(length)
        if self._given:
            self.values = fields.column(columns, WEIGHT, "non-negative", length=length)
            for row in np.flatnonzero(self.values > fields.LARGEST_COUNT):
                fields.in_row(fields.as_count, WEIGHT, int(row) + 1, self.values[row])
        #: The study's `weighted`. Whole weights need no declaring: they are repeated rows.
        self.fractional = self._given and bool((self.values % 1).any())

    def total(self, values: Values = 1.0) -> float:
        """The weighted sum of `values`.

        Args:
            values: One for each observation. The default gives the total weight.

        Returns:
            The sum.
        """
        terms = self.values * values
        # An exact sum keeps a part within its whole, and makes fifty tenths 5.
        return math.fsum(terms.tolist()) if self.fractional else float(terms.sum())

    def counted(self, values: Any) -> Array:
        """The `values` of the patients whose weight is above 0.

        Args:
            values: One for each observation.

        Returns:
            An array of floats.
        """
        every = np.asarray(values, float)
        return every[self.values > 0] if self._given else every
