"""An analysis done again in other ways: at other discounts, and without each study."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping

from powerprior.assessment import Assessor, Question
from powerprior.comparison_table import Comparison
from powerprior.errors import UndefinedError
from powerprior.influence import _without
from powerprior.plan import Plan
from powerprior.planned_sensitivity import planned_sensitivity
from powerprior.power_prior import Fit
from powerprior.readings import Reading
from powerprior.reports.arms import borrowers
from powerprior.reports.blocks import Block, Text, grid_of
from powerprior.reports.pictures import picture
from powerprior.success import Success
from powerprior.tipping import tipping_point

Arms = Mapping[str, Fit]

_LEVELS = {"0 (none)": 0, "0.1": 0.1, "0.25": 0.25, "0.5": 0.5, "0.75": 0.75, "1 (full)": 1}
#: The most nodes times studies, over all refits, at which leave-one-out learns discounts again.
#: It counts work and not seconds, so that every machine writes the same page.
_MOST_WORK = 2_000_000
#: A fit without quadrature may still search. It counts as this many nodes.
_FEWEST_NODES = 200
#: So few studies are always refitted.
_FEW = 4


def levels(arms: Arms, question: Question) -> Iterator[Block]:
    borrowing = borrowers(arms)

    def at(discount: float) -> Arms:
        return {**arms} | {name: fit.given(discount) for name, fit in borrowing.items()}

    makers = {label: functools.partial(at, level) for label, level in _LEVELS.items()}
    table = _table("discount", [("as planned", lambda: arms), *makers.items()], arms, question)
    yield Text("The analysis as planned, and with one fixed discount for every historical study.")
    yield from grid_of(table)


def tipping(arms: Arms, rule: Success | None) -> Iterator[Block]:
    borrowers(arms)
    if rule is None:
        raise UndefinedError("no success rule was given, so there is no verdict to tip")
    points = tipping_point(rule, **arms)
    lead = "The verdict depends on how much is borrowed. " * bool(points)
    yield Text(f"{lead}{points}", "caution" if points else "plain")
    caption = "The result when every historical study has the same fixed discount."
    yield from picture(caption, "tipping", rule, 0, **arms)


def left_out(arms: Arms, question: Question) -> Iterator[Block]:
    for arm, fit in borrowers(arms).items():
        first, how = "(none)", "The other studies keep their discounts' rule."
        if _is_costly(fit):
            fit = fit.given([min(max(float(each.mean()), 0), 1) for each in fit.discounts])
            first = "(none; discounts held)"
            how = (
                "To fit the discounts again each time would take too long, so here they are held "
                "at their posterior means. That ignores their uncertainty: compare each row with "
                "the first. powerprior.leave_one_out does the full refits."
            )
        whole = {**arms, arm: fit}
        makers = [
            (name, functools.partial(_lacking, whole, arm, place))
            for place, name in enumerate(fit.discounts.names)
        ]
        table = _table("study_left_out", [(first, whole.copy), *makers], whole, question)
        yield Text(f"The {arm} arm without each historical study in turn. {how}")
        yield from grid_of(table)
        if table.verdict_changes:
            yield Text(f"Leaving out one study of the {arm} arm can change the verdict.", "caution")


def planned(plan: Plan) -> Iterator[Block]:
    table = planned_sensitivity(plan)
    yield from grid_of(table, left=2)
    yield from picture("Each model at each discount.", "comparison", table, len(table))


def _is_costly(fit: Fit) -> bool:
    studies, nodes = len(fit.historical), max(len(fit.weighted.weights), _FEWEST_NODES)
    return studies > _FEW and fit.numerical_error > 0 and studies**2 * nodes > _MOST_WORK


def _lacking(arms: Arms, arm: str, place: int) -> Arms:
    return {**arms, arm: _without({"control": arms[arm]}, place)["control"]}


def _table(
    column: str, makers: list[tuple[str, Callable[[], Arms]]], arms: Arms, question: Question
) -> Comparison:
    problems = {name: fit.problem for name, fit in arms.items()}
    reading = Reading(next(iter(problems.values())).model, problems)
    assessor = Assessor(question, reading)
    rows = [{column: label} | assessor.row(make) for label, make in makers]
    return Comparison.assemble("comparison", rows, (column,), question, {"": reading})
