"""Checks of the data: against the history's predictions, and against the model's assumptions.

    tail = min(P(Y <= y), P(Y >= y)),

for each current outcome y, where Y follows the prior predictive at a = 1. That is a check in the
manner of Box (1980). The level is divided among both tails of all the outcomes. A numerical model
takes the likelihood ratio for parameters of the current data's own, on chi-square.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from scipy import special

from powerprior.basics.content import Block, Detail, Printable, Text, TextTable
from powerprior.basics.text import tail_probability
from powerprior.discounts.problem import Problem
from powerprior.distributions.atoms import Simulated
from powerprior.errors import UndefinedError
from powerprior.interfaces.prediction import SIMULATIONS, predictives
from powerprior.interfaces.study import Study, checks_of, study_names

#: The chance of a false alarm in the conflict check, and in an arm's model checks together.
LEVEL = 0.05
_MOST_NAMED = 5
_READING = (
    "Each row sets the current data against that history at full weight. A small "
    "trial can pass this check although the studies differ."
)


@attrs.frozen(repr=False)
class Conflict(Printable):
    """The current outcome that lies furthest out in the predictive at full borrowing.

    Attributes:
        outcome: That outcome's name.
        side: "lower" or "upper".
        probability: The probability of that tail, the observed value included.
        threshold: The tail probability below which the studies conflict.
        studies: With several studies, the check against each alone, by name. Their thresholds allow
            for their number. A study that predicts nothing by itself is left out.
        simulations: The number of simulated studies behind the probability, or None if it was
            integrated.
        degrees_of_freedom: Those of the chi-square, if the check is a likelihood-ratio test.
    """

    outcome: str
    side: str
    probability: float
    threshold: float
    studies: dict[str, Conflict] = attrs.field(factory=dict, hash=False)
    simulations: int | None = None
    degrees_of_freedom: int | None = None

    @property
    def found(self) -> bool:
        """Whether the pooled history and the current data conflict."""
        return self.probability < self.threshold

    @property
    def conflicting(self) -> tuple[str, ...]:
        """The studies that conflict when taken alone. They can cancel in the pooled history."""
        return tuple(name for name, check in self.studies.items() if check.found)

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain dictionaries, lists and numbers."""
        studies = [{"study": name} | check._plain() for name, check in self.studies.items()]
        return self._plain() | {"studies": studies}

    def _plain(self) -> dict[str, Any]:
        names = "outcome", "side", "probability", "threshold", "found", "simulations"
        return {name: getattr(self, name) for name in (*names, "degrees_of_freedom")}

    @property
    def _tail(self) -> str:
        size = tail_probability(self.probability)
        if degrees := self.degrees_of_freedom:
            shared = f"{degrees} shared parameter{'s' * (degrees > 1)}"
            return f"the likelihood ratio for {shared} has the tail probability {size}"
        size += f" (by {self.simulations:,} simulations)" if self.simulations else ""
        return f"the {self.side} prior-predictive tail probability of {self.outcome} is {size}"

    def blocks(self) -> Iterator[Block]:
        finding = "The historical and current studies conflict"
        if not self.found:
            pooled = "pooled " * bool(self.studies)
            finding = f"The current data are in line with the {pooled}history"
        when = "" if self.degrees_of_freedom else "with full borrowing, "
        yield Text.flagged(f"{finding}: {when}{self._tail}.", self.found)
        names = self.conflicting
        if len(names) > _MOST_NAMED:
            text = f"Taken alone, {len(names)} studies conflict with the current data"
            yield Text(f"{text}: {', '.join(names)}.", "caution")
        for name in names if len(names) <= _MOST_NAMED else ():
            text = f"Taken alone, {name} conflicts with the current data"
            yield Text(f"{text}: {self.studies[name]._tail}.", "caution")
        rows = [
            [name, check.outcome, check.side, "yes" if check.found else "no"]
            + [tail_probability(p, 3) for p in (check.probability, check.threshold)]
            for name, check in [("(whole history)", self), *self.studies.items()]
        ]
        headings = "History", "Outcome", "Tail", "Conflict", "Tail probability", "Threshold"
        yield Detail(TextTable(headings, rows, 4))
        yield Detail(Text(_READING, "note"))


def check_conflict(problem: Problem) -> Conflict:
    """Compare the current data with their predictive when the history has full weight."""
    model = problem.model
    current = [study for study in problem.current if model.size(study) != 0]
    if not current or all(model.size(study) == 0 for study in problem.historical):
        raise UndefinedError("the check needs both historical and current data")
    pooled = _check(problem, problem.historical, current)
    if len(problem.historical) == 1:
        return pooled
    alone, named = {}, dict(zip(study_names(problem.historical), problem.historical, strict=True))
    for name, study in named.items():
        if model.size(study) != 0:
            with contextlib.suppress(UndefinedError):
                alone[name] = _check(problem, [study], current)
    for name, check in alone.items():
        threshold, size = check.threshold / len(alone), check.simulations
        if size and threshold <= check.probability < 1.5 / size:  # beyond all, and they are too few
            check = _check(problem, [named[name]], current, math.ceil(2 / threshold))
        alone[name] = attrs.evolve(check, threshold=threshold)
    return attrs.evolve(pooled, studies=alone)


def _check(
    problem: Problem,
    historical: Sequence[Study],
    current: Sequence[Study],
    simulations: int = SIMULATIONS,
) -> Conflict:
    model = problem.model
    bound, tails = model.bind(historical), []
    if ratio := bound.disagreement([range(len(historical))], current):
        if ratio[1] < 1:
            raise UndefinedError("the history determines no parameter that the current data do")
        tail = float(special.chdtrc(ratio[1], ratio[0]))
        return Conflict("likelihood ratio", "upper", tail, LEVEL, degrees_of_freedom=ratio[1])
    prior = bound.at(np.ones((1, len(historical))))
    if not np.asarray(prior.can_learn).all():
        raise problem.improper("the check needs a proper baseline, or more history")
    for study in current:
        observed = model.outcomes(study)
        for name, predictive in predictives(model, prior, study, size=simulations).items():
            tail, side = predictive.cdf(observed[name]), "lower"
            size = predictive.size if isinstance(predictive, Simulated) else None
            if tail > 0.5:
                before = observed[name] - 1 if predictive.discrete else observed[name]
                upper = predictive.sf(np.nextafter(observed[name], -np.inf) if size else before)
                tail, side = min((tail, side), (upper, "upper"))
            # Counting the study among its simulations keeps the level, and the tail above 0.
            tails.append(((tail * size + 1) / (size + 1) if size else tail, side, name))
    if not tails:
        raise UndefinedError("the history predicts none of the current outcomes")
    tail, side, name = min(tails)
    return Conflict(name, side, tail, LEVEL / 2 / len(tails), simulations=size)


@attrs.frozen(repr=False)
class ModelCheck(Printable):
    """One assumption of the model, tested on one study's observations.

    Attributes:
        study: The study's name.
        assumption: What the model assumes, in words.
        probability: The tail probability of the test.
        finding: What the observations show.
        threshold: The tail probability below which the check fails. It allows for the number of
            checks.
    """

    study: str
    assumption: str
    probability: float
    finding: str
    threshold: float

    @property
    def found(self) -> bool:
        """Whether the observations contradict the assumption."""
        return self.probability < self.threshold

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain numbers and text."""
        return attrs.asdict(self) | {"found": self.found}

    def __str__(self) -> str:
        verb = "contradict" if self.found else "are in line with"
        return (
            f"The patients' rows of {self.study} {verb} the model's assumption of "
            f"{self.assumption} (tail probability {tail_probability(self.probability)}): "
            f"{self.finding}."
        )


def model_checks(problem: Problem) -> tuple[ModelCheck, ...]:
    """The checks that the model made as it read each study."""
    current = (study.study or "the current study" for study in problem.current)
    names = [*study_names(problem.historical), *current]
    studies = zip(names, problem.historical + problem.current, strict=True)
    checks = [(name, *check) for name, study in studies for check in checks_of(study)]
    return tuple(ModelCheck(*check, LEVEL / len(checks)) for check in checks)
