"""Whether the patients' rows bear out what the model assumes."""

from __future__ import annotations

from typing import Any

import attrs

from powerprior.belief import Printable
from powerprior.discounts.problem import Problem
from powerprior.likelihood import study_names
from powerprior.text import tail_probability

#: The chance that any check of an arm fails although the model holds.
LEVEL = 0.05


@attrs.frozen(repr=False)
class ModelCheck(Printable):
    """One assumption of the model, tested on one study's observations."""

    study: str
    assumption: str
    #: The tail probability of the test, and what the observations show.
    probability: float
    finding: str
    #: The tail probability below which the check fails. It allows for the number of checks.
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
    checks = [(name, *check) for name, study in studies for check in study.assumption_checks]
    return tuple(ModelCheck(*check, LEVEL / len(checks)) for check in checks)
