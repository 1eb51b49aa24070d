"""What the suite found."""

from __future__ import annotations

import collections
import textwrap
from typing import Any, Literal

import attrs

from powerprior.belief import Printable

Status = Literal["passed", "failed", "skipped", "expected failure"]


@attrs.frozen
class Result:
    """One law on one example. `detail` says how it failed, or why it was skipped."""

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
    """Every law's result for one model, rule or conversion."""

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

    def text(self, *, verbose: bool = False) -> str:
        """The counts, each failure and each reason to skip. `verbose` lists every law."""
        counts = collections.Counter(result.status for result in self.results)
        tally = ", ".join(f"{count} {status}" for status, count in counts.most_common())
        listed = [result for result in self.results if verbose or result.status != "passed"]
        shown = [str(result) for result in listed if verbose or result.status != "skipped"]
        skipped = collections.Counter(r.detail for r in listed if r.status == "skipped")
        shown += [f"skipped {count}: {reason}" for reason, count in skipped.items() if not verbose]
        heading = f"{self.kind} {self.name}: {'ok' if self.passed else 'FAILED'} ({tally})"
        return "\n".join([heading, *(textwrap.indent(text, "  ") for text in shown)])

    def __str__(self) -> str:
        return self.text()
