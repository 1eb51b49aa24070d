"""The default rule for many studies whose weighted statistic has two dimensions.

    f(a) = F(sum_k a_k w_k, sum_k a_k w_k x_k),

for weights w_k and places x_k. So K discounts need K tables of two dimensions, not one of K.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.errors import InputError
from powerprior.quadrature.gauss import discount_rule
from powerprior.quadrature.interface import Integral, Integrand, Plane, Quadrature, refine
from powerprior.quadrature.interpolation import cheaper
from powerprior.quadrature.marginal import Discount, no_tilt
from powerprior.quadrature.table import chain
from powerprior.quadrature.table.chain import Resolution

_FIRST = Resolution(22, 10, 11, 16, 9, 10)
_CHECK_RATIO = 1.3  # between an estimate's resolution and its check's
_GROWTH = 1.5
_BUDGET = 4e9  # arithmetic steps in all, of about a nanosecond each
_MOST_NUMBERS = 8e6  # in any one array
#: A posterior that moves its discount's mean by less than this many SDs keeps the prior's nodes.
_MILD = 0.3


@attrs.frozen
class TableRule(Quadrature):
    """Integrates the studies out one at a time, at a cost linear in their number."""

    name = "table"
    aim = 1e-6

    def check(self, integrand: Integrand) -> None:
        if integrand.plane is None:
            raise InputError(
                "the quadrature rule 'table' needs several independent discounts and a "
                "model with an additive_statistic"
            )

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        self.check(integrand)
        assert integrand.plane is not None
        return refine(integrand, _Search(integrand, integrand.plane, tolerance).pairs(), tolerance)


@attrs.define
class _Search:
    """Finds a resolution that meets the tolerance, by refining the axis that matters most."""

    integrand: Integrand
    plane: Plane
    tolerance: float
    spent: float = 0.0

    def pairs(self) -> Iterator[tuple[Integral, Integral]]:
        # A long history spans more total weight and more means.
        stretch = max(1, len(self.plane.weights) / 8)
        sizes = _FIRST._replace(
            table_totals=round(_FIRST.table_totals * stretch**0.27),
            table_places=round(_FIRST.table_places * stretch**0.15),
        )
        estimate = self._run(sizes, None)
        for _ in range(3):
            coarser, sizes = sizes, _scaled(sizes, _CHECK_RATIO)
            estimate, check = self._run(sizes, estimate), estimate
            yield estimate, check
        sizes = coarser
        while self._can_afford(finer := _scaled(sizes, 1.1)):
            sizes = self._climb(finer, estimate)
            # The axes interact, so only a check that is coarser on all of them gives the error.
            check = self._run(_scaled(sizes, 1 / _CHECK_RATIO), estimate)
            estimate = self._run(sizes, check)
            yield estimate, check

    def _climb(self, sizes: Resolution, guide: Integral) -> Resolution:
        """Refine one axis at a time, always the one whose last refinement changed the most."""

        def figures(sizes: Resolution) -> Array:
            # Measured from one anchor, so that no run needs quantiles of its own.
            return self.integrand.gaps(guide, self._run(sizes, guide, marginals=False))

        present, changes = figures(sizes), dict.fromkeys(Resolution._fields, math.inf)
        while max(changes.values()) > self.tolerance / 3:
            axis = max(changes, key=changes.__getitem__)
            finer = sizes._replace(**{axis: round(getattr(sizes, axis) * _GROWTH)})
            if not self._can_afford(finer):
                break
            trial = figures(finer)
            changes[axis] = np.abs(trial - present).max()
            if not changes[axis] < self.tolerance / 100:
                sizes, present = finer, trial
        return sizes

    def _cost(self, sizes: Resolution) -> float:
        table, states = sizes.table_totals * sizes.table_places, self._states(sizes)
        each = table * (sizes.table_places + 20) + states * (
            sizes.table_places + sizes.state_places * 3
        )
        last = states * sizes.last_discount * (1500 if chain.keeps_last_step(self.plane) else 200)
        # The budget stretches with the studies, so that their number does not limit the accuracy.
        return (each * sizes.discounts + 1e6) * min(len(self.plane.weights), 8) + last

    @staticmethod
    def _states(sizes: Resolution) -> int:
        return sizes.state_totals * sizes.state_places

    def _can_afford(self, sizes: Resolution) -> bool:
        longest = max(sizes.discounts, sizes.last_discount, len(self.plane.weights))
        fits = self._states(sizes) * longest <= _MOST_NUMBERS and max(sizes) <= 400
        return fits and self.spent + self._cost(sizes) <= _BUDGET

    def _run(
        self, sizes: Resolution, guide: Integral | None, *, marginals: bool = True
    ) -> Integral:
        """One run, with each discount's nodes placed for its posterior in `guide`."""
        self.spent += self._cost(sizes)
        priors, last = self.integrand.priors, chain.order_of(self.plane)[-1]
        untilted = {prior: Discount(prior, no_tilt, prior.panels) for prior in set(priors)}
        targets = []
        for study, prior in enumerate(priors):
            target, known = untilted[prior], guide and guide.marginals[study]
            if isinstance(known, Discount) and not _is_mild(known, target):
                target = known
            targets.append((target, sizes.last_discount if study == last else sizes.discounts))
        rules = {target: discount_rule(*target) for target in dict.fromkeys(targets)}
        integral, tilts = chain.run(self.plane, [rules[target] for target in targets], sizes)
        if not marginals:
            return integral
        discounts = tuple(
            Discount.fit(prior, cheaper(tilt, self.tolerance / 30), self.tolerance / 1000)
            for prior, tilt in zip(priors, tilts, strict=True)
        )
        error = max(discount.panels.error for discount in discounts)
        return attrs.evolve(integral, marginals=discounts, error=error)


def _is_mild(posterior: Discount, prior: Discount) -> bool:
    return bool(
        abs(posterior.unchecked.mean() - prior.unchecked.mean())
        < _MILD * math.sqrt(prior.unchecked.var())
    )


def _scaled(sizes: Resolution, ratio: float) -> Resolution:
    return Resolution(*(round(size * ratio) for size in sizes))
