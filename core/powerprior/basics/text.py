"""Numbers and settings as plain text."""

from __future__ import annotations

import math
from typing import Any

import attrs


def number(value: float | None, scale: float | None = None) -> str:
    """Four significant digits, or more where `scale`, such as an SD, is far below the value."""
    if value is None or math.isnan(value):
        return "undefined"
    digits = 4
    if scale and value and math.isfinite(value) and 0 < scale < abs(value):
        digits = max(4, min(15, math.ceil(math.log10(abs(value) / scale)) + 2))
    if 1e3 <= abs(value) < 1e15:
        return f"{value:.{max(0, digits - 1 - int(math.log10(abs(value))))}f}"
    return f"{value:.{digits}g}"


def tail_probability(value: float, digits: int = 2) -> str:
    """A few digits. Further out than 1e-100 no method here keeps them."""
    return f"{value:.{digits}g}" if value > 1e-100 else "below 1e-100"


def describe(values: Any) -> str:
    """A mapping or an attrs instance, as "name=value, ..."."""
    pairs = (values if isinstance(values, dict) else attrs.asdict(values, recurse=False)).items()
    return ", ".join(f"{k}={v:.10g}" if isinstance(v, float) else f"{k}={v}" for k, v in pairs)


def error_text(error: float) -> str:
    """A numerical error, to one digit."""
    return f"{error:.0e}" if error else "0"
