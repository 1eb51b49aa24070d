"""A plan: what a table cannot hold, from one TOML file that every command reads."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

import attrs

from powerprior import registry
from powerprior.errors import InputError
from powerprior.fields import build
from powerprior.likelihood import Model
from powerprior.trial import Trial


@attrs.frozen(kw_only=True)
class Plan:
    """The plan's keys. Each section stays as it was read, for the feature that uses it."""

    data: str | None = None
    model: str | None = None
    baseline: dict[str, Any] = attrs.Factory(dict)
    constants: dict[str, Any] = attrs.Factory(dict)
    discount: Any = None
    parameter: str | None = None
    tolerance: float | None = None
    quadrature: str | None = None
    seed: int | None = None
    success: Any = None
    sensitivity: dict[str, Any] = attrs.Factory(dict)
    design: dict[str, Any] = attrs.Factory(dict)

    @classmethod
    def read(cls, path: Path) -> Plan:
        plan = build(cls, tomllib.loads(path.read_text(encoding="utf-8-sig")), "plan key")
        return attrs.evolve(plan, data=plan.data and str(path.parent / plan.data))

    def trial(self) -> Trial:
        if self.data is None:
            raise InputError("no table was given: name a file, or set data in the plan")
        return Trial(self.data)

    def built_model(self) -> Model:
        if self.model is None:
            raise InputError(
                f"no model was given: use --model, one of {', '.join(registry.models())}"
            )
        return registry.model(self.model, self.baseline, **self.constants)

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of `PowerPrior` that the plan sets."""
        names = "discount", "tolerance", "quadrature", "seed"
        return {name: getattr(self, name) for name in names}
