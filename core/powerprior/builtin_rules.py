"""The package's own quadrature and discount rules, registered as any plugin's are."""

from __future__ import annotations

from powerprior.discounts.interface import DiscountRule
from powerprior.hookspecs import hookimpl
from powerprior.quadrature.interface import Quadrature


@hookimpl
def powerprior_quadratures() -> list[type[Quadrature]]:
    from powerprior.quadrature.adaptive import Adaptive
    from powerprior.quadrature.grid import Grid
    from powerprior.quadrature.product import Product

    return [Adaptive, Grid, Product]


@hookimpl
def powerprior_discount_rules() -> list[type[DiscountRule]]:
    from powerprior.discounts.independent import Fixed, Learned, Unnormalized

    return [Fixed, Learned, Unnormalized]
