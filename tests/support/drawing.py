"""Reads back what a plot drew."""

import io
import warnings

import numpy as np
from matplotlib.figure import Figure

from powerprior import plots

BINOMIAL = "beta-binomial"


def counts(events, n, study=None):
    return {"events": events, "n": n, "study": study}


def estimate(value, se):
    return {"estimate": value, "se": se}


def axes(rows=0):
    return Figure(figsize=plots.size(rows), layout="constrained").add_subplot()


def curve(ax, label):
    """The points of the one line whose label starts so."""
    (line,) = (line for line in ax.lines if line.get_label().startswith(label))
    return np.asarray(line.get_xdata(), float), np.asarray(line.get_ydata(), float)


def segments(ax):
    """The left end, right end and height of each interval."""
    return np.array([[a[0], b[0], a[1]] for c in ax.collections for a, b in c.get_segments()])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def render(ax, kind="png"):
    """Save the figure. Any warning, such as one of a collapsed layout, is an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ax.figure.savefig(io.BytesIO(), format=kind, dpi=60)
