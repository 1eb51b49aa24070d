"""From findings to one HTML page."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from powerprior.basics.content import Block, Detail, Missing, Printable, Text, as_html
from powerprior.errors import UnsupportedError
from powerprior.fitting.power_prior import Fit, PowerPrior
from powerprior.reports import record
from powerprior.reports.arms import assumptions
from powerprior.reports.sections import Findings, Section, section


@attrs.frozen(repr=False, kw_only=True)
class Report(Printable):
    """A finished report. It prints what a reader should not miss.

    Attributes:
        kind: "analysis" or "design".
        html: The whole page.
        path: Where it was written, or None.
        cautions: The findings that the page flags at its top.
        missing: Each item that could not be computed, and why.
    """

    kind: str
    html: str
    path: Path | None = None
    cautions: tuple[str, ...]
    missing: tuple[tuple[str, str], ...]

    def blocks(self) -> Iterator[Block]:
        place = f"written to {self.path}" if self.path else "not written to a file"
        yield Text(f"{self.kind.capitalize()} report, {place}.")
        yield from (Text(f"Caution: {text}") for text in self.cautions)
        yield from (Text(f"Not given. {item}: {reason}.") for item, reason in self.missing)


def require_extra() -> None:
    absent = [name for name in ("jinja2", "matplotlib") if not importlib.util.find_spec(name)]
    if absent:
        raise UnsupportedError(
            f"a report needs {' and '.join(absent)}, from the extra 'report'. In a clone of "
            'powerprior, run: pip install ".[report]"'
        )


def render(
    findings: Findings, arms: Mapping[str, Fit | PowerPrior], origin: record.Origin
) -> Report:
    import jinja2

    priors = {name: arm.prior if isinstance(arm, Fit) else arm for name, arm in arms.items()}
    models = [arm.model for arm in arms.values()]
    sections = [
        *findings.sections,
        section("Assumptions, and what a discount does not mean", assumptions, priors),
        section("Conformance tests of the model", record.conformance, models),
        section("Inputs", record.inputs, origin, arms),
        section("Software versions", record.versions, models),
        Section("Numerical errors", findings.numerical_errors),
        section("Reproducing this report", record.reproduction, origin),
    ]
    blocks = [block for each in sections for block in each.blocks]
    blocks = [block.block if isinstance(block, Detail) else block for block in blocks]
    cautions = tuple(b.text for b in blocks if isinstance(b, Text) and b.style == "caution")
    missing = tuple((b.item, b.reason) for b in blocks if isinstance(b, Missing))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("powerprior", "reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template("page.html").render(
        title=f"Power prior {findings.kind}",
        as_html=as_html,
        headline=findings.headline,
        sections=sections,
        cautions=cautions,
        missing=list(dict(missing)),
    )
    return Report(kind=findings.kind, html=html, cautions=cautions, missing=missing)
