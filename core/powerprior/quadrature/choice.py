"""Which rule integrates what."""

from __future__ import annotations

from powerprior.quadrature.adaptive import Adaptive
from powerprior.quadrature.interface import Integrand, Quadrature


def default_rules(integrand: Integrand) -> list[Quadrature]:
    """The rules to try, in order, until one gives an acceptable error."""
    if len(integrand.priors) == 1:
        return [Adaptive()]
    from powerprior.quadrature.nested import Nested
    from powerprior.quadrature.product import Product
    from powerprior.quadrature.quasi_monte_carlo.rule import QuasiMonteCarlo
    from powerprior.quadrature.table.rule import TableRule

    count = len(integrand.priors)
    rules: list[Quadrature] = [Product()] if count <= Product.most_discounts else []
    rules += [Nested()] if count == 2 else [TableRule()] if integrand.plane else []
    return [*rules, QuasiMonteCarlo()]


def second_opinion(used: str, discounts: int) -> str | None:
    """The name of a rule that works differently from the one `used`. None is the default rule."""
    other = "grid" if discounts == 1 else "quasi-monte-carlo"
    return None if used == other else other
