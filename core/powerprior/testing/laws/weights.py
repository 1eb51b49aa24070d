"""The law of patients' weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from powerprior.interfaces.study import WEIGHT
from powerprior.testing.case import Case
from powerprior.testing.law import EXACT, Skip, agree, given, law


@law("from_observations is marked takes_weights, and leaves the weights out of a total or a size")
def weight_two_is_a_repeated_row(case: Case) -> None:
    """A weight of 2 equals a repeated row, 0 an absent one, and two parts of a weight its whole."""
    columns, every = case.observations
    model, rest = case.model, list(every[1:])
    if not model.reads_weights:
        raise Skip("the model does not provide a from_observations that takes_weights")

    def weighted(rows: Sequence[int], first: list[float]) -> Any:
        chosen = {name: [values[row] for row in rows] for name, values in columns.items()}
        return model.study(chosen | {WEIGHT: first + [1] * (len(rows) - len(first))})

    for rows, first, repeated in [
        ([0, *rest], [2.0], [0, 0, *rest]),
        ([0, *rest, *rest], [0.0], [*rest, *rest]),
        ([0, 0, *rest], [0.3, 0.7], [0, *rest]),
    ]:
        with given(f"the example's observations {rows}, of which the first have weights {first}"):
            study, expected = weighted(rows, first), case.observed(repeated)
            logs = (model.log_likelihood(each, case.points) for each in (study, expected))
            agree("the log likelihood", *logs)
            size = model.size(expected) or 0
            agree("the size", model.size(study) or 0, size, EXACT * size)
