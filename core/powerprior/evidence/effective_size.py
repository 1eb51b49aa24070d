"""Effective sample sizes: how much information a prior holds, and how much a fit borrowed.

    elir       E[-(log p)''(theta) / i(theta)], for the information i in one unit of data
    moment     the size of the conjugate prior with the mean and variance of p
    borrowed   the posterior's size by moments, less that without the history

The first is from Neuenschwander et al. (2020).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.basics.content import Block, Detail, Printable, Text, TextTable
from powerprior.basics.text import number
from powerprior.distributions.density import Density
from powerprior.distributions.mixture import Mixture
from powerprior.errors import (
    InputError,
    PowerPriorError,
    ToleranceError,
    UndefinedError,
    UnsupportedError,
)
from powerprior.evidence.density_elir import density_elir
from powerprior.evidence.elir import Elir
from powerprior.fitting.borrowing import VARIANCE_RATIO, Borrowing, borrowing, moment_size
from powerprior.fitting.power_prior import Fit, PowerPrior
from powerprior.interfaces.bound import Posteriors
from powerprior.quadrature.prior import FLOOR

#: An ELIR is refused if its error may pass this share of it, or of one unit.
_WORST_ERROR = 1e-3
#: Curvature magnifies the error of the nodes for the discounts by up to about this factor.
_MAGNIFIED = 50
_METHODS = "The prior's include the baseline. ELIR is the expected local information ratio."
NEGATIVE_ELIR = (
    "A negative ELIR is no count. It means that on average the prior's log density curves upwards, "
    "as it does for a mixture of narrow and wide parts near an end of the range, so ELIR cannot "
    "measure this prior. It does not mean that the prior takes information away."
)


@attrs.frozen(eq=False, repr=False, slots=False)
class EffectiveSampleSize(Printable):
    """Information about `theta`, in `unit`, by three methods.

    A figure that is undefined raises when it is read. Printing and `to_dict` give the reason.

    Attributes:
        prior: The prior that `elir` and `moment` measure.
        fit: The fit that `borrowed` measures, or None.
    """

    prior: PowerPrior
    fit: Fit | None = None

    @property
    def unit(self) -> str:
        """What the sizes count."""
        return self.prior.model.size_unit

    @functools.cached_property
    def borrowing(self) -> Borrowing:
        """The details of `borrowed`: its method, the ratio of variances, and the total size."""
        if self.fit is None:
            raise UndefinedError("what was borrowed needs current data")
        return borrowing(self.fit)

    @property
    def borrowed(self) -> float:
        """What the history added to the fit, by `borrowing.method`. It can be negative."""
        if self.borrowing.borrowed is None:
            raise UndefinedError(self.borrowing.reason)
        return self.borrowing.borrowed

    @property
    def by_variance_ratio(self) -> float:
        """What the history added, by the ratio of posterior variances."""
        if self.borrowing.by_variance_ratio is None:
            raise UndefinedError(self.borrowing.reason or "the current study's size is not known")
        return self.borrowing.by_variance_ratio

    @property
    def elir(self) -> float:
        """The prior's expected local information ratio, baseline included."""
        return self._elir[0]

    @property
    def elir_error(self) -> float:
        """An estimate of the absolute numerical error of `elir`."""
        return self._elir[1]

    @functools.cached_property
    def _elir(self) -> tuple[float, float]:
        prior = self.prior
        if prior.problem.is_numerical:
            raise UnsupportedError("ELIR needs a density's curvature, which points do not give")
        if not prior.model.supports("fisher_information"):
            raise prior.model.lacks("fisher_information")
        weighted = prior.weighted
        lowest = np.array([[max(each.support()[0], FLOOR) for each in prior.discounts]])
        is_learned = weighted.quadrature is not None
        weakest = prior.problem.proper_posteriors(lowest) if is_learned else weighted.posteriors
        weak = self._mixture(weakest, np.ones(1) if is_learned else weighted.weights)
        information, theta = prior.model.fisher_information, prior.theta
        theta = theta.whole() if isinstance(theta, Density) else theta
        if isinstance(theta, Density):
            value, error = density_elir(theta, information, weak)
        else:
            whole = (
                theta
                if isinstance(theta, Mixture)
                else self._mixture(weighted.posteriors, weighted.weights)
            )
            value, error = Elir(whole, information, weak, self._rounded).mean()
        if not error <= _WORST_ERROR * max(abs(value), 1):
            raise ToleranceError(f"the ELIR's integral did not settle: its error is {error:.0e}")
        return value, error + _MAGNIFIED * weighted.error * abs(value)

    @functools.cached_property
    def moment(self) -> float:
        """The size of the conjugate prior that has the prior's mean and variance."""
        prior = self.prior
        if prior.problem.is_numerical and not prior.model.supports("fisher_information"):
            raise prior.model.lacks("fisher_information")  # before the prior is integrated in vain
        if not math.isfinite(prior.theta.figures.sd):
            raise UndefinedError("the prior has no finite variance")
        return moment_size(
            prior.model, prior.model.parameters[0], prior.theta, prior.weighted.predictives
        )

    def _mixture(self, posteriors: Posteriors, weights: Array) -> Mixture:
        return Mixture(lambda i: posteriors[i].marginal(self.prior.model.parameters[0]), weights)

    def _rounded(self, flat: float) -> float:
        if self.prior.weighted.quadrature is None:
            return 0.0
        return max(0.0, 1 - min(float(each.cdf(0.0)) for each in self.prior.discounts) / flat)

    def to_dict(self) -> dict[str, Any]:
        """Each method's figure, or None and the reason for that."""
        content: dict[str, Any] = {"unit": self.unit, "reasons": {}}
        for name in self._labels:
            try:
                content[name] = getattr(self, name)
            except PowerPriorError as error:
                kind = "undefined" if isinstance(error, UndefinedError) else "not available"
                content[name], content["reasons"][name] = None, f"{kind}: {error}"
        elir = content["elir"]
        content["method"] = None if self.fit is None else self.borrowing.method
        content["notes"] = [NEGATIVE_ELIR] if elir is not None and elir < -self.elir_error else []
        return content | {"elir_error": None if elir is None else self.elir_error}

    @property
    def _labels(self) -> dict[str, str]:
        labels = {"elir": "the prior's, by ELIR", "moment": "the prior's, by moments"}
        if self.fit is None:
            return labels
        fitted = {"borrowed": self.borrowing.method, "by_variance_ratio": VARIANCE_RATIO}
        return {name: f"borrowed, by {method}" for name, method in fitted.items()} | labels

    def blocks(self) -> Iterator[Block]:
        content, labels = self.to_dict(), self._labels
        texts = {name: number(content[name]) for name in labels}
        if content["elir"] is not None and self.elir_error > 1e-4 * max(abs(self.elir), 1):
            texts["elir"] += f" (numerical error {self.elir_error:.1g})"
        rows = {labels[name]: text for name, text in (texts | content["reasons"]).items()}
        yield TextTable(("Effective sample size", self.unit), list(rows.items()), 2)
        yield from (Text(note, "note") for note in content["notes"])
        subject = self.prior.model.parameter_name()
        if content["elir"] is not None:
            yield Detail(Text(f"The numerical error of ELIR is {self.elir_error:.1g}.", "note"))
        yield Detail(Text(f"These measure information about the {subject}. {_METHODS}", "note"))


def effective_sample_size(source: PowerPrior | Fit) -> EffectiveSampleSize:
    """How much a prior knows about `theta`, and how much a fit borrowed, in the data's unit.

    Args:
        source: A power prior or a fit.

    Returns:
        The sizes `elir` and `moment` of the prior and, for a fit, `borrowed` and
        `by_variance_ratio`. One that is undefined raises only when it is read.

    Raises:
        InputError: `source` is neither a power prior nor a fit.

    Examples:
        >>> history = {"events": 12, "n": 40}
        >>> prior = pp.PowerPrior("beta-binomial", historical=history, discount=0.5)
        >>> size = pp.effective_sample_size(prior.update({"events": 9, "n": 25}))
        >>> round(size.borrowed, 1), round(size.elir, 1)
        (20.0, 22.0)
    """
    if isinstance(source, Fit):
        return EffectiveSampleSize(source.prior, source)
    if isinstance(source, PowerPrior):
        return EffectiveSampleSize(source)
    raise InputError(
        f"an effective sample size needs a power prior or a fit, got {type(source).__name__}"
    )
