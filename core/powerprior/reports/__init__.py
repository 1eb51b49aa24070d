"""One self-contained HTML page for an analysis or a design."""

from powerprior.reports.page import Report
from powerprior.reports.sources import report

__all__ = ["Report", "report"]
