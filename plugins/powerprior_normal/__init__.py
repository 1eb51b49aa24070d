"""Models for normally distributed data."""

from __future__ import annotations

from powerprior.plugin import Conversion, Model, hookimpl
from powerprior_normal.known_variance import Normal
from powerprior_normal.linear import Linear
from powerprior_normal.unknown_variance import NormalUnknownVariance


@hookimpl
def powerprior_models() -> list[type[Model]]:
    return [Normal, NormalUnknownVariance, Linear]


@hookimpl
def powerprior_conversions() -> list[type[Conversion]]:
    from powerprior_normal.conversions import CONVERSIONS

    return CONVERSIONS
