"""Array types, and the few array operations that several layers share."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
ArrayLike: TypeAlias = npt.ArrayLike
# A number or an array of numbers, by broadcasting. NumPy's types cannot follow that.
Values: TypeAlias = Any
Seed: TypeAlias = "int | np.random.Generator | None"

EPSILON = float(np.finfo(float).eps)


def log_sum(log_terms: Array, axis: int = -1) -> Values:
    """Log of the sum of exp(log_terms) along an axis, at a tenth of SciPy's overhead."""
    peak = np.maximum(log_terms.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(log_terms - peak).sum(axis=axis)) + peak.squeeze(axis)


def read_only(values: Values) -> Array:
    """A view that cannot be written through, for arrays that a result hands out."""
    view: Array = np.asarray(values)
    if view.flags.writeable:
        view = view.view()
        view.flags.writeable = False
    return view
