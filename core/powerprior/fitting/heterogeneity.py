"""Do the historical studies differ from each other by more than chance?

The statistic is the likelihood ratio for parameters of each study's own against common ones,

    G = 2 sum_k [max log L_k - log L_k(pooled maximum)],

on chi-square. For normal estimates it is Cochran's Q. That reference is too eager for small studies
and rare events, so a finding must also stand with exact tails: each study in turn is set against
its predictive given the larger ones. Those tails are independent (Rosenblatt, 1952), and the sum of
their squared normal scores is on chi-square too. Neither step uses the fit's baseline or discounts.
"""

from __future__ import annotations

import collections
import contextlib
import math
import zlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from scipy import special

from powerprior.basics.text import Printable, tail_probability
from powerprior.errors import InputError, PowerPriorError
from powerprior.interfaces import hyper as hypers
from powerprior.interfaces.likelihood import Model, Study

#: The chance that studies which share their parameters are said to differ, at most.
LEVEL = 0.05
#: A weight beside which the baseline is nothing, and one that is nothing beside a study.
_HEAVY, _TRACE = 1e7, 1e-9


@attrs.frozen(repr=False)
class Heterogeneity(Printable):
    """Whether the historical studies disagree with each other."""

    #: The chance of so large a disagreement among studies that share their parameters.
    #: None if there are not two studies to compare.
    probability: float | None
    #: The likelihood-ratio statistic, and its degrees of freedom.
    statistic: float = 0.0
    degrees_of_freedom: int = 0

    @property
    def found(self) -> bool:
        """Whether they differ by more than chance, at the level 0.05."""
        return self.probability is not None and self.probability < LEVEL

    def __bool__(self) -> bool:
        return self.found

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain numbers."""
        return {"found": self.found, "threshold": LEVEL} | attrs.asdict(self)

    def __str__(self) -> str:
        if self.probability is None:
            return "There are too few historical data to compare the studies with each other."
        tail = f"tail probability {tail_probability(self.probability)}"
        if not self.found:
            return f"The historical studies agree with each other within chance ({tail})."
        return (
            f"The historical studies differ from each other by more than chance ({tail}). A power "
            "prior assumes one common parameter for all of them, so it is too narrow here."
        )


def check_heterogeneity(model: Model, historical: Sequence[Study]) -> Heterogeneity:
    """Compare the studies with each other, each at full weight."""
    studies = [study for study in historical if model.size(study) != 0]
    if len(studies) < 2:
        return Heterogeneity(None)
    model = _vague(model, studies)
    with np.errstate(all="ignore"):
        statistic, degrees = _likelihood_ratio(model, studies)
        if not (degrees > 0 and math.isfinite(statistic)):
            return Heterogeneity(None)
        probability: float | None = float(special.chdtrc(degrees, statistic))
        if probability is not None and probability < LEVEL:
            with contextlib.suppress(PowerPriorError):  # the model predicts nothing
                exact = _by_prediction(model, studies)
                probability = None if exact is None else max(probability, exact)
    return Heterogeneity(probability, statistic, degrees)


def _likelihood_ratio(model: Model, studies: Sequence[Study]) -> tuple[float, int]:
    """A study's evidence under a posterior that has shrunk to a point is its likelihood there."""
    # A trace of every study keeps each posterior proper, as for one patient, who has no SD.
    start = hypers.updated(model, model.initial(), studies, np.full(len(studies), _TRACE))
    if not model.can_learn(start):
        return 0.0, 0
    pooled = hypers.updated(model, start, studies, np.full(len(studies), _HEAVY))
    free = len(model.parameters) - bool(model.simplex)
    gain, degrees = 0.0, []
    for study in studies:
        own = model.update(start, study, _HEAVY)
        gain += model.log_evidence(own, study, 1.0) - model.log_evidence(pooled, study, 1.0)
        degrees.append(free if free == 1 else min(free, _informed(model, start, study)))
    return max(2 * float(gain), 0.0), sum(degrees) - max(degrees)


def _informed(model: Model, start: hypers.Hyper, study: Study) -> int:
    """How many parameters a study informs: doubling it costs each (log 2) / 2 in the evidence."""
    weight = _HEAVY / max(model.size(study) or 1, 1)
    own = model.update(start, study, weight)
    at_peak, averaged = (model.log_evidence(own, study, w) for w in (weight / 64, weight))
    count = 2 * (64 * at_peak - averaged) / (math.log(2) - 64 * math.log1p(1 / 64))
    return round(float(count)) if 0 < count < math.inf else 0


def _vague(model: Model, studies: Sequence[Study]) -> Model:
    """The model with its default baseline, unless the data need the one that it has."""
    with contextlib.suppress(InputError):
        return attrs.evolve(model, baseline=None).for_studies(studies)
    return model


def _by_prediction(model: Model, studies: Sequence[Study]) -> float | None:
    """The tail probability of the outcome that differs most, allowing for their number."""
    squares, hyper = collections.defaultdict(list), model.initial()
    # Ties go in an order that looks random, and does not depend on the order of the rows.
    texts = [str(model.data(study)) for study in studies]
    seed = zlib.crc32("".join(sorted(texts)).encode())
    shuffled = np.random.default_rng(seed).permutation(np.argsort(texts))
    ordered = sorted((studies[k] for k in shuffled), key=lambda study: -(model.size(study) or 0))
    for place, study in enumerate(ordered):
        if place and model.can_learn(hyper):
            batch, observed = hypers.batched(model, hyper, 1), model.outcomes(study)
            for name, each in hypers.predictives(model, batch, np.ones(1), study).items():
                x = observed[name]
                # Half of a count's own probability goes to each side.
                half = each.pdf(x) / 2 if each.discrete else 0
                tail = min(each.cdf(x) - half, each.sf(x) + half)
                squares[name].append(special.ndtri(max(tail, 1e-300)) ** 2)
        hyper = model.update(hyper, study, 1.0)
    tails = [float(special.chdtrc(len(each), sum(each))) for each in squares.values()]
    return min(min(tails) * len(tails), 1.0) if tails else None
