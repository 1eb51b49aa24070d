"""The package's own quadrature and discount rules, registered as any plugin's are."""

from __future__ import annotations

from powerprior.discounts.interface import DiscountRule
from powerprior.quadrature.interface import Quadrature
from powerprior.registry.hookspecs import hookimpl


@hookimpl
def powerprior_quadratures() -> list[type[Quadrature]]:
    from powerprior.quadrature.adaptive import Adaptive
    from powerprior.quadrature.contour.rule import Contour
    from powerprior.quadrature.grid import Grid
    from powerprior.quadrature.nested import Nested
    from powerprior.quadrature.product import Product
    from powerprior.quadrature.quasi_monte_carlo.rule import QuasiMonteCarlo
    from powerprior.quadrature.table.rule import TableRule

    return [Adaptive, Grid, Contour, Product, Nested, TableRule, QuasiMonteCarlo]


@hookimpl
def powerprior_discount_rules() -> list[type[DiscountRule]]:
    from powerprior.discounts.empirical_bayes import EmpiricalBayes
    from powerprior.discounts.independent import Fixed, Learned, Unnormalized
    from powerprior.discounts.ordered import Ordered
    from powerprior.discounts.shared import Robust, Shared

    return [Fixed, Learned, Shared, Ordered, EmpiricalBayes, Robust, Unnormalized]
