"""The baseline prior of a regression: Gaussian in the coefficients and in the logs of the rest.

By default the slopes have the prior of Zellner (1986), Normal(0, 2.5^2 S^-1), for the covariance S
of the terms over all patients. Each level, an intercept or a log hazard, is Normal(0, 5^2) for the
mean patient and the mean exposure. So no unit, origin or reference level changes what it says.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from powerprior.plugin import Array, InputError, Parameters, Values, fields

SLOPE_SD, LEVEL_SD = 2.5, 5.0
#: A term that has not varied yet, as the arm in a history of controls, counts as a 1:1 split.
_UNVARIED = 0.25


@attrs.frozen(kw_only=True)
class CoefficientBaseline:
    """A number for all parameters, or a mapping for some. Those with no `sd` keep the default."""

    mean: Any = fields.each(fields.as_real, None)
    sd: Any = fields.each(fields.as_positive, None)

    def __attrs_post_init__(self) -> None:
        named = self.mean if isinstance(self.mean, dict) else {}
        lacking = named.keys() - self.sd.keys() if isinstance(self.sd, dict) else ()
        if self.mean is not None and (self.sd is None or lacking):
            raise InputError("a baseline's mean needs its sd")


@attrs.frozen(eq=False, slots=False)
class GaussianPrior:
    """whitening @ (values - means) is standard normal, where a positive value stands as its log."""

    names: tuple[str, ...]
    means: Array
    whitening: Array
    is_positive: Array
    is_default: Array
    is_level: Array

    @classmethod
    def of(
        cls,
        baseline: CoefficientBaseline,
        slopes: Sequence[str],
        levels: Sequence[str],
        positive: Mapping[str, float],
        moments: tuple[Array, Array] | None,
    ) -> GaussianPrior:
        """`positive` has the default SD of each log. `moments` are those of the slopes' terms."""
        names = (*slopes, *levels, *positive)
        sds = fields.in_order(
            "sd", math.nan if baseline.sd is None else baseline.sd, names, math.nan
        )
        is_default, kinds = (
            np.isnan(sds),
            np.repeat([0, 1, 2], [*map(len, (slopes, levels, positive))]),
        )
        means = fields.in_order("mean", baseline.mean or 0.0, names, 0.0) * ~is_default
        usual = np.r_[np.ones(len(slopes)), [LEVEL_SD] * len(levels), [*positive.values()]]
        whitening = np.diag(1 / np.where(is_default, usual, sds))
        if is_default[kinds < 2].any():
            if moments is None:
                raise InputError(
                    "the default baseline takes its scale from data; give some, or an sd"
                )
            own = np.flatnonzero(is_default & (kinds == 0))
            whitening[np.ix_(own, own)] = _root(moments[1][np.ix_(own, own)]) / SLOPE_SD
            whitening[is_default & (kinds == 1), : len(slopes)] = moments[0] / LEVEL_SD
        return cls(names, means, whitening, kinds == 2, is_default, kinds == 1)

    def log_density(self, parameters: Parameters, offset: Values, of: tuple[str, ...]) -> Values:
        """That of the parameters `of`, given the others. `offset` adds to each default level."""
        values = np.stack(np.broadcast_arrays(*(parameters[name] for name in self.names)), -1) * 1.0
        values[..., self.is_positive] = np.log(values[..., self.is_positive])
        moved = values - self.means + np.multiply.outer(offset, self.is_level & self.is_default)
        whitening, constant, are_logs = self._given_others(of)
        scores = moved @ whitening
        return constant - np.vecdot(scores, scores) / 2 - values @ are_logs

    @functools.cached_property
    def _known(self) -> dict[tuple[str, ...], tuple[Array, float, Array]]:
        return {}

    def _given_others(self, of: tuple[str, ...]) -> tuple[Array, float, Array]:
        if of not in self._known:
            chosen = np.isin(self.names, of)
            basis, triangle = np.linalg.qr(self.whitening[:, chosen])
            constant = np.log(np.abs(np.diag(triangle)) / math.sqrt(2 * math.pi)).sum()
            self._known[of] = self.whitening.T @ basis, constant, 1.0 * (chosen & self.is_positive)
        return self._known[of]

    @property
    def sds(self) -> Array:
        """Each parameter's. A default level's is that for the mean patient."""
        spread = np.linalg.norm(np.linalg.inv(self.whitening), axis=1)
        return np.where(self.is_level & self.is_default, LEVEL_SD, spread)

    def __str__(self) -> str:
        groups: dict[str, list[str]] = {}
        for name, mean, sd, is_log, is_default, is_level in zip(
            self.names,
            self.means,
            self.sds,
            self.is_positive,
            self.is_default,
            self.is_level,
            strict=True,
        ):
            where = " at the mean covariates and exposure" * bool(is_default and is_level)
            law = f"Normal({mean:.10g}, SD {sd:.{2 if is_default else 10}g}){where}"
            groups.setdefault(law, []).append(f"log {name}" if is_log else name)
        text = "; ".join(f"{', '.join(names)} ~ {law}" for law, names in groups.items())
        return "weakly informative, scaled to the data: " * bool(self.is_default.all()) + text


def _root(covariance: Array) -> Array:
    """R with R'R the covariance. A direction in which nothing varies gets a usual spread."""
    is_flat = np.diag(covariance) == 0
    sds = np.sqrt(np.where(is_flat, _UNVARIED, np.diag(covariance)))
    values, vectors = np.linalg.eigh(covariance / np.outer(sds, sds))
    return np.asarray((vectors * np.sqrt(np.where(values > 1e-9, values, 1))).T * sds)
