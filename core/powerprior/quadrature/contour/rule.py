"""The default rule for many studies of a model that declares its kernel.

    m(D) = integral of L(theta; D) p(theta),

where the prior's density p(theta) comes from a contour integral, at a cost linear in the studies.
The answer is each parameter's density, and not a mixture over nodes.
"""

from __future__ import annotations

import contextlib
import math

import attrs
import numpy as np

from powerprior.errors import InputError, ToleranceError
from powerprior.numerics.charts import Chart
from powerprior.quadrature.contour import one_parameter
from powerprior.quadrature.contour.tilts import Tilts
from powerprior.quadrature.interface import LEAST_ERROR, Integral, Integrand, Quadrature

_FIRST_SIZE, _ROUGH_SIZE = 16, 10  # nodes on each octave of a discount
#: So few discounts get the accuracy of one, as long as that is cheap.
_FEW = 3


@attrs.frozen
class Contour(Quadrature):
    """Integrates each discount out by itself, under one integral in the complex plane."""

    name = "contour"
    aim = 1e-6

    def aim_for(self, integrand: Integrand) -> float:
        is_one = integrand.factors and isinstance(integrand.factors.chart, Chart)
        return self.aim if is_one else 1e-3

    def check(self, integrand: Integrand) -> None:
        if integrand.factors is None:
            raise InputError(
                "the quadrature rule 'contour' needs independent discounts and a model's kernel"
            )

    def integrate(self, integrand: Integrand, tolerance: float, seed: int) -> Integral:
        self.check(integrand)
        assert integrand.factors is not None
        factors, aim = integrand.factors, max(tolerance, LEAST_ERROR)
        tilts = Tilts(factors, _FIRST_SIZE if aim < 1e-4 else _ROUGH_SIZE)
        if isinstance(factors.chart, Chart):
            is_few = len(factors.priors) <= _FEW and tolerance <= self.aim
            aim = min(aim, Quadrature.aim) if is_few else aim
            answers = one_parameter.ever_finer(tilts, factors.chart, aim)
        else:
            from powerprior.quadrature.contour import two_parameters

            answers = two_parameters.ever_finer(tilts, aim)
        best = Integral(math.nan, np.full((1, len(factors.priors)), 0.5), np.ones(1), (), math.inf)
        stalls = 0
        # Work past the rule's limits ends the search, and an infinite error calls in another rule.
        with np.errstate(all="ignore"), contextlib.suppress(ToleranceError):
            for found, is_dear in answers:
                stalls += not found.error < best.error / 1.5
                is_stuck = stalls > (best.error > tolerance)
                best = found if found.error < best.error else best
                if is_stuck or best.error <= (max(aim, tolerance) if is_dear else aim):
                    break
        return attrs.evolve(best, converged=best.error <= tolerance)
