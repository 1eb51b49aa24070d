"""The answers of a design that are not tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

import attrs

from powerprior.basics.content import Block, Printable, Text
from powerprior.basics.result_table import ResultTable
from powerprior.basics.text import describe, number
from powerprior.design.setup import Setup
from powerprior.effects.tipping import VARIED

DesignT = TypeVar("DesignT", bound=Setup)


@attrs.frozen(repr=False)
class Probability(Printable):
    """A probability of success. `float()` gives its value.

    Attributes:
        value: The probability.
        error: A bound on the numerical error or, for a simulation, the standard error.
        method: "enumeration", "integration" or "simulation".
    """

    value: float
    error: float
    method: str

    def __float__(self) -> float:
        return self.value

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain numbers and text."""
        return attrs.asdict(self)

    def __str__(self) -> str:
        kind = "standard error" if self.method == "simulation" else "error within"
        return f"{number(self.value)} (by {self.method}, {kind} {self.error:.1g})"


@attrs.frozen(eq=False, repr=False)
class SampleSize(Printable, Generic[DesignT]):
    """The sizes at which a design reaches a target power.

    Attributes:
        target: The power that was asked for.
        smallest: The design at the smallest size that reaches the target.
        power: Its power.
        stable: The design at the size from which power stays at the target. None if power falls
            below it again at the largest size that was tried.
        stable_power: Its power, or None.
        curve: The power at every size that was tried.
        step: The smaller arm's sizes are multiples of this.
    """

    target: float
    smallest: DesignT
    power: Probability
    stable: DesignT | None
    stable_power: Probability | None
    curve: ResultTable
    step: float = 1

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain dictionaries, lists and numbers."""

        def entry(design: Setup | None, power: Probability | None) -> dict[str, Any] | None:
            return design.sizes | {"power": power.to_dict()} if design and power else None

        return {
            "target": self.target,
            "smallest": entry(self.smallest, self.power),
            "stable": entry(self.stable, self.stable_power),
            "curve": self.curve.rows,
        }

    def blocks(self) -> Iterator[Block]:
        def sizes(values: dict[str, Any]) -> str:
            return ", ".join(
                describe(dict(v) if isinstance(v, Mapping) else {k: v})
                for k, v in values.items()
                if k in self.smallest.sizes
            )

        first = sizes(self.smallest.sizes)
        yield Text(f"Power first reaches {self.target:g} at {first}: {self.power}.")
        if self.step != 1:
            what = "size" if "n" in self.smallest.sizes else "smaller arm"
            yield Text(f"The {what} grows in steps of {self.step:.10g}.")
        largest = f"the largest size tried, {sizes(self.curve[-1])}"
        if self.stable is None:
            yield Text(f"It is below that again at {largest}.")
        else:
            yield Text(f"It stays there from {sizes(self.stable.sizes)}: {self.stable_power}.")
            yield Text(f"That holds up to {largest}.")


@attrs.frozen(eq=False, repr=False)
class Calibration(Printable, Generic[DesignT]):
    """A design that holds its type I error under a bound.

    Attributes:
        varied: "threshold", "discount" or "weight".
        value: The value found for it.
        bound: The type I error that was allowed.
        design: The design with that value.
        type_one_error: Its largest type I error.
        worst: The true values at which that occurs.
    """

    varied: str
    value: float
    bound: float
    design: DesignT
    type_one_error: Probability
    worst: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        """The same content as plain dictionaries, numbers and text."""
        plain = {name: getattr(self, name) for name in ("varied", "value", "bound", "worst")}
        return plain | {"type_one_error": self.type_one_error.to_dict()}

    def blocks(self) -> Iterator[Block]:
        what = (
            "lowest threshold" if self.varied == "threshold" else f"largest {VARIED[self.varied]}"
        )
        where = ", ".join(f"{name}={number(value)}" for name, value in self.worst.items())
        yield Text(f"The {what} that holds type I error to {self.bound:g} is {self.value:.10g}.")
        yield Text(f"Type I error is then at most {self.type_one_error}, at {where}.")
