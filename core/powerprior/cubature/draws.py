"""Independent draws, each chosen by its weight among a few candidates from a cloud's transport.

The bias is about the variance of the weights over the number of candidates (Rubin, 1987).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from powerprior.basics.arrays import Array
from powerprior.cubature.cloud import Cloud

_NUMBERS = 2**21  # worked on at once


def draw(
    cloud: Cloud,
    log_density: Callable[[Array, Array], Array],
    maps: tuple[Array, Array],
    rng: np.random.Generator,
) -> Array:
    """A point from each of some densities, which x -> shift + matrix x makes of about the cloud's.

    `maps` holds those shifts and matrices. `log_density` takes points and each one's density's row.
    """
    shifts, matrices = maps
    drawn, dimension = np.empty(shifts.shape), shifts.shape[1]
    shares = cloud.masses.sum(axis=(1, 2))
    chosen = rng.choice(len(shares), len(drawn), p=shares / shares.sum())
    for place, patch in enumerate(cloud.patches):
        each, rows = int(min(12 + 1000 * patch.misfit, 400)), np.flatnonzero(chosen == place)
        for block in np.array_split(rows, len(rows) * each * dimension // _NUMBERS + 1):
            own, logs = patch.transport(rng.standard_normal((len(block) * each, dimension)))
            points = shifts[block, None] + own.reshape(-1, each, dimension) @ matrices[block].mT
            logs = log_density(points.reshape(own.shape), block.repeat(each)) - logs
            logs += cloud.log_partition(place, own) + rng.gumbel(size=len(logs))
            best = np.nan_to_num(logs, nan=-np.inf).reshape(-1, each).argmax(axis=1)
            drawn[block] = points[np.arange(len(block)), best]
    return drawn
