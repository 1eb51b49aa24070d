"""Which rule integrates what."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from powerprior.numerics.charts import Chart
from powerprior.quadrature.adaptive import Adaptive
from powerprior.quadrature.interface import Factors, Integrand, Quadrature


def default_rules(integrand: Integrand) -> Iterator[Quadrature]:
    """The rules to try, in order, until one gives an acceptable error."""
    count = len(integrand.priors)
    if count == 1:
        yield Adaptive()
        return
    from powerprior.quadrature.contour.rule import Contour
    from powerprior.quadrature.nested import Nested
    from powerprior.quadrature.product import BriefProduct, Product

    factors = integrand.factors
    is_first = factors and isinstance(factors.chart, Chart)
    if factors and is_first:
        yield from [BriefProduct()] if count == 2 and _is_mild(factors) else []
        yield Contour()
    yield from [Product()] if count <= Product.most_discounts else []
    yield from [Nested()] if count == 2 else []
    yield from [Contour()] if factors and not is_first else []
    from powerprior.quadrature.quasi_monte_carlo.rule import QuasiMonteCarlo
    from powerprior.quadrature.table.rule import TableRule

    yield from [TableRule()] if integrand.plane and count > 2 else []
    yield QuasiMonteCarlo()


def _is_mild(factors: Factors) -> bool:
    """Whether two studies lie within six standard errors of each other.

    A prior is never mild: a design needs its density's tails, which only the contour gives.
    """
    chart = factors.chart
    assert isinstance(chart, Chart)
    with np.errstate(all="ignore"):
        exponents = factors.studies + chart.padding
        peaks = chart.peak(exponents)
        square = np.ptp(peaks) ** 2 / (1 / chart.curvature(exponents, peaks)).sum()
    return bool(square < 36 and factors.current.any())


def second_opinion(used: str, discounts: int) -> str | None:
    """The name of a rule that works differently from the one `used`. None is the default rule."""
    other = "grid" if discounts == 1 else "quasi-monte-carlo"
    return None if used == other else other
