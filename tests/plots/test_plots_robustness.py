"""Every plot on every model, with awkward names, many rows and bad input."""

import itertools
import runpy
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pytest

import powerprior as pp
from powerprior import plots
from powerprior.testing import registered
from support import ROOT
from support.drawing import BINOMIAL, axes, counts, curve, legend, render, texts

DOCS = ROOT / "docs"
MODELS = (
    *(BINOMIAL, "multinomial", "poisson", "exponential"),
    *("normal", "normal-unknown-variance", "linear"),
)
NAMES = ["$x$", r"$\nosuch{$", "_first", "東京試験", "Опыт 5%", "दूसरा", "<b>&"]


def draw_everything(name):
    example = type(pp.model(name)).examples()[0]
    model = pp.model(name, baseline=example.baseline, **example.constants)
    fit = pp.fit(model, historical=example.studies[0], current=example.studies[1])
    for parameter in {fit.model.parameters[0], fit.model.parameters[-1]}:
        exact = fit.parameters[parameter]
        ax = plots.posterior(fit, parameter=parameter, ax=axes())
        x, y = curve(ax, "Posterior")
        below = np.trapezoid(y[x <= exact.median()], x[x <= exact.median()])
        assert below / np.trapezoid(y, x) == pytest.approx(0.5, abs=0.03)
        ax = plots.forest(fit, parameter=parameter, ax=axes())
        assert curve(ax, "Posterior")[0] == pytest.approx([exact.mean()])
    render(ax)
    assert np.trapezoid(*curve(plots.discount(fit, ax=axes()), "Posterior")[::-1]) == pytest.approx(
        1, abs=0.01
    )
    rule = pp.Success(above=fit.given(0.5).theta.ppf(0.1), probability=0.9)
    x, y = curve(plots.tipping(rule, control=fit, ax=axes()), "10% quantile")
    assert np.interp(0.5, x, y) == pytest.approx(rule.criteria[0].margin, abs=fit.theta.std() / 50)
    ax = plots.comparison(pp.compare([fit, fit.given(0)]), ax=axes())
    assert curve(ax, "Posterior")[0][0] == pytest.approx(fit.theta.mean())
    return fit, rule


@pytest.mark.parametrize("name", MODELS)
def test_every_model(name):
    draw_everything(name)


def test_an_outside_plugin(monkeypatch):
    monkeypatch.syspath_prepend(DOCS / "examples" / "powerprior-negative-binomial")
    import powerprior_negative_binomial as plugin

    with registered(plugin):
        fit, rule = draw_everything("negative-binomial")
        design = pp.Design(control=fit.prior.given(0.5), n_control=20, success=rule)
        x, y = curve(plots.drift(design, ax=axes()), "Success, as planned")
        assert y == pytest.approx(design.power(control=x))
        monkeypatch.setattr(plugin.NegativeBinomial, "observed", lambda self, study: None)
        assert "Observed" not in legend(plots.forest(fit, ax=axes()))
        assert "Likelihood" in legend(plots.posterior(fit, ax=axes()))


@pytest.mark.parametrize("kind", ["png", "svg", "pdf"])
@pytest.mark.slow
def test_names_stay_text(kind, caplog):
    history = [counts(3, 10, name) for name in NAMES]
    fit = pp.fit(BINOMIAL, historical=history, current=counts(4, 10), discount=0.5)
    table = pp.compare(dict.fromkeys(NAMES, fit))
    for plot, subject in [(plots.forest, fit), (plots.discount, fit), (plots.comparison, table)]:
        ax = plot(subject, ax=axes(8))
        render(ax, kind)
        labels = ax.get_yticklabels()[: len(NAMES)]
        assert [label.get_text() for label in labels] == NAMES
        assert not any(label.get_parse_math() for label in labels)
    render(plots.discount(fit, study=NAMES[1], ax=axes()), kind)
    assert not [record for record in caplog.records if record.levelname != "INFO"]


def test_a_parameters_name_stays_text():
    model = pp.model("multinomial", categories=NAMES[1:4])
    fit = pp.fit(model, historical={"counts": [3, 4, 5]}, current={"counts": [1, 2, 3]})
    for plot in plots.posterior, plots.forest:
        ax = plot(fit, ax=axes())
        render(ax)
        assert ax.get_xlabel() == NAMES[1]


@pytest.mark.parametrize("count", [6, 50])
def test_long_names_neither_overlap_nor_merge(count):
    names = [f"{'A long name ' * 4}{k} {'that goes on ' * 4}" for k in range(count)]
    history = [counts(k, 60, name) for k, name in enumerate(names)]
    fit = pp.fit(BINOMIAL, historical=history, current=counts(4, 10), discount=0.1)
    ax = plots.forest(fit, ax=axes(count + 2))
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert not any(upper.overlaps(lower) for upper, lower in itertools.pairwise(boxes))
    assert min(box.x0 for box in boxes) >= 0
    assert ax.get_position().width > 0.3
    assert len({label.get_text() for label in ax.get_yticklabels()}) == count + 2
    assert texts(ax).count("0.1") == count


def test_curves_differ_without_colour():
    fit = pp.fit(BINOMIAL, historical=counts(8, 20), current=counts(4, 10))
    for plot in plots.posterior, plots.discount, plots.forest:
        lines = plot(fit, ax=axes()).get_legend().get_lines()
        assert len({(line._unscaled_dash_pattern[1], line.get_marker()) for line in lines}) == len(
            lines
        )


def run(code):
    start = "import sys, powerprior as pp\nstudy = {'events': 1, 'n': 5}\n"
    fit = "fit = pp.fit('beta-binomial', historical=study, current=study)\n"
    command = [sys.executable, "-c", start + fit + code]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_given_axes_pyplot_and_settings_are_left_alone():
    done = run("""
import matplotlib
from matplotlib.figure import Figure
before, rule = repr(dict.items(matplotlib.rcParams)), pp.Success(above=0.1, probability=0.9)
design = pp.Design(control=fit.prior, n_control=5, success=rule)
calls = dict(posterior=fit, discount=fit, forest=fit, comparison=pp.compare(fit), drift=design)
for name, subject in calls.items():
    ax = Figure().add_subplot()
    assert getattr(pp.plots, name)(subject, ax=ax) is ax
assert pp.plots.tipping(rule, control=fit, ax=ax) is ax
assert "matplotlib.pyplot" not in sys.modules
assert repr(dict.items(matplotlib.rcParams)) == before
""")
    assert (done.returncode, done.stderr) == (0, "")


def test_without_matplotlib_the_error_names_the_extra():
    error = run("sys.modules['matplotlib'] = None\npp.plots.forest(fit)").stderr.splitlines()[-1]
    assert "UnsupportedError" in error
    assert 'pip install ".[plot]"' in error


def test_without_axes_a_figure_is_made_only_for_good_input():
    mpl.use("agg")
    from matplotlib import pyplot

    pyplot.close("all")
    fit = pp.fit(BINOMIAL, historical=counts(8, 20), current=counts(4, 10))
    many = fit.replace(historical=[counts(1, 2)] * 201, discount=0.5)
    for call, message in [
        (lambda: plots.posterior(fit, parameter="sd"), "unknown parameter"),
        (lambda: plots.posterior(fit.theta), "must be a fit"),
        (lambda: plots.posterior(fit, ax="left"), "ax must be"),
        (lambda: plots.discount(fit, study=3), "unknown historical study"),
        (lambda: plots.discount(pp.PowerPrior(BINOMIAL)), "no historical study"),
        (lambda: plots.forest(fit.prior), "must be a fit"),
        (lambda: plots.forest(many), "room for 200 rows"),
        (lambda: plots.comparison([fit]), "table must be"),
        (lambda: plots.drift(fit), "must be a Design"),
    ]:
        with pytest.raises(pp.PowerPriorError, match=message):
            call()
    assert not pyplot.get_fignums()
    assert plots.forest(fit).figure is pyplot.gcf()
    pyplot.close("all")


@pytest.mark.slow
def test_the_manuals_images_are_drawn(tmp_path):
    runpy.run_path(str(DOCS / "images" / "draw.py"))["main"](tmp_path)
    drawn = {path.name for path in tmp_path.iterdir()}
    assert len(drawn) == 8
    assert all(f"(images/{name})" in (DOCS / "plots.md").read_text("utf-8") for name in drawn)
    assert all((DOCS / "images" / name).exists() for name in drawn)
