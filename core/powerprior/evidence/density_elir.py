"""The ELIR of a prior that is known by its density along an axis, and so beyond the floats.

With g = log p(theta), F = p(x) / (i(theta) theta'(x) ** 2) and derivatives in the place x,

    ELIR = integral of F g' (g' - (log i)') dx - [F g'].

Past the last place the information is a power of the distance to the end, and the rest is known.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from powerprior.basics.arrays import Array, Values
from powerprior.distributions.density import Density
from powerprior.distributions.mixture import Mixture
from powerprior.evidence.elir import end_powers, require_convergence
from powerprior.numerics.chebyshev import basis
from powerprior.numerics.mesh import GAUSS, Mesh

_FARTHEST = 1e5  # in the place, at which the log density still has digits
_NEAREST = 2.0**-27  # to an end that is not 0, at which the information still has
_DERIVATIVE = (
    chebyshev.chebder(GAUSS.to_series, axis=1) @ basis(GAUSS.points, len(GAUSS.points) - 1).T
)


def density_elir(
    prior: Density, information: Callable[[Values], Values], weakest: Mixture
) -> tuple[float, float]:
    """The expected ratio and its error. `weakest` is the prior at the lowest discounts."""
    axis, zoom, shift = prior.axis, prior.zoom, prior.axis.link(prior.origin)
    ends, last, slopes = prior.table.extent[[0, -1]], np.array([-np.inf, np.inf]), np.zeros(2)
    with np.errstate(all="ignore"):
        for side, (end, inward) in enumerate(zip(axis.ends, (1, -1), strict=True)):
            if math.isfinite(end):
                points = end + inward * (_NEAREST * end or 2.0**-200) * np.array([[1], [2], [4]])
                slack, powers = end_powers(weakest, information(points), points)
                require_convergence(powers, slack, end)
                last[side], slopes[side] = axis.link(points[0, 0]), -inward * (1 + slack)
                if (powers + slack < 0.5).any():
                    ends[side] = zoom.inward(-inward * _FARTHEST)

        def logs(w: Array) -> Array:
            """log F, g and log i."""
            places = zoom.outward(w) + shift
            held = places.clip(*last)
            beyond = (places - held) * slopes[(places > held).astype(int)]
            log_i = np.log(information(axis.inverse(held))) + beyond
            stretch = axis.log_stretch(places)
            own = prior.log_density(zoom.outward(w)) - stretch
            return np.array([own - stretch - log_i, own, log_i])

        def terms(mesh: Mesh, values: Array) -> tuple[Array, Array, Array]:
            """The integrand in w, F and g'."""
            pace = np.exp(zoom.log_slope(mesh.nodes))
            centred = values[1:] - values[1:, :, :1]
            score, growth = centred @ _DERIVATIVE / (mesh.halves[:, None] * pace)
            return np.exp(values[0]) * score * (score - growth) * pace, np.exp(values[0]), score

        def rough(mesh: Mesh, values: Array) -> Array:
            ratios = terms(mesh, values)[0]
            allowed = 10 * prior.tolerance * mesh.integrals(np.abs(ratios)).sum()
            return np.asarray(mesh.errors(ratios) * mesh.halves / 8 > allowed)

        mesh = Mesh(prior.table.edges_between(*ends), GAUSS)
        mesh, values = mesh.resolve(logs, rough, most_panels=len(mesh.edges) + 100)
        ratios, _, scores = terms(mesh, values)
        heights, scores = np.exp(logs(ends)[0]), scores[[0, -1], [0, -1]]
    # A density that is flat at an end has nothing there. Any other falls to 0, however slowly.
    falls = np.abs(scores * zoom.outward(ends)) > 1e-3
    rest = (heights * (scores - slopes * falls)) @ [1, -1]
    error = mesh.errors(ratios) @ mesh.halves / 8 + heights @ np.abs(scores)
    return float(mesh.integrals(ratios).sum() + rest), float(error)
