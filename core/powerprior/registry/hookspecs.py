"""Every hook that a plugin can implement."""

from __future__ import annotations

from collections.abc import Iterable

import pluggy

from powerprior.discounts.interface import DiscountRule
from powerprior.interfaces.conversion import Conversion
from powerprior.interfaces.likelihood import Model
from powerprior.quadrature.interface import Quadrature

hookspec = pluggy.HookspecMarker("powerprior")
hookimpl = pluggy.HookimplMarker("powerprior")


@hookspec
def powerprior_models() -> Iterable[type[Model]]:
    """The plugin's subclasses of `ConjugateLikelihood` or `NumericalLikelihood`."""
    return ()


@hookspec
def powerprior_quadratures() -> Iterable[type[Quadrature]]:
    """The plugin's subclasses of `Quadrature`."""
    return ()


@hookspec
def powerprior_discount_rules() -> Iterable[type[DiscountRule]]:
    """The plugin's subclasses of `DiscountRule`."""
    return ()


@hookspec
def powerprior_conversions() -> Iterable[type[Conversion]]:
    """The plugin's subclasses of `Conversion`."""
    return ()
