"""A formula's text, read into a response and terms. formulaic does the algebra of the terms."""

from __future__ import annotations

import ast
import contextlib
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from powerprior.basics import fields
from powerprior.errors import InputError
from powerprior.interfaces.formulas.expressions import Expression, parsed
from powerprior.interfaces.study import Layout

_LONGEST, _MOST_PRODUCTS = 2000, 12
_CENSORING = re.compile(r".*cnsr.*|(.*[\W_])?cens(or(ed|ing)?)?\d*([\W_].*)?", re.IGNORECASE)
# A transform with all in its brackets, or the inside of braces or backticks.
_ENCLOSED = re.compile(r"[\w.]\([^()]*\)|\{[^{}]*\}|`[^`]*`")


class Factor(NamedTuple):
    """What a term multiplies. `C(column)` declares categories, and may give their order."""

    expression: Expression
    is_declared: bool = False
    reference: str | None = None
    levels: tuple[str, ...] | None = None


@attrs.frozen(slots=False)
class Formula:
    """A model's formula, such as "Surv(time, event) ~ treatment * sex + log(age)".

    Args:
        text: The formula. It may hold columns, operators and a short list of transforms.

    Attributes:
        response: What stands on the left: one expression, or the two in `Surv`.
        factors: What the terms multiply, by label.
        terms: The labels of each term's factors, without the intercept.
        has_intercept: False if the formula takes it out with `- 1`.

    Raises:
        InputError: It cannot be read, or holds anything else.

    Examples:
        >>> from powerprior.plugin import Formula
        >>> Formula("outcome ~ treatment * log(age)").terms
        (('treatment',), ('log(age)',), ('treatment', 'log(age)'))
    """

    text: str
    response: tuple[Expression, ...] = attrs.field(init=False, eq=False, repr=False)
    factors: dict[str, Factor] = attrs.field(init=False, eq=False, repr=False)
    terms: tuple[tuple[str, ...], ...] = attrs.field(init=False, eq=False, repr=False)
    has_intercept: bool = attrs.field(init=False, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(f"must be text such as 'y ~ x', got {self.text!r}", field="formula")
        for name, value in zip([*attrs.fields_dict(Formula)][1:], _read(self.text), strict=True):
            object.__setattr__(self, name, value)

    @functools.cached_property
    def covariates(self) -> dict[str, bool | None]:
        """The columns on the right. True for labels, False for numbers, and None for either."""
        kinds: dict[str, bool | None] = {}
        for expression, is_declared, *_ in self.factors.values():
            for name, is_text in expression.columns.items():
                kind = is_declared or (None if expression.column else is_text)
                if kind is not None and kinds.get(name) not in (None, kind):
                    raise InputError(f"the formula uses {name!r} both as labels and as numbers")
                kinds[name] = kinds.get(name) if kind is None else kind
        return kinds

    @functools.cached_property
    def columns(self) -> dict[str, bool | None]:
        """The same for all its columns, with the response's first."""
        return {k: v for each in self.response for k, v in each.columns.items()} | self.covariates

    def layout(self, also: Sequence[str] = ()) -> Layout:
        """How a table holds the columns.

        Args:
            also: Further columns of numbers that the model reads.

        Returns:
            A layout with a row for each patient.

        Examples:
            >>> from powerprior.plugin import Formula
            >>> Formula("flares ~ C(site) + age").layout(["years"]).required
            ('flares', 'site', 'age', 'years')
        """
        kinds = self.columns | dict.fromkeys(also, False)
        return Layout(
            required=tuple(kinds),
            text=tuple(name for name, kind in kinds.items() if kind),
            either=tuple(name for name, kind in kinds.items() if kind is None),
            observations=True,
            takes_blanks=True,
        )


@functools.lru_cache(64)
def _read(text: str) -> tuple[Any, ...]:
    import formulaic

    _check_size(text)
    try:
        whole: Any = formulaic.Formula(text)
        (left,), right = whole.lhs, list(whole.rhs)
        (response,), terms = map(_tree, left.factors), [term.factors for term in right]
    except (formulaic.errors.FormulaicError, SyntaxError, RecursionError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"cannot read the formula {text!r}: {cause}") from None
    except (AttributeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"the formula needs one response, a ~ and terms, got {text!r}") from None
    factors: dict[str, Factor] = {}
    labels = []
    for term in (term for term in terms if [each.expr for each in term] != ["1"]):
        own = [_factor(_tree(each)) for each in term]
        labels.append(tuple(dict.fromkeys(each.expression.text for each in own)))
        for each in own:
            known = factors.setdefault(each.expression.text, each)
            if each[1:] != known[1:] and each.is_declared:
                if known.reference or known.levels:
                    continue
                factors[each.expression.text] = each
    sides = _response(response)
    for name in {n for e in sides for n in e.columns} & {
        n for f in factors.values() for n in f[0].columns
    }:
        raise InputError(f"{name!r} is on both sides of the formula")
    for name in {"study", "source"} & {n for f in factors.values() for n in f[0].columns}:
        raise InputError(
            f"{name!r} cannot be a term; for an intercept in each study, use separate="
        )
    return sides, factors, tuple(dict.fromkeys(labels)), len(labels) < len(terms)


def _check_size(text: str) -> None:
    """Refuse what would multiply out for minutes, and x^2, which among terms is just x."""
    if len(text) > _LONGEST:
        raise InputError(f"the formula is longer than the limit of {_LONGEST} characters")
    if re.search(r"[~+]\s*\.\s*($|[-+])", text):
        raise InputError("name each term of the formula; a dot would take whatever a file holds")
    outer, count = text, 1
    while count:
        outer, count = _ENCLOSED.subn("x", outer)
    if re.search(r"\w\s*(\^|\*\*)", outer):
        raise InputError("among a formula's terms x**2 is just x; for the square write I(x**2)")
    powers = re.findall(r"(?:\^|\*\*)\s*(\S?\d*)", outer)
    if powers not in ([], ["2"], ["3"]) or len(re.findall("[*/]", outer)) > _MOST_PRODUCTS:
        raise InputError("the formula multiplies out to more terms than a model can have")


def _tree(factor: Any) -> ast.expr:
    if factor.eval_method.name == "LITERAL":
        raise InputError(f"a number cannot be a term of the formula, got {factor.expr}")
    return ast.Name(factor.expr) if factor.eval_method.name == "LOOKUP" else parsed(factor.expr)


def _is_call(tree: ast.expr, name: str) -> bool:
    return isinstance(tree, ast.Call) and ast.unparse(tree.func) == name


def _factor(tree: Any) -> Factor:
    if not _is_call(tree, "C"):
        if not (expression := Expression(tree)).columns:
            raise InputError(f"{expression.text} in the formula names no column")
        return Factor(expression)
    with contextlib.suppress(ValueError, TypeError):
        (column,), given = tree.args, {k.arg: ast.literal_eval(k.value) for k in tree.keywords}
        reference, levels = given.pop("reference", None), given.pop("levels", None)
        if isinstance(column, ast.Name) and not given:
            named = levels and tuple(fields.as_label("", x) for x in fields.as_entries("", levels))
            first = None if reference is None else fields.as_label("", reference)
            return Factor(Expression(column), True, first, named or None)
    raise InputError(
        f"cannot read {ast.unparse(tree)}: write C(column), C(column, reference='a') or "
        "C(column, levels=['a', 'b'])"
    )


def _response(tree: Any) -> tuple[Expression, ...]:
    if not _is_call(tree, "Surv"):
        sides = (Expression(tree),)
    elif len(tree.args) != 2 or tree.keywords:
        raise InputError("write Surv(time, event): times that are censored on the right")
    else:
        sides = tuple(map(Expression, tree.args))  # type: ignore[assignment]
    if not all(side.columns for side in sides):
        raise InputError("the formula's response names no column")
    if _CENSORING.fullmatch(flag := sides[-1].column or ""):
        raise InputError(
            f"{flag!r} is named like a flag of censoring. In its place write {flag} == 0 if it is "
            f"0 for an event, as in ADaM, or else {flag} == 1"
        )
    return sides
