"""Arithmetic on columns, as a formula may hold it. Nothing in a formula is ever run as Python."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.basics.arrays import Array
from powerprior.errors import InputError

#: A mean and an SD for each expression that is centred, by its text.
Centres = dict[str, tuple[float, float]]

_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "I": np.asarray,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
}
_CENTRED = "center", "scale"
_OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_HINTS = {
    "offset": "give the column as exposure=",
    "cbind": "put the count on the left, and give the column of group sizes as trials=",
    "factor": "write C(column)",
    "poly": "write x + I(x**2)",
    "strata": "add the column as a term",
}
ALLOWED = f"columns, numbers, arithmetic, comparisons, C, {', '.join([*_FUNCTIONS, *_CENTRED])}"


def parsed(text: str) -> ast.expr:
    """The syntax tree, in which `a b` and a.b are the names of columns, and ^ is a power."""
    quoted = re.findall("`([^`]*)`", text)
    numbers = iter(range(len(quoted)))
    source = re.sub("`[^`]*`", lambda _: f" _quoted_{next(numbers)} ", text).replace("^", "**")

    class Names(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.Name:
            found = re.fullmatch(r"_quoted_(\d+)", node.id)
            return ast.Name(quoted[int(found[1])]) if found and quoted else node

        def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
            is_name = re.fullmatch(r"[\w.]+", name := ast.unparse(node))
            return ast.Name(name) if is_name else node

    try:
        tree: ast.expr = Names().visit(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, ValueError):
        raise InputError(f"cannot read {text!r} in the formula") from None
    return tree


@attrs.frozen(eq=False, slots=False)
class Expression:
    tree: ast.expr

    def __attrs_post_init__(self) -> None:
        self.columns  # noqa: B018

    @functools.cached_property
    def text(self) -> str:
        return ast.unparse(self.tree)

    @property
    def column(self) -> str | None:
        """The name, if it is a column alone."""
        return self.tree.id if isinstance(self.tree, ast.Name) else None

    @functools.cached_property
    def columns(self) -> dict[str, bool]:
        """The columns that it reads, and whether each is compared with text."""
        return dict(_columns(self.tree))

    def values(
        self, columns: Mapping[str, Array], centres: Centres, weights: Array | None = None
    ) -> Array:
        """Its value in each row. With `weights`, centres that are not yet known are added."""

        def of(node: ast.expr) -> Any:
            match node:
                case ast.Name(name):
                    return columns[name]
                case ast.Constant(value):
                    return value.strip().casefold() if isinstance(value, str) else float(value)  # type: ignore[arg-type]
                case ast.UnaryOp(operator, operand):
                    return _OPERATORS[type(operator)](of(operand))
                case ast.BinOp(left, operator, right):
                    return _OPERATORS[type(operator)](of(left), of(right))
                case ast.Compare(left, [operator], [right]):
                    own = np.strings.lower(of(left)) if _is_text(right) else of(left)
                    return _OPERATORS[type(operator)](own, of(right)) * 1.0
            assert isinstance(node, ast.Call)
            name, inner, key = _function(node), of(node.args[0]), ast.unparse(node)
            if name in _FUNCTIONS:
                return _FUNCTIONS[name](inner)
            if key not in centres and weights is not None and weights.any():
                mean = float(np.average(inner, weights=weights))
                centres[key] = mean, float(np.average((inner - mean) ** 2, weights=weights)) ** 0.5
            mean, sd = centres.get(key, (0.0, 1.0))
            return (inner - mean) / (sd or 1.0 if name == "scale" else 1.0)

        with np.errstate(all="ignore"):
            return np.asarray(of(self.tree))


def _function(call: ast.Call) -> str:
    return ast.unparse(call.func).removeprefix("np.")


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _columns(node: ast.expr) -> Iterator[tuple[str, bool]]:
    """Refuses all that `Expression.values` does not know."""
    match node:
        case ast.Name(name):
            yield name, False
        case ast.Constant(value) if isinstance(value, int | float) and abs(value) < 1e300:
            pass
        case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq()], [right]) if _is_text(right):
            yield name, True
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            yield from _columns(operand)
        case ast.BinOp(left, own, right) | ast.Compare(left, [own], [right]) if (
            type(own) in _OPERATORS
        ):
            yield from (*_columns(left), *_columns(right))
        case ast.Call(_, [argument], []) if _function(node) in (*_FUNCTIONS, *_CENTRED):
            if not (inner := list(_columns(argument))):
                raise InputError(f"{ast.unparse(node)} in the formula names no column")
            yield from inner
        case _:
            hint = _HINTS.get(_function(node)) if isinstance(node, ast.Call) else None
            raise InputError(
                f"the formula cannot hold {ast.unparse(node)}: {hint or f'it takes {ALLOWED}'}"
            )
