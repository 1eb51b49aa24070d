"""Laws of a model's studies: how they are read, refused and described."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from powerprior.errors import InputError, UnsupportedError
from powerprior.interfaces.example import Data
from powerprior.interfaces.study import checks_of
from powerprior.testing.case import Case, with_each_number
from powerprior.testing.law import EXACT, Broken, Skip, agree, given, law, require


@law("from_observations uses the wrong divisor, or a total for a mean")
def observations_give_their_summary(case: Case) -> None:
    """Raw observations, in any order, give the study that the example says they do."""
    columns, every = case.observations
    assert case.example.observations is not None
    model, summary = case.model, case.model.study(case.example.observations[1])
    expected = model.log_likelihood(summary, case.points)
    for study in (case.observed(every), case.observed(every[::-1])):
        with given(f"{dict(columns)}, which gave {study} and should give {summary}"):
            agree("the log likelihood", model.log_likelihood(study, case.points), expected)
            agree("the size", model.size(study) or 0, model.size(summary) or 0)


@law("observed gives a total and not an average, or estimates another parameter than the first")
def observed_estimates_the_parameter(case: Case) -> None:
    """`observed` is where many copies of a study would put the first parameter."""
    model, compared = case.model, False
    for study in case.studies:
        with given(str(study)):
            once, often = (
                model.marginal(model.update(model.initial(), study, weight), model.parameters[0])
                for weight in (1.0, 1e6)
            )
            width = np.ptp(once.interval(0.68))
            # The baseline may rule the estimate out, as a Pareto does below its scale.
            low = model.marginal(model.initial(), model.parameters[0]).support()[0]
            estimate = model.observed(study)
            is_cut_off = estimate is not None and 0 < estimate < low
            if np.ptp(often.interval(0.68)) < width / 10 and not is_cut_off:
                # Half a standard error leaves room for a correction of bias.
                agree("observed", estimate, often.median(), width / 4)
                compared = True
    if not compared:
        raise Skip("no study of the example informs the first parameter")


@law("size counts something else than patients or exposure, or a study of size 0 holds data")
def size_measures_the_data(case: Case) -> None:
    """Sizes are positive and add, and a study of size 0, which the core skips, says nothing."""
    model = case.model
    for study in [*case.studies, *map(model.study, case.example.extreme)]:
        with given(str(study)):
            size = model.size(study)
            require(size is None or 0 <= size < math.inf, f"its size is {size}")
            if size == 0:
                logs = np.nan_to_num(model.log_likelihood(study, case.points))
                agree("the range of an empty study's log likelihood", np.ptp(logs), 0)
    if case.example.observations:
        _, every = case.observations
        once, twice = (model.size(case.observed([*every] * copies)) for copies in (1, 2))
        if once is not None and twice is not None:
            agree("the size of the observations taken twice", twice, 2 * once, EXACT * once)


@law("no stand-in for the outcome is valid, or size_field is not set: override planned")
def studies_can_be_planned(case: Case) -> None:
    """A model that can be simulated gives a planned study of the size that a design asks for."""
    case.needs("simulate")
    model, size = case.model, case.model.size(case.planned)
    if size is None:
        raise Skip("the example's studies have no size")
    with given(f"planned({size}), which is the size of {case.planned}"):
        try:
            planned = model.planned(size)
        except UnsupportedError as error:
            raise Skip(str(error)) from None
        except InputError:  # a design may give the other fields by name
            known = case.example.studies[case.studies.index(case.planned)]
            planned = model.planned(**{k: known[k] for k in known.keys() - {*model.outcome_fields}})
        simulated = model.simulate(case.each_point()[0], planned, np.random.default_rng(0))
        agree("the size", [model.size(planned), model.size(simulated)], size, EXACT * size)


@law("a field has no check: use powerprior.plugin.fields, and raise InputError for the rest")
def bad_data_are_refused(case: Case) -> None:
    """Bad studies, and NaN, text or an unknown field anywhere, raise InputError."""
    example, model = case.example, case.unfitted
    good = [example.studies[0], *(example.observations or ())[:1]]
    bad = [*example.bad, *(spoilt for data in good for spoilt in _spoilt(data, math.inf))]
    if model.holds_both_arms:  # a formula names its columns, and reads no others
        bad = [data for data in bad if "no_such_field" not in data]
    if model.size_field and model.size_field in good[0]:
        bad.append({**good[0], model.size_field: -1})
    for data in bad:
        with _refused(f"the study {data}"):
            model.for_studies([model.study(data)])
    for data in _spoilt(example.baseline):
        with _refused(f"the baseline {data}"):
            case.build(baseline=data).for_studies(case.studies)
    for data in _spoilt(example.constants):
        with _refused(f"the constants {data}"):
            case.build(**data).for_studies(case.studies)


@contextlib.contextmanager
def _refused(words: str) -> Iterator[None]:
    with given(words), contextlib.suppress(InputError):
        yield
        raise Broken("it was accepted")


def _spoilt(data: Data, *more: float) -> Iterator[dict[str, Any]]:
    """Copies of `data`, each with one thing wrong."""
    yield {**data, "no_such_field": 1}
    for wrong in (math.nan, "many", *more):
        yield from with_each_number(data, wrong)


@law("check_observations gives something else than a Check, or depends on the order of the rows")
def assumptions_are_checked_alike(case: Case) -> None:
    """A check of an assumption gives a probability, the same for the rows in any order."""
    if not case.model.supports("check_observations"):
        raise Skip("the model does not provide check_observations")
    rows = [*case.observations[1]] * 10
    with given("the example's observations, ten times over"):
        forward, backward = (checks_of(case.observed(each)) for each in (rows, rows[::-1]))
        for one, other in zip(forward, backward, strict=True):
            agree(f"the probability for {one.assumption}", other.probability, one.probability)
