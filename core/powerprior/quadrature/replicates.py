"""The error of a mean of independent quasi-random estimates."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from powerprior.arrays import Array
from powerprior.quadrature.interface import LEAST_ERROR

REPLICATES = 8
#: The stated error in standard errors. With 8 replicates it fails for 1 figure in 200.
_MARGIN = 4.0


def error_of(gaps: Sequence[Array]) -> float:
    """From each replicate's differences to the pooled estimate, for the worst figure."""
    variances = np.square(gaps).sum(axis=0) / (len(gaps) * (len(gaps) - 1))
    return max(_MARGIN * math.sqrt(variances.max()), LEAST_ERROR)
