"""Readies a numerical model for an integral over learned discounts.

A sketch in closed form says where the discounts' posterior lies. Clouds there correct the sketch,
which may move the posterior, and so on until the error is within the aim or the work is spent.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.discounts.problem import Problem, Settings
from powerprior.interfaces.numerical.atlas import Atlas, Nodes
from powerprior.interfaces.numerical.bound import NumericalBound
from powerprior.numerics.replicates import with_spare_margin
from powerprior.quadrature.interface import Integrand
from powerprior.quadrature.marginal import Discount
from powerprior.quadrature.prior import FLOOR, DiscountPrior
from powerprior.quadrature.quasi_monte_carlo.proposal import Proposal
from powerprior.quadrature.quasi_monte_carlo.rule import QuasiMonteCarlo

#: The share of the aim that is left for the rule over the discounts.
RULE_SHARE = 0.25
_MOST_ROUNDS = 24
_MOST_STATIONS = 300
_MOVED = 0.2  # the divergence between two posteriors of the discounts that calls for new nodes


@attrs.frozen(eq=False)
class Explorer:
    """The variables of a rule, and the map from them to the discounts."""

    priors: Sequence[DiscountPrior]
    discounts: Callable[[Array], Array]
    sizes: Array | None

    def nodes(self, atlas: Atlas) -> Nodes:
        """Rows that cover the discounts' posterior under `atlas`, and their prior too."""

        def log_value(variables: Array, complements: Array) -> Array:
            return atlas.log_integrand(self.discounts(variables.reshape(len(variables), -1)))

        if len(self.priors) == 1:
            found = Discount.fit(self.priors[0], log_value, 1e-6)
            variables, panels = np.maximum(found.nodes, FLOOR).reshape(-1, 1), found.panels
            logs = self.priors[0].log_density(panels.nodes) + np.log(panels.mesh.weights)
            return Nodes(self.discounts(variables), logs.ravel())
        rng = np.random.default_rng(atlas.exact.seed)
        integrand = Integrand(tuple(self.priors), log_value, sizes=self.sizes)
        sample = next(Proposal.adapted(integrand, rng, 1024).scramble(4096, rng))
        rows = self.discounts(sample.nodes)
        return Nodes(rows, sample.log_weights - atlas.log_integrand(rows))


def focused_problem(
    problem: Problem, explorer: Explorer, normalized: bool, of_theta: bool
) -> Problem:
    """The problem on an atlas, with the settings that are left for its rule."""
    if isinstance(problem.bound, Atlas):
        return problem
    atlas, settings = focused_atlas(problem, explorer, normalized, of_theta), problem.settings
    # A product rule's marginals would ask for three discounts at half a million rows.
    rule = settings.quadrature or (QuasiMonteCarlo() if len(explorer.priors) > 2 else None)
    share = RULE_SHARE if len(explorer.priors) > 2 else RULE_SHARE / 5
    left = Settings(atlas.aim * share, rule, settings.seed, strict=False)
    return attrs.evolve(problem, bound=atlas, settings=left)


def focused_atlas(problem: Problem, explorer: Explorer, normalized: bool, of_theta: bool) -> Atlas:
    """An atlas that holds its error."""
    exact = problem.bound
    assert isinstance(exact, NumericalBound)
    middle = np.array([[sum(prior.range) / 2 for prior in explorer.priors]])
    typical = explorer.discounts(middle)[0]
    for _ in range(4):
        atlas = Atlas.sketch(exact, problem.observed, normalized, typical)
        nodes = explorer.nodes(atlas)
        before, typical = typical, atlas.weights(nodes) @ nodes.rows
        if np.allclose(np.log(typical + FLOOR), np.log(before + FLOOR), 0, 0.9):
            break
    aim, drawn_for = exact.aim * (1 - RULE_SHARE), atlas.weights(nodes)
    atlas = atlas.extended(nodes, 6 + 4 * len(explorer.priors))
    for _ in range(_MOST_ROUNDS):
        weights = atlas.weights(nodes)
        if weights @ np.log((weights + 1e-300) / (drawn_for + 1e-300)) > _MOVED:
            nodes = explorer.nodes(atlas)
            drawn_for = atlas.weights(nodes)
        errors, count = atlas.errors(nodes, of_theta), len(atlas.stations)
        measured = attrs.evolve(atlas, error=with_spare_margin(errors.total, aim))
        if errors.total <= aim or atlas.work > 2 * exact.most_work:
            break
        if errors.interpolation > aim / 2.5 and count < _MOST_STATIONS:
            atlas = atlas.extended(nodes, max(count // 2, 3))
        if errors.noise > aim / 1.7 or len(atlas.stations) == count:
            atlas = atlas.finer(nodes, errors.noise / aim * 1.6)
        if atlas.stations is measured.stations:
            break
    return measured
