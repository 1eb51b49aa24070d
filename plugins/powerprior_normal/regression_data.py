"""One study's design matrix and responses."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.plugin import Array, InputError, PatientWeights, WeightedStudy, fields
from powerprior_normal.known_variance import as_scale
from powerprior_normal.triangle import Triangle
from powerprior_normal.unknown_variance import divisor

MOST_COEFFICIENTS = 50
INTERCEPT = "intercept"


def as_coefficients(name: str, value: Any) -> tuple[str, ...]:
    names = fields.as_names(name, value)
    for taken in {"sd", "mean", "n", "y", "X"} & set(names):
        raise InputError(f"{taken!r} cannot be a name in {name}")
    return names


def _as_names(value: Any) -> tuple[str, ...] | None:
    return None if value is None else tuple(value)


def _as_array(value: Any) -> Array:
    array = np.array(value, float)
    array.flags.writeable = False
    return array


_BY_VALUE = attrs.cmp_using(np.array_equal)


def read_design(matrix: Any, rows: int | None = None) -> tuple[tuple[str, ...] | None, Array]:
    """The names, if any, and the values of an array, a mapping of columns or a frame."""
    names = None
    if isinstance(matrix, Mapping) or hasattr(matrix, "columns"):
        keys = list(matrix if isinstance(matrix, Mapping) else matrix.columns)
        names = as_coefficients("the columns of X", keys)
        columns = [matrix[key] for key in keys]
    else:
        table = np.asanyarray(matrix, None if isinstance(matrix, np.ndarray) else object)
        if table.ndim != 2:
            raise InputError(
                "X must have a row for each observation and a column for each coefficient, got "
                f"shape {table.shape}"
            )
        columns = [list(column) if table.dtype == object else column for column in table.T]
    if not 1 <= len(columns) <= MOST_COEFFICIENTS:
        raise InputError(f"X must have 1 to {MOST_COEFFICIENTS} columns, got {len(columns)}")
    for index, column in enumerate(columns):
        label = f"column {repr(names[index]) if names else index + 1} of X"
        columns[index] = fields.column({label: column}, label, "covariate", length=rows)
        rows = len(columns[index])
    return names, np.column_stack(columns)


@attrs.frozen(kw_only=True, repr=False)
class Regression(WeightedStudy):
    """Each row of X stands for `n` patients, whose responses have mean `y` and SD `sd`."""

    names: tuple[str, ...] | None = attrs.field(converter=_as_names)
    X: Array = attrs.field(converter=_as_array, eq=_BY_VALUE, hash=False)
    y: Array = attrs.field(converter=_as_array, eq=_BY_VALUE, hash=False)
    n: Array = attrs.field(converter=_as_array, eq=_BY_VALUE, hash=False)
    sd: Array = attrs.field(converter=_as_array, eq=_BY_VALUE, hash=False)

    def __attrs_post_init__(self) -> None:
        if self.X.ndim != 2 or not self.y.shape == self.n.shape == self.sd.shape == (len(self.X),):
            raise InputError(f"y, n and sd need one value for each row of X, got {self.X.shape}")
        for row in np.flatnonzero((self.n <= 1) & (self.sd > 0) & (not self.weighted)):
            raise InputError(f"sd in row {row + 1} must be 0 when n is {self.n[row]:g}")
        for name, values in [("y", self.y), ("sd", self.sd), *(("X", x) for x in self.X.T)]:
            if largest := np.abs(values).max(initial=0):
                as_scale(f"the largest size in a column of {name}", largest)

    @classmethod
    def read(cls, data: Mapping[str, Any], *, intercept: bool) -> Regression:
        """From `X`, `y` and perhaps `n` and `sd`. Named columns may leave out the `intercept`."""
        y = fields.column(data, "y")
        if "X" not in data:
            raise InputError("the field 'X' is missing")
        index: Any = getattr(data["X"], "index", None)
        other: Any = getattr(data["y"], "index", None)
        if hasattr(index, "equals") and hasattr(other, "equals") and not index.equals(other):
            raise InputError("X and y have different indexes, so their rows may not match")
        names, matrix = read_design(data["X"], len(y))
        if intercept and names and INTERCEPT not in names:
            names, matrix = (*names, INTERCEPT), np.column_stack([matrix, np.ones(len(y))])
        n, sd = np.ones(len(y)), np.zeros(len(y))
        if "n" in data or "sd" in data:
            n = fields.column(data, "n", "count", length=len(y))
            sd = fields.column(data, "sd", "non-negative", length=len(y))
        study = cls(names=names, X=matrix, y=y, n=n, sd=sd)
        weights = PatientWeights(data, len(y))
        if (weights.values == 1).all():
            return study
        squares, n = weights.values * divisor(n) * sd**2, weights.values * n
        sd = np.sqrt(squares / np.where(n > 0, divisor(n), 1))
        return attrs.evolve(study, n=n, sd=sd, weighted=weights.fractional)

    @functools.cached_property
    def size(self) -> float:
        return math.fsum(self.n.tolist()) if self.weighted else int(self.n.sum())

    @functools.cached_property
    def _triangles(self) -> dict[tuple[int, ...], Triangle]:
        return {}

    def triangle(self, order: tuple[int, ...]) -> Triangle:
        """The sums of squares and products, with the columns of X in this order."""
        if order not in self._triangles:
            shares = self.n / (self.size or 1)
            triangle = Triangle.of(np.column_stack([self.X[:, order], self.y]), shares)
            triangle.pivots[-1] += divisor(self.n) @ self.sd**2 / (self.size or 1)
            self._triangles[order] = triangle
        return self._triangles[order]

    def __repr__(self) -> str:
        columns = self.names or self.X.shape[1]
        return f"Regression(study={self.study!r}, n={self.size}, columns={columns})"
