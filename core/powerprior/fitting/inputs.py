"""Turns what users pass for studies and discounts into validated objects."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from powerprior.basics.fields import build
from powerprior.discounts.independent import Each, Fixed, Learned
from powerprior.discounts.interface import DiscountRule
from powerprior.errors import InputError, within
from powerprior.interfaces.formulas.rows import PatientRows
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import MOST_STUDIES, WEIGHTED, Study, study_names
from powerprior.registry import registry


def read_studies(model: Model, data: Any, source: str) -> tuple[Study, ...]:
    """The "historical" or "current" studies from a study or a data frame, or a list of them."""
    if data is None:
        return ()
    if hasattr(data, "columns"):
        data = _frame_records(model, data)
    if isinstance(data, Mapping | Study):
        data = [data]
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise InputError(f"{source} must be a study, a list of them or a data frame, got {data!r}")
    studies, arms = [], set()
    lists = (_frame_records(model, x) if hasattr(x, "columns") else [x] for x in data)
    for place, item in enumerate(itertools.chain.from_iterable(lists), 1):
        if place > MOST_STUDIES:
            raise InputError(f"{source} has more than the limit of {MOST_STUDIES} studies")
        label = item.get("study") if isinstance(item, Mapping) else None
        which = f" {label!r}" if label else "" if (source, place) == ("current", 1) else f" {place}"
        with within(f"{source} study{which}"):
            if isinstance(item, Mapping) and ("source" in item or "arm" in item):
                item = dict(item)
                marked = str(item.pop("source", source)).strip().lower()
                if marked != source:
                    raise InputError(f"its source is {marked!r}, so it does not belong here")
                if not model.holds_both_arms:
                    arms.add(str(item.pop("arm", None) or "control").strip().lower())
            studies.append(model.study(item))
    if len(arms) > 1:
        raise InputError(f"{source} mixes the arms {' and '.join(sorted(arms))}; fit each alone")
    names = study_names(studies)
    if source == "historical" and len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"two historical studies are named {repeated!r}")
    return tuple(studies)


def data_names() -> frozenset[str]:
    """The columns that the installed models read, by which a header can be known."""
    models = registry().classes("model").values()
    kinds = {cls.study_type for cls in models} - {PatientRows}
    names = {field.name for kind in kinds for field in attrs.fields(kind)}
    raw = (cls.observation_fields for cls in models)
    names.update(*(each for each in raw if isinstance(each, tuple)))  # a plugin's may be a property
    return frozenset(name.lower() for name in names - {"study", WEIGHTED})


def _frame_records(model: Model, frame: Any) -> list[dict[str, Any]]:
    """One mapping for each study in a pandas or polars frame, with its arm and any source."""
    from powerprior.tables.files import read_frame
    from powerprior.tables.groups import group_rows
    from powerprior.tables.records import read_records
    from powerprior.tables.table import DataTable
    from powerprior.tables.vocabulary import Vocabulary

    table = DataTable(read_frame(frame), Vocabulary())
    return [
        {"arm": record.arm} | record.data | ({"source": record.source} if record.source else {})
        for record in (
            read_records(model, table, group_rows(table, by_arm=not model.holds_both_arms))
            if len(table)
            else ()
        )
    ]


def read_discount(discount: Any) -> DiscountRule:
    """A rule from a number, a rule, a SciPy distribution, one entry for each study, or text.

    Text is a number, a list, or a registered rule as a call: "0.5", "learned(2, 3, upper=0.8)".
    """
    if isinstance(discount, str):
        discount = _parse(discount)
    if isinstance(discount, DiscountRule):
        return discount
    if discount is None:
        return Learned()
    if isinstance(discount, type):
        raise InputError(f"discount must be a rule, not its class: write {discount.__name__}()")
    if hasattr(discount, "cdf"):
        return Learned(discount)
    if hasattr(discount, "items") and any(isinstance(key, str) for key, _ in discount.items()):
        discount = dict(discount.items())  # a pandas Series with labels is a mapping
    if isinstance(discount, Mapping):
        return Each.of({label: _entry(entry) for label, entry in discount.items()})
    if isinstance(discount, list | tuple) or np.ndim(discount):
        return Each.of([_entry(entry) for entry in discount])
    return Fixed(discount)


def _entry(entry: Any) -> Any:
    if isinstance(entry, str):
        return _parse(entry)
    return Learned(entry) if hasattr(entry, "cdf") else entry


def _parse(text: str) -> Any:
    # Hyphens in a rule's name would read as subtraction.
    source = text.strip()
    for name in registry().classes("discount rule"):
        if source.lower().startswith(name):
            source = name.replace("-", "_") + source[len(name) :]
    try:
        return _evaluate(ast.parse(source, mode="eval").body)
    except (SyntaxError, TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"cannot read the discount {text!r}; write a number, a list in brackets, "
            "or a rule such as learned(1, 1)"
        ) from None


def _evaluate(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):
        node = ast.Call(node, [], [])
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        cls = registry().find("discount rule", node.func.id.lower().replace("_", "-"))
        names = [field.alias for field in attrs.fields(cls) if not field.kw_only]
        if len(node.args) > len(names):
            raise InputError(f"the discount rule {cls.name!r} takes only {', '.join(names)}")
        values = dict(zip(names, node.args, strict=False))
        values |= {str(keyword.arg): keyword.value for keyword in node.keywords}
        return build(cls, {k: ast.literal_eval(v) for k, v in values.items()}, "option")
    if isinstance(node, ast.List):
        return [_evaluate(entry) for entry in node.elts]
    if isinstance(node, ast.Dict):
        keys = [ast.literal_eval(key) for key in node.keys if key is not None]
        return dict(zip(keys, map(_evaluate, node.values), strict=True))
    if isinstance(node, ast.Tuple):
        raise ValueError  # "0,5" could be one number or two
    return ast.literal_eval(node)
