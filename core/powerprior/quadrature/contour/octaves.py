"""exp(a t) for many complex t, at the Gauss nodes of panels in a that double in width.

Each panel's exponentials are the squares of the one's before, and a product costs a fiftieth of an
exponential. The first panel is so short that a Taylor series serves.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np
from scipy import special

from powerprior.basics.arrays import Array
from powerprior.numerics.chebyshev import PanelRule

_TERMS, _TAYLOR_UP_TO = 28, 4.0  # in |a t|
#: Squaring doubles the rounding, so values of t that differ by more octaves go separately.
_MOST_SQUARINGS = 14
#: Multiplications in a product of matrices that BLAS keeps on one thread. Beside other workers its
#: threads cost a factor of eight.
_PIECE = 250_000
#: Past this real part the mass lies near a = 1, so the panels start from there.
_MIRRORED_FROM = 6.0
#: Octaves from the top that can be held. With |t| beyond that the exponential is taken as 0.
MOST_LEVELS = 440


@functools.cache
def panel_rule(size: int) -> PanelRule:
    return PanelRule(special.roots_legendre(size)[0])


@functools.cache
def _taylor(size: int) -> Array:
    """Takes the powers of t to exp(a t), for a at the nodes of [0, 1] and then at 1."""
    shares = (1 + panel_rule(size).points) / 2
    orders = np.arange(_TERMS)
    return np.asarray(np.append(shares, 1)[:, None] ** orders / special.factorial(orders))


def groups(t: Array, size: int, sums: int) -> Iterator[tuple[Array, Array, bool, int]]:
    """Splits the values for `sweep`: their indices, t or -t, whether it is -t, and the level.

    So many `sums` will be taken over each group.
    """
    block = _PIECE // (2 * size * max(sums, 6))
    is_mirrored = t.real > _MIRRORED_FROM
    levels = np.minimum(np.frexp(np.maximum(np.abs(t) / _TAYLOR_UP_TO, 1))[1], MOST_LEVELS)
    kinds = levels // _MOST_SQUARINGS * 2 + is_mirrored
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        members = np.flatnonzero(kinds == kind)
        for start in range(0, len(members), block):
            chosen, mirror = members[start : start + block], bool(kind % 2)
            yield chosen, -t[chosen] if mirror else t[chosen], mirror, int(levels[chosen].max())


def sweep(t: Array, level: int, size: int) -> Iterator[Array]:
    """The exponentials on [0, 2 ** -level], and then on each octave up to 1, or until all vanish.

    Each has shape (nodes, values), and is overwritten by the next.
    """
    powers = np.empty((_TERMS, len(t)), t.dtype)
    powers[0], powers[1], known = 1, t * 2.0**-level, 2
    while known < _TERMS:
        more = min(known - 1, _TERMS - known)
        np.multiply(powers[1 : more + 1], powers[known - 1], out=powers[known : known + more])
        known += more
    taylor, first = _taylor(size), np.empty((size + 1, len(t)), t.dtype)
    flat, out, step = powers.view(float), first.view(float), _PIECE // taylor.size
    for start in range(0, flat.shape[1], step):
        np.matmul(taylor, flat[:, start : start + step], out=out[:, start : start + step])
    octave, slowest = first[:size], t.real.max()
    yield octave
    octave *= first[size]
    for top in range(level - 1, -1, -1):
        yield octave
        if not top or slowest * 2.0**-top < -745:
            return
        np.square(octave, out=octave)
