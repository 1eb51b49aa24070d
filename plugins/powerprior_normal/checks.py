"""Tests of a normal model on patients' rows."""

from __future__ import annotations

import math
from collections.abc import Iterator

from scipy import special

from powerprior.plugin import Array, Check


def symmetry(errors: Array, what: str) -> Iterator[Check]:
    """D'Agostino's (1970) test of skewness, the departure that most harms an interval for a mean.

    SciPy has it in `stats`, whose import takes longer than a whole analysis.
    """
    n = len(errors)
    if n < 8 or errors.min() == errors.max():
        return
    scores = (errors - errors.mean()) / errors.std()
    skewness = float((scores * scores) @ scores / n)
    scaled = skewness * math.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    kurtosis = (
        3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    )
    w = math.sqrt(2 * (kurtosis - 1)) - 1
    score = math.asinh(scaled * math.sqrt((w - 1) / 2)) / math.sqrt(math.log(w) / 2)
    finding = f"their skewness is {skewness:.2g}"
    yield Check(f"{what} without skew", 2 * special.ndtr(-abs(score)), finding)


def known_sd(outcome: Array, sigma: float) -> Iterator[Check]:
    """The chi-square test of a variance, on both sides."""
    if len(outcome) > 1:
        sd, degrees = outcome.std(ddof=1), len(outcome) - 1
        squares = degrees * (sd / sigma) ** 2
        tail = min(special.chdtr(degrees, squares), special.chdtrc(degrees, squares))
        yield Check(f"an SD of {sigma:.6g}", min(2 * tail, 1), f"their SD is {sd:.3g}")
