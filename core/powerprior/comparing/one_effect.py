"""Refuses to set a regression beside a model that estimates something else."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from powerprior.errors import InputError
from powerprior.interfaces.formulas.formula import Formula
from powerprior.interfaces.likelihood import Model

#: For the `meaning` of a regression's coefficient, that of the arms' parameter which it compares.
_COMPARED = {
    "coefficient": "mean",
    "log odds ratio": "probability",
    "log rate ratio": "rate",
    "log hazard ratio": "hazard",
}
#: The term that compares the two arms of a table, as a model without a formula does.
_ARM = "arm[T.treatment]"


def require_one_effect(pair: Mapping[str, Model]) -> None:
    """Both must compare one kind of thing, between the same arms, on the same outcome."""
    kinds = {_COMPARED.get(model.meaning, model.meaning) for model in pair.values()}
    terms = {k: m.parameters[0] if m.holds_both_arms else _ARM for k, m in pair.items()}
    if len(kinds) > 1 or len({term.casefold() for term in terms.values()}) > 1:
        first, second = (f"{k!r} ({m.meaning} of {terms[k]})" for k, m in pair.items())
        raise InputError(f"{first} and {second} do not estimate one effect")
    responses = {k: formula.response for k, m in pair.items() if (formula := _formula(m))}
    written = {tuple(side.text for side in sides) for sides in responses.values()}
    plain = [model for label, model in pair.items() if label not in responses]
    own = [{*layout.required, *layout.optional} for m in plain for layout in m.layouts(())]
    if len(written) > 1 or (own and not all(any({*w} <= each for each in own) for w in written)):
        raise InputError(f"{' and '.join(map(repr, pair))} do not read the same outcome")


def require_same_interactions(models: Sequence[Model], term: str, has_plain: bool) -> None:
    """In an interaction a coefficient is the effect where the other factor is 0."""
    factor, found = term.partition("[")[0], [frozenset[frozenset[str]]()] * has_plain
    for formula in filter(None, map(_formula, models)):
        found.append(frozenset(frozenset(t) for t in formula.terms if factor in t and len(t) > 1))
    if len(set(found)) > 1:
        raise InputError(
            f"the models differ in the interactions of {factor}, so its coefficient is not one "
            "effect. Compare an average over the patients, such as scale='difference'"
        )


def _formula(model: Model) -> Formula | None:
    text = model.constants.get("formula")
    return Formula(text) if text else None
