"""Ways for this package's models to read other models' data."""

from __future__ import annotations

from powerprior.plugin import Conversion

CONVERSIONS: list[type[Conversion]] = []
