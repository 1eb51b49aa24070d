"""The law that the likelihood keeps its constants. Bayes factors and model comparisons need it."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import math
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from powerprior.errors import InputError, PowerPriorError
from powerprior.interfaces.example import Data
from powerprior.interfaces.likelihood import Parameters
from powerprior.testing.case import SIMULATIONS, Case
from powerprior.testing.integration import confirm, total_over_outcome
from powerprior.testing.law import EXACT, STANDARD_ERRORS, Broken, Skip, agree, given, law

_MOST_ROWS = 3


@law(
    "a constant is missing from log_likelihood, and so from every evidence; if it is the density "
    "of the raw observations, say likelihood_of = 'observations'"
)
def likelihood_totals_one(case: Case) -> None:
    """The likelihood, constants included, totals 1 over the data that could have been seen."""
    model, outcomes, point = case.model, case.model.outcome_fields, case.each_point()[0]
    seen = getattr(case.planned, outcomes[0]) if len(outcomes) == 1 else None
    if model.likelihood_of == "observations":
        has_rows = model.supports("from_observations")
        (_over_observations if has_rows else _without_observations)(case, point)
    elif isinstance(seen, int | float):
        _totals_one(case, case.with_outcome, seen, point)
    else:
        _matches_frequencies(case, point)


def _totals_one(case: Case, vary: Callable[[Any], Any], seen: float, point: Parameters) -> None:
    with given(f"every outcome in place of that of {vary(seen)}, at {point}"):
        total = total_over_outcome(lambda x: case.model.log_likelihood(vary(x), point), seen)
        confirm("the total of a likelihood", 1, *total)


def _over_observations(case: Case, point: Parameters) -> None:
    """Nothing says which column is the response, or which flags mean "not censored". Try each."""
    model, (columns, every) = case.model, case.observations
    with given(f"the example's observations at {point}"):
        whole = model.log_likelihood(case.observed(every), point)
        parts = sum(model.log_likelihood(case.observed([row]), point) for row in every)
        agree("the log likelihood, against its sum over the observations,", whole, parts)

    numeric = [k for k in columns if isinstance(columns[k][0], numbers.Real)]
    faults: list[Exception] = []
    for response in sorted(numeric, key=case.flags.__contains__):
        names = [name for name in case.flags if name != response][:3]
        values = itertools.product((1, 0), repeat=len(names))
        settings = [dict(zip(names, each, strict=True)) for each in values]
        for flags in settings:
            try:
                for row in every[:_MOST_ROWS]:
                    vary = functools.partial(_one_row, case, row, flags, response)
                    _totals_one(case, vary, columns[response][row], point)
            except (Broken, Skip, InputError, OverflowError) as fault:
                faults.append(fault)
                continue
            for other, row in itertools.product(settings, every[:_MOST_ROWS]):
                _censored(case, row, response, flags, other)
            return
    raise faults[0] if faults else Skip("no column of the example's observations holds numbers")


def _one_row(case: Case, row: int, flags: Data, response: str, value: float) -> Any:
    return case.observed([row], {**flags, response: value})


def _censored(case: Case, row: int, response: str, whole: Data, flags: Data) -> None:
    """With other flags an observation still has a density, or has the probability of a tail."""
    seen, gaps = case.observations[0][response][row], []
    for point in case.each_point()[:2] if flags != whole else ():

        def log_term(setting: Data, start: float, value: float, point: Any = point) -> Any:
            study = _one_row(case, row, setting, response, value)
            return case.model.log_likelihood(study, point) if value > start else -math.inf

        total = total_over_outcome(functools.partial(log_term, flags, -math.inf), seen)[0]
        above = total_over_outcome(functools.partial(log_term, whole, seen), seen)[0]
        own = log_term(flags, -math.inf, seen)
        gaps.append([np.log(total), own - np.log(above), own - np.log1p(-above)])
    # A gap that is the same at any parameters is a constant.
    constants = [one for one, other in zip(*gaps, strict=True) if abs(one - other) < 1e-4]
    if gaps and not constants:
        raise Skip(f"an observation with {flags} is neither a density nor a tail of one")
    with given(f"observation {row + 1} with {flags}"):
        agree("the log of its constant factor", min(constants, key=abs, default=0), 0, 1e-4)


def _without_observations(case: Case, point: Parameters) -> None:
    """The same data twice have the likelihood squared, and a study of size 1 is one observation."""
    model, study = case.model, case.planned
    with given(f"{study} and the same data twice, at {point}"):
        if gaps := list(_doubling_gaps(case)):
            agree("the log likelihood less twice that of the half", min(gaps, key=abs), 0, 1e-6)
    names = {*model.outcome_fields, model.size_field}
    if len(names) == 2 and names == model.data(study).keys() and type(model.size(study)) is int:
        (outcome,) = model.outcome_fields
        with contextlib.suppress(PowerPriorError):
            single = model.planned(1)
            seen = getattr(single, outcome)
            return _totals_one(case, lambda x: attrs.evolve(single, **{outcome: x}), seen, point)
    raise Skip("a constant for each observation cannot be checked without from_observations")


def _doubling_gaps(case: Case) -> Iterator[float]:
    """Doubling the fields that are totals gives a log likelihood of the doubled shape."""
    model, study = case.model, case.planned
    values: dict[str, Any] = {
        k: v for k, v in attrs.asdict(study).items() if isinstance(v, int | float)
    }
    twice = 2 * model.log_likelihood(study, case.points)
    for factors in itertools.islice(itertools.product((2, 1), repeat=len(values)), 64):
        with contextlib.suppress(InputError):
            doubled = {
                k: v * factor for (k, v), factor in zip(values.items(), factors, strict=True)
            }
            gaps = model.log_likelihood(attrs.evolve(study, **doubled), case.points) - twice
            if np.ptp(gaps) < EXACT * (1 + np.abs(twice).max()):
                yield gaps[0]


def _matches_frequencies(case: Case, point: Parameters) -> None:
    """For several outcomes that are whole numbers, compare with how often they are simulated."""
    model, rng = case.model, np.random.default_rng(4)
    if case.lacks("simulate"):
        raise Skip("it needs one outcome field, or simulate")
    studies = [model.simulate(point, case.planned, rng) for _ in range(SIMULATIONS)]
    keys = [tuple(model.outcomes(study).values()) for study in studies]
    half = SIMULATIONS // 2
    met, later = dict(zip(keys[:half], studies, strict=False)), collections.Counter(keys[half:])
    share = sum(later[key] for key in met) / half
    if share < 0.5:
        raise Skip("simulated outcomes seldom repeat; for counts, add a smaller study")
    with given(f"the {len(met)} outcomes simulated like {case.planned}, at {point}"):
        total = sum(math.exp(model.log_likelihood(study, point)) for study in met.values())
        error = math.sqrt((share * (1 - share) + 10 / half) / half)
        agree("their total likelihood", total, share, STANDARD_ERRORS * error)
