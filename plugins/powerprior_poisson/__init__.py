"""Models for events over time."""

from __future__ import annotations

from powerprior.plugin import Conversion, Model, hookimpl
from powerprior_poisson.exponential import Exponential
from powerprior_poisson.poisson import Poisson


@hookimpl
def powerprior_models() -> list[type[Model]]:
    return [Poisson, Exponential]


@hookimpl
def powerprior_conversions() -> list[type[Conversion]]:
    from powerprior_poisson.conversions import CONVERSIONS

    return CONVERSIONS
