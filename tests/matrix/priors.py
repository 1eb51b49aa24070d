"""The discounts' priors as weighted nodes: tensor Gauss rules, and atoms.

`nodes` gives a row of discounts for each node, and the nodes' probabilities. `level` is 0 for a
fine rule and 1 for a coarse one. With `cap=(study, x)` they cover only the part of the prior in
which that study's discount is below x.
"""

import functools
import itertools
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special, stats

#: Points on each axis at the two levels, by the number of axes.
SIZES = {0: (1, 1), 1: (48, 32), 2: (32, 24), 3: (16, 12), 4: (9, 7), 5: (6, 5)}

beta = functools.cache(stats.beta)


class Cut(NamedTuple):
    """A SciPy distribution given that it is below `upper`. Its density may bend at `kink`."""

    distribution: Any
    upper: float = 1.0
    kink: float = 0.0


@functools.lru_cache(1000)
def gauss(cut, size, cap=1.0):
    """The Gauss rule for the part of `cut` below `cap`, by Lanczos from a tanh-sinh rule."""
    if not isinstance(cut, Cut):
        return np.array([cut]), np.ones(1)
    top = min(cut.upper, cap)
    edges = np.unique(cut.distribution.cdf([0, min(cut.kink, top), top]))
    t = np.arange(-77, 78) / 24
    shares = special.expit(np.pi * np.sinh(t))
    steps = np.pi * np.cosh(t) * shares * shares[::-1] / 24
    with warnings.catch_warnings(action="ignore"):  # SciPy doubts quantiles that weigh 1e-17
        points = cut.distribution.ppf(edges[:-1, None] + np.outer(np.diff(edges), shares)).ravel()
    mass = np.outer(np.diff(edges), steps).ravel() / cut.distribution.cdf(cut.upper)
    # Under an improper baseline the evidence has a branch point at 0, which a root flattens.
    root = 4 if size >= 24 else 2 if size >= 12 else 1
    points, basis = points ** (1 / root), np.sqrt(mass / mass.sum())[None]
    while len(basis) < size:
        vector = points * basis[-1]
        for _ in range(2):
            vector -= basis @ vector @ basis
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
    nodes, vectors = np.linalg.eigh(basis * points @ basis.T)
    return nodes**root, mass.sum() * vectors[0] ** 2


def tensor(cuts, level, cap=None):
    size = SIZES[sum(isinstance(cut, Cut) for cut in cuts)][level]
    caps = dict([cap] if cap else [])
    nodes, weights = zip(
        *(gauss(c, size, caps.get(k, 1.0)) for k, c in enumerate(cuts)), strict=True
    )
    grid = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, len(cuts))
    return grid, functools.reduce(np.multiply.outer, weights).ravel()


class Independent(NamedTuple):
    """A number or a `Cut` for each study."""

    entries: list
    normalized: bool = True

    def nodes(self, level, cap=None):
        return tensor(self.entries, level, cap)

    def without(self, study):
        return self._replace(entries=self.entries[:study] + self.entries[study + 1 :])


class Common(NamedTuple):
    count: int
    cut: Cut

    def nodes(self, level, cap=None):
        discounts, weights = tensor([self.cut], level, cap and (0, cap[1]))
        return discounts.repeat(self.count, axis=1), weights

    def without(self, study):
        return self._replace(count=self.count - 1)


class AllOrNone(NamedTuple):
    count: int
    weight: float
    upper: float = 1.0

    def nodes(self, level):
        return np.outer([0, self.upper], np.ones(self.count)), np.r_[1 - self.weight, self.weight]

    def without(self, study):
        return self._replace(count=self.count - 1)


class Rising(NamedTuple):
    """Dirichlet steps. `ranks` has each study's place, with 0 the oldest."""

    ranks: list
    steps: list
    upper: float = 1.0

    def nodes(self, level, cap=None):
        pivot = self.ranks[cap[0]] if cap else len(self.ranks) - 1
        discounts, weights = self._around(pivot, level, cap and (pivot, cap[1] / self.upper))
        total = 1 if self.upper == 1 else self._around(pivot, level, None)[1].sum()
        return discounts[:, self.ranks], weights / total

    def _around(self, pivot, level, cap):
        """Given the pivot's discount, the steps on each side of it are Dirichlet again."""
        steps = [*self.steps[:-1], self.steps[-1] if self.upper == 1 else 1]
        shapes = [(sum(steps[: k + 1]), steps[k + 1]) for k in range(pivot)]
        shapes += [(sum(steps[: pivot + 1]), sum(steps[pivot + 1 :]))]
        shapes += [(steps[k], sum(steps[k + 1 :])) for k in range(pivot + 1, len(self.ranks))]
        a, weights = tensor([Cut(beta(*pair)) for pair in shapes], level, cap)
        for k in reversed(range(pivot)):
            a[:, k] *= a[:, k + 1]
        for k in range(pivot + 1, len(self.ranks)):
            a[:, k] = a[:, k - 1] + a[:, k] * (1 - a[:, k - 1])
        a *= self.upper
        return a, weights * (1 - a[:, -1]) ** (self.steps[-1] - steps[-1])

    def without(self, study):
        """The other studies keep their joint prior, so the steps beside this one merge."""
        rank, steps = self.ranks[study], list(self.steps)
        steps[rank : rank + 2] = [steps[rank] + steps[rank + 1]]
        return Rising([r - (r > rank) for r in self.ranks if r != rank], steps, self.upper)


class Best(NamedTuple):
    """No prior: the discounts with the most evidence."""

    count: int
    upper: float = 1.0

    def search(self, log_evidence, level):
        """The best of a grid, then a climb, then Newton's method on the discounts left inside."""
        low, axes = 1e-13, np.eye(self.count)

        def slope(a):
            """Central differences of the sixth order."""
            steps = a * (0.008, 0.02)[level]
            points = a + np.multiply.outer([1, 2, 3, -1, -2, -3], steps * axes)
            logs = log_evidence(points.reshape(-1, self.count)).reshape(6, -1)
            return [45, -9, 1] @ (logs[:3] - logs[3:]) / (60 * steps)

        axis = np.linspace(1e-3, self.upper, 4 if self.count > 3 else 9)
        grid = np.array(list(itertools.product(axis, repeat=self.count)))
        a = optimize.minimize(
            lambda a: -log_evidence(a[None])[0],
            grid[log_evidence(grid).argmax()],
            jac=lambda a: (log_evidence(a[None]) - log_evidence(a + 1e-7 * axes)) / 1e-7,
            method="SLSQP",
            bounds=[(low, self.upper)] * self.count,
            options={"ftol": 1e-13, "maxiter": 300},
        ).x
        a = np.where(a < 1e-7, low, np.where(a > self.upper - 1e-7, self.upper, a))
        free = (low < a) & (a < self.upper)
        for _ in range(3 * free.any()):
            bend = [(slope(a + h) - slope(a))[free] / h.max() for h in 1e-4 * a * axes[free]]
            a[free] -= np.linalg.solve(bend, slope(a)[free])
        return a.clip(low, self.upper)[None], np.ones(1)

    def without(self, study):
        return self._replace(count=self.count - 1)
