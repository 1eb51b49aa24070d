"""Runs the laws, for a script, the command line or pytest."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import textwrap
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from powerprior import registry
from powerprior.basics.content import Printable
from powerprior.errors import InputError, PluginError, unknown
from powerprior.interfaces.example import Example
from powerprior.interfaces.numerical.likelihood import NumericalLikelihood
from powerprior.registry import KINDS
from powerprior.testing.case import Case
from powerprior.testing.law import Broken, Law, Skip
from powerprior.testing.laws import (
    capability,
    constants,
    conversion,
    data,
    density,
    discount,
    numerical,
    quadrature,
    robustness,
    update,
    weights,
)
from powerprior.testing.laws.declaration import example_is_usable

Status = Literal["passed", "failed", "skipped", "expected failure"]


@attrs.frozen
class Result:
    """One law on one example.

    Attributes:
        law: The law's name.
        statement: What it says.
        example: The example's number, from 1.
        status: "passed", "failed", "skipped" or "expected failure".
        detail: How it failed, or why it was skipped.
    """

    law: str
    statement: str
    example: int
    status: Status
    detail: str = ""

    def __str__(self) -> str:
        label = "FAILED" if self.status == "failed" else self.status
        heading = f"{label} {self.law}" + (f" (example {self.example})" * (self.example > 1))
        if self.status == "failed":
            return f"{heading}\n" + textwrap.indent(f"Law: {self.statement}\n{self.detail}", "  ")
        return f"{heading}: {self.detail or self.statement}"


@attrs.frozen(repr=False)
class Conformance(Printable):
    """Every law's result for one model, rule or conversion.

    Attributes:
        kind: The kind of plugin.
        name: Its name.
        results: One for each law and example.
    """

    kind: str
    name: str
    results: tuple[Result, ...]

    @property
    def failures(self) -> tuple[Result, ...]:
        """The results of the laws that broke."""
        return tuple(result for result in self.results if result.status == "failed")

    @property
    def passed(self) -> bool:
        """Whether no law broke, expected failures aside."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed  # so that `assert check(...)` means what it seems to

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values."""
        return {"passed": self.passed} | attrs.asdict(self)

    @property
    def tally(self) -> str:
        """How many laws had each outcome."""
        counts = collections.Counter(result.status for result in self.results)
        return ", ".join(f"{count} {status}" for status, count in counts.most_common())

    def text(self, *, verbose: bool = False) -> str:
        """The counts, each failure, and what went unchecked.

        Args:
            verbose: List every law.

        Returns:
            The text that `powerprior check` prints.
        """
        listed = [result for result in self.results if verbose or result.status != "passed"]
        shown = [str(result) for result in listed if verbose or result.status != "skipped"]
        unchecked: dict[str, dict[str, None]] = collections.defaultdict(dict)
        for result in listed:
            if result.status == "skipped" and not verbose:
                unchecked[result.detail][result.law] = None
        for reason, laws in unchecked.items():
            line = f"unchecked, because {reason}: {', '.join(laws)}"
            shown.append(textwrap.fill(line, 98, subsequent_indent="  "))
        heading = f"{self.kind} {self.name}: {'ok' if self.passed else 'FAILED'} ({self.tally})"
        return "\n".join([heading, *(textwrap.indent(text, "  ") for text in shown)])

    def __str__(self) -> str:
        return self.text()


def _laws(*modules: Any) -> tuple[Law, ...]:
    return tuple(x for module in modules for x in vars(module).values() if isinstance(x, Law))


MODEL_LAWS = (
    example_is_usable,
    *_laws(update, density, constants, capability, data, weights, robustness),
)
NUMERICAL_LAWS = (
    *_laws(numerical),
    *(law for law in _laws(data, weights) if law is not data.observed_estimates_the_parameter),
    robustness.objects_pickle,
)
#: For each other kind of plugin, what its laws are given, and the laws.
OTHER_LAWS = {
    "quadrature rule": (quadrature.RuleCase, _laws(quadrature)),
    "discount rule": (discount.DiscountCase, _laws(discount)),
    "conversion": (conversion.ConversionCase, _laws(conversion)),
}


@attrs.frozen
class _Suite:
    """One job for each law and example, under the name that pytest shows."""

    kind: str
    name: str
    jobs: dict[str, Callable[[], Result]]


def check(subject: Any, examples: Sequence[Example] | None = None) -> Conformance:
    """Run every law on a model, a quadrature rule, a discount rule or a conversion.

    Args:
        subject: Its class or its name. A rule with its own settings can be given itself.
        examples: For a model, data to use in place of its own `examples()`.

    Returns:
        Every law's result. It is true if no law broke.

    Raises:
        InputError: No plugin has this name.
        PluginError: The class lacks a required member.

    Examples:
        >>> from powerprior.testing import check
        >>> check("adaptive").passed
        True
    """
    suite = _suite(subject, examples)
    return Conformance(suite.kind, suite.name, tuple(job() for job in suite.jobs.values()))


def conformance_tests(subject: Any, examples: Sequence[Example] | None = None) -> Any:
    """The laws of `check` as pytest tests: `test_conformance = conformance_tests(MyModel)`.

    Args:
        subject: As in `check`.
        examples: As in `check`.

    Returns:
        A test function, with a case for each law.
    """
    import pytest

    jobs = _suite(subject, examples).jobs

    def test(law: str) -> None:
        result = jobs[law]()
        if result.status == "failed":
            pytest.fail(str(result), pytrace=False)
        if result.status == "skipped":
            pytest.skip(result.detail)
        if result.status == "expected failure":
            pytest.xfail(result.detail)

    return pytest.mark.parametrize("law", list(jobs))(test)


@contextlib.contextmanager
def registered(*plugins: object) -> Iterator[None]:
    """Register models, rules or plugin modules for the length of a `with` block.

    Args:
        *plugins: Whatever `pp.register` takes.

    Returns:
        The context manager.
    """
    installed = registry.registry()
    before = dict(installed.by_hand)
    try:
        for plugin in plugins:
            registry.register(plugin)
        yield
    finally:
        installed.by_hand = before


def kinds_of(name: str) -> list[str]:
    """The kinds of plugin that have this name. An unknown one is looked up as a model."""
    return [kind for kind in KINDS if name in registry.registry().classes(kind)] or ["model"]


def _suite(subject: Any, examples: Sequence[Example] | None) -> _Suite:
    if isinstance(subject, str):
        kind, *others = kinds_of(subject)
        if others:
            raise InputError(f"{subject!r} is a {kind} and a {others[0]}: check its class")
        subject = registry.registry().find(kind, subject)
    cls: Any = subject if inspect.isclass(subject) else type(subject)
    kind = next((kind for kind, (_, base) in KINDS.items() if issubclass(cls, base)), "model")
    if problem := registry.defect(cls, KINDS[kind][1]):
        raise PluginError(problem)
    if kind in OTHER_LAWS:
        make, laws = OTHER_LAWS[kind]
        case = make(subject)
        return _Suite(kind, cls.name, {x.name: functools.partial(_run, x, case, 1) for x in laws})
    if subject is not cls:
        raise InputError(f"check the class {cls.__name__}: its examples give it its settings")
    return _Suite("model", cls.name, dict(_model_jobs(cls, examples)))


def _model_jobs(
    cls: type[Any], examples: Sequence[Example] | None
) -> Iterator[tuple[str, Callable[[], Result]]]:
    is_numerical = issubclass(cls, NumericalLikelihood)
    make, laws = (numerical.NumericalCase, NUMERICAL_LAWS) if is_numerical else (Case, MODEL_LAWS)
    cases = [make(cls, example) for example in _examples(cls, examples, laws)]
    for number, case in enumerate(cases, 1):
        usable = functools.cache(functools.partial(_run, laws[0], case, number))
        for law in laws:
            job = (
                usable
                if law is laws[0]
                else functools.partial(_run_on_model, law, case, number, usable)
            )
            yield law.name + f"-{number}" * (number > 1), job


def _examples(
    cls: type[Any], given: Sequence[Example] | None, laws: Sequence[Law]
) -> Sequence[Example | str]:
    """The examples, or what is wrong with them. A model without any must not seem to pass."""
    try:
        examples = list(cls.examples() if given is None else given)
        names = [law.name for law in laws]
        for example in examples:
            for name in set(example.expected_failures) - set(names):
                raise unknown("law", name, names)
    except Exception as error:
        return [f"{cls.__name__}.examples() must give a list of Example: {_described(error)}"]
    return examples or [f"{cls.__name__}.examples() gives no Example"]


def _run_on_model(law: Law, case: Case, number: int, usable: Callable[[], Result]) -> Result:
    if usable().status != "passed":
        return Result(law.name, law.statement, number, "skipped", "it needs a usable example")
    result = _run(law, case, number)
    reason = case.example.expected_failures.get(law.name)
    if reason is None or result.status == "skipped":
        return result
    if result.status == "passed":
        return attrs.evolve(result, status="failed", detail="It holds, but is expected to fail.")
    return attrs.evolve(result, status="expected failure", detail=reason)


def _run(law: Law, case: Any, number: int) -> Result:
    status: Status = "passed"
    detail = ""
    try:
        with np.errstate(all="ignore"):  # the laws probe far into the tails
            law.run(case)
    except Skip as reason:
        status, detail = "skipped", str(reason)
    except Exception as error:
        inputs = "; ".join(reversed(getattr(error, "__notes__", ["the example"])))
        status = "failed"
        detail = f"Input: {inputs}\nFound: {_described(error)}\nLikely cause: {law.likely_cause}"
    return Result(law.name, law.statement, number, status, detail)


def _described(error: Exception) -> str:
    if isinstance(error, Broken):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, {frame.filename}:{frame.lineno})"
