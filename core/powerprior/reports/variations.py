"""An analysis done again in other ways: at other discounts, and without each study."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping

from powerprior import plots
from powerprior.analysis import Analysis
from powerprior.assessment import Assessor, Question
from powerprior.comparison_table import Comparison
from powerprior.errors import UndefinedError
from powerprior.influence import leave_one_out
from powerprior.plan import Plan
from powerprior.planned_sensitivity import planned_sensitivity
from powerprior.power_prior import Fit
from powerprior.readings import Reading
from powerprior.reports.arms import borrowers
from powerprior.reports.blocks import Block, Text, grid_of
from powerprior.reports.pictures import picture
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


def levels(analysis: Analysis) -> Iterator[Block]:
    arms, borrowing = analysis.arms, borrowers(analysis.arms)
    question = Question.of(len(arms), **analysis.question)

    def at(discount: float) -> Arms:
        return {**arms} | {name: fit.given(discount) for name, fit in borrowing.items()}

    problems = {name: fit.problem for name, fit in arms.items()}
    reading = Reading(analysis.fit.model, problems)
    assessor = Assessor(question, reading)
    rows = [{"discount": "as planned"} | assessor.row(lambda: arms)]
    for label, level in _LEVELS.items():
        rows.append({"discount": label} | assessor.row(functools.partial(at, level)))
    table = Comparison.assemble("comparison", rows, ("discount",), question, {"": reading})
    yield Text("The analysis as planned, and with one fixed discount for every historical study.")
    yield from grid_of(table)


def tipping(analysis: Analysis) -> Iterator[Block]:
    arms, rule = analysis.arms, analysis.question["success"]
    borrowers(arms)
    if rule is None:
        raise UndefinedError("no success rule was given, so there is no verdict to tip")
    points = tipping_point(rule, vary=None, **arms)
    lead = "The verdict depends on how much is borrowed. " * bool(points)
    yield Text(f"{lead}{points}", "caution" if points else "plain")
    caption = "The result when every historical study has the same fixed discount."
    if points.varied == "weight":
        caption = "The result at each mixture weight, the prior probability of borrowing."
    yield from picture(caption, plots.tipping, rule, **arms)


def left_out(analysis: Analysis) -> Iterator[Block]:
    arms = analysis.arms
    held = {arm: _held(fit) for arm, fit in borrowers(arms).items() if _is_costly(fit)}
    first, *others = {**arms, **held}.values()
    table = leave_one_out(first, treatment=others[0] if others else None, **analysis.question)
    yield Text("The analysis without each historical study in turn.")
    if held:
        yield Text(
            "To fit the discounts again each time would take too long, so in this table they are "
            "held at their posterior means. That ignores their uncertainty: compare each row with "
            "the first, not with the main result. pp.leave_one_out does the full refits."
        )
    yield from grid_of(table)
    if table.verdict_changes:
        yield Text("Leaving out one historical study can change the verdict.", "caution")


def planned(plan: Plan) -> Iterator[Block]:
    table = planned_sensitivity(plan)
    yield from grid_of(table, left=2)
    yield from picture("Each model at each discount.", plots.comparison, table, len(table))


def _is_costly(fit: Fit) -> bool:
    studies, nodes = len(fit.historical), max(len(fit.weighted.weights), _FEWEST_NODES)
    return studies > _FEW and fit.numerical_error > 0 and studies**2 * nodes > _MOST_WORK


def _held(fit: Fit) -> Fit:
    return fit.given([min(max(float(each.mean()), 0), 1) for each in fit.discounts])
