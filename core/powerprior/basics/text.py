"""Numbers and tables as plain text."""

from __future__ import annotations

import math
from collections.abc import Sequence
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


def tail_probability(value: float) -> str:
    """Two digits. Further out than 1e-100 no method here keeps them."""
    return f"{value:.2g}" if value > 1e-100 else "below 1e-100"


def describe(values: Any) -> str:
    """A mapping or an attrs instance, as "name=value, ..."."""
    pairs = (values if isinstance(values, dict) else attrs.asdict(values, recurse=False)).items()
    return ", ".join(f"{k}={v:.10g}" if isinstance(v, float) else f"{k}={v}" for k, v in pairs)


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Aligned columns, of which the first `left` hold text. A short row's last cell runs on."""
    full = [row for row in rows if len(row) == len(rows[0])]
    widths = [max(map(len, cells)) for cells in zip(*full, strict=True)]
    widths[0] = max(len(row[0]) for row in rows)
    lines = []
    for row in rows:
        aligned = left if len(row) == len(widths) else len(row)
        cells = (
            c.ljust(widths[i]) if i < aligned else c.rjust(widths[i]) for i, c in enumerate(row)
        )
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


class Printable:
    """Shows its text in a terminal and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(str(self))}</pre>"
