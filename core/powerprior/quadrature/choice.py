"""Which rule integrates what."""

from __future__ import annotations

from powerprior.quadrature.adaptive import Adaptive
from powerprior.quadrature.grid import Grid
from powerprior.quadrature.interface import Integrand, Quadrature


def default_rules(integrand: Integrand) -> list[Quadrature]:
    """The rules to try, in order, until one gives an acceptable error."""
    if len(integrand.priors) == 1:
        return [Adaptive()]
    from powerprior.quadrature.product import Product

    return [Product()]


def second_opinion(used: str, discounts: int) -> Quadrature | None:
    """A rule that works differently from the one `used`. None leaves it to the default choice."""
    return Grid() if used != Grid.name else None
