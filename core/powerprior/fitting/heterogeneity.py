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
import itertools
import math
import zlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from scipy import special

from powerprior.basics.content import Printable
from powerprior.basics.text import tail_probability
from powerprior.distributions.atoms import Simulated
from powerprior.errors import InputError, PowerPriorError
from powerprior.interfaces.bound import Posteriors
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.prediction import SIMULATIONS, predictives
from powerprior.interfaces.study import Study

#: The chance that studies which share their parameters are said to differ, at most.
LEVEL = 0.05
#: Studies get weights beside which the baseline is nothing, but keep their total below this.
_MOST_DATA = 1e9


@attrs.frozen(repr=False)
class Heterogeneity(Printable):
    """Whether the historical studies disagree with each other.

    Attributes:
        probability: The chance of so large a disagreement among studies that share their
            parameters. None if there are not two studies to compare.
        statistic: The likelihood-ratio statistic.
        degrees_of_freedom: Those of its chi-square.
    """

    probability: float | None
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
    if ratio := model.bind(studies).disagreement([[k] for k in range(len(studies))]):
        tail = float(special.chdtrc(ratio[1], ratio[0]))
        return Heterogeneity(tail, *ratio) if ratio[1] > 0 else Heterogeneity(None)
    model = _vague(model, studies)
    statistic, degrees = 0.0, 0
    with np.errstate(all="ignore"):
        with contextlib.suppress(ValueError):  # a plugin may refuse a weight above 1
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
    bound, total = model.bind(studies), sum(model.size(study) or 1 for study in studies)
    pooled = bound.at(np.full(len(studies), _heavy(total)))
    if not pooled.can_learn:
        return 0.0, 0
    free = 1 if len(model.parameters) == 1 else _free(model, pooled)
    gain, degrees = 0.0, []
    for place, study in enumerate(studies):
        heavy = _heavy(model.size(study) or 1)
        own = model.bind([study]).at(np.full(1, heavy))
        if not own.can_learn:  # as for one patient, who has no SD: add a trace of the others
            own = bound.at(np.where(np.arange(len(studies)) == place, heavy, 1e-9))
        at_peak = own.log_evidence([study])
        gain += at_peak - pooled.log_evidence([study])
        degrees.append(free if free == 1 else min(free, _informed(own, study, heavy)))
    return max(2 * float(gain), 0.0), sum(degrees) - max(degrees)


def _heavy(size: float) -> float:
    return min(max(_MOST_DATA / size, 1e3), 1e7)


def _free(model: Model, pooled: Posteriors) -> int:
    """The number of free parameters, less the shares that nobody is in."""
    shares = [pooled.marginal(name) for name in model.simplex or ()]
    empty = sum(share.unchecked.mean() ** 2 < 100 * share.unchecked.var() for share in shares)
    return max(len(model.parameters) - bool(shares) - int(empty), 1)


def _informed(own: Posteriors, study: Study, weight: float) -> int:
    """How many parameters a study informs: doubling it costs each (log 2) / 2 in the evidence."""
    at_peak, averaged = (own.log_evidence([study], each) for each in (weight / 64, weight))
    count = 2 * (64 * at_peak - averaged) / (math.log(2) - 64 * math.log1p(1 / 64))
    return round(float(count)) if 0 < count < math.inf else 0


def _vague(model: Model, studies: Sequence[Study]) -> Model:
    """The model with its default baseline, unless the data need the one that it has."""
    with contextlib.suppress(InputError):
        return attrs.evolve(model, baseline=None).for_studies(studies)
    return model


def _by_prediction(model: Model, studies: Sequence[Study]) -> float | None:
    """The tail probability of the outcome that differs most, allowing for their number."""
    squares = collections.defaultdict(list)
    # Ties go in an order that looks random, and does not depend on the order of the rows.
    texts = [str(model.data(study)) for study in studies]
    seed = zlib.crc32("".join(sorted(texts)).encode())
    shuffled = np.random.default_rng(seed).permutation(np.argsort(texts))
    ordered = sorted((studies[k] for k in shuffled), key=lambda study: -(model.size(study) or 0))
    before = model.bind(()).at(np.zeros((1, 0)))
    for last, study in itertools.pairwise(ordered):
        before, observed = before.given([last]), model.outcomes(study)
        for name, each in (
            predictives(model, before, study).items() if np.all(before.can_learn) else ()
        ):
            x, is_simulated = observed[name], isinstance(each, Simulated)
            # Half of a count's own probability goes to each side.
            half = each.pdf(x) / 2 if each.discrete or is_simulated else 0
            tail = min(each.cdf(x) - half, each.sf(x) + half)
            least = 0.5 / SIMULATIONS if is_simulated else 1e-300
            squares[name].append(special.ndtri(max(tail, least)) ** 2)
    tails = [float(special.chdtrc(len(each), sum(each))) for each in squares.values()]
    return min(min(tails) * len(tails), 1.0) if tails else None
