"""The report's pages, its command, and its refusals."""

import base64
import errno
import hashlib
import os
import pickle
import re
import shlex
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import integrate, stats

import powerprior as pp
from powerprior.cli import main
from powerprior.errors import InputError, UnsupportedError
from powerprior.reports import record, sources
from powerprior.reports import sections as pictures
from powerprior.testing import Conformance, Result
from support import ROOT

EXAMPLES = ROOT / "docs" / "examples"
RULE = {"scale": "difference", "above": -0.03, "probability": 0.95}
SMALL = {"n_control": 20, "n_treatment": 30, "control": [0.07, 0.092, 0.12], "effect": 0}


class Page(HTMLParser):
    """Each section's text and table rows, and every tag."""

    def __init__(self, source):
        super().__init__()
        self.text, self.rows, self.tags, self.code = {"": ""}, {"": []}, [], []
        self._section, self._tag = "", None
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._tag = tag
        if tag == "tr":
            self.rows[self._section].append([])

    def handle_endtag(self, tag):
        self._tag = None

    def handle_data(self, data):
        if self._tag == "h2":
            self._section = data.partition(". ")[2]
            self.text[self._section], self.rows[self._section] = "", []
        elif self._tag in ("td", "th"):
            self.rows[self._section][-1].append(data)
        elif self._tag == "code":
            self.code.append(data)
        self.text[self._section] += data

    def row(self, section, *start):
        return next(r[len(start) :] for r in self.rows[section] if r[: len(start)] == list(start))

    @property
    def images(self):
        addresses = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        return [ElementTree.fromstring(base64.b64decode(a.partition(",")[2])) for a in addresses]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The page of each example, from one command."""
    folder, pages = tmp_path_factory.mktemp("pages"), {}
    for name in "vaccine", "stents":
        output = folder / f"{name}.html"
        assert main(["report", str(EXAMPLES / f"{name}.toml"), "--output", str(output)]) == 0
        pages[name] = Page(output.read_text("utf-8"))
    return pages


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for file in [*EXAMPLES.glob("*.csv"), *EXAMPLES.glob("*.toml")]:
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(pictures, "_svg", lambda size, draw: b"<svg/>")


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(sources, "analyse", lambda *_: pytest.fail("the work had begun"))


def vaccine_probability(events, n):
    """With this many weighted historical events and patients."""
    control, treated = stats.beta(427 + events, 167 + n - events), stats.beta(416, 144)
    return integrate.quad(lambda c: control.pdf(c) * treated.sf(c - 0.03), 0.6, 0.85)[0]


@pytest.mark.slow
def test_the_vaccine_page_has_what_a_regulator_asks(examples):
    page = examples["vaccine"]
    assert "Not given" not in "".join(page.text.values())
    verdict, after, before = page.row(
        "Success rule and verdict", "P(treatment - control > -0.03) > 0.95"
    )
    assert (verdict, round(float(after), 2)) == ("met", 0.95)
    assert float(before) == pytest.approx(1 - (932 / 1236 - 0.03), abs=0.005)
    for label, discount in ("0 (none)", 0), ("0.5", 0.5), ("1 (full)", 1):
        shown = page.row("Sensitivity to the level of borrowing", label)[3]
        assert shown == f"{vaccine_probability(932 * discount, 1236 * discount):.4g}"
    tipping = float(page.text["Tipping point"].split("from 0 to ")[1][:8])
    assert vaccine_probability(932 * tipping, 1236 * tipping) == pytest.approx(0.95, abs=1e-6)
    tail = page.row("Conflict check", "(whole history)")[3]
    assert tail == f"{stats.betabinom(592, 933, 305).cdf(426):.3g}"
    sizes = re.search(r"(\d+) patients borrowed, (\d+) in all", page.text["Effective sample size"])
    assert int(sizes[2]) - int(sizes[1]) == 592
    assert page.row("Leave-one-out", "Trial 1")[4] == "not met"
    assert "by an independent rule" in page.text["Numerical errors"]
    assert "within their errors" in page.text["Numerical errors"]
    assert "depends on how much is borrowed" in page.text[""]


def test_the_stent_page_has_what_a_regulator_asks(examples):
    page, title = examples["stents"], "Operating characteristics"
    assert "Not given" not in "".join(page.text.values())
    headings = {cell for row in page.rows[title] if row[0] == "True control" for cell in row}
    assert headings >= {
        "Power",
        "Type I error",
        "Bias",
        "MSE",
        "Coverage",
        "Width",
        "ESS mean",
        "ESS maximum",
    }
    power, _ = page.row(title, "0.092", "0.092", "planned")
    assert float(power) == pytest.approx(0.864, abs=3 * 0.0035)  # the published simulation
    errors = [
        float(page.row(title, "0.07", "0.07", kind)[1]) for kind in ("none", "planned", "full")
    ]
    assert errors[0] < 0.05 < errors[1] < errors[2]
    assert f"Type I error reaches {errors[1]}" in page.text[""]
    assert 0.7 < float(page.row("Assurance", "planned")[1]) < float(power)
    prior = page.row("Prior probability of the claim", "treatment - control < 0.041")
    assert float(prior[0]) == pytest.approx(0.5, abs=0.001)  # the treatment is at 0 or at 1
    assert "the treatment arm is moved to the margin" in page.text[title]
    assert "alpha=77, beta=762" in page.text["Assurance"]
    assert "True values, treatment arm0.092" in page.text["Sample size"]
    assert "True values, control arm[0.07, 0.12]" in page.text["Calibration"]


@pytest.mark.parametrize("name", ["vaccine", "stents"])
def test_a_page_stands_alone_and_ends_with_its_record(examples, name):
    page = examples[name]
    assert list(page.text)[-4:] == [
        "Inputs",
        "Software versions",
        "Numerical errors",
        "Reproducing this report",
    ]
    for suffix in "csv", "toml":
        content = (EXAMPLES / f"{name}.{suffix}").read_bytes()
        assert hashlib.sha256(content).hexdigest() in page.text["Inputs"]
    assert f"numpy {np.__version__}" in page.text["Software versions"]
    assert "passed the conformance suite" in page.text["Conformance tests of the model"]
    assert "Parameter (theta)probability" in page.text[""]
    assert "not a share of patients" in page.text["Assumptions, and what a discount does not mean"]
    assert "No regulator has reviewed" in page.text[""]
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe", "object"}
    addresses = [a[key] for _, a in page.tags for key in ("src", "href") if key in a]
    assert all(address.startswith(("#", "data:")) for address in addresses)
    assert page.images


def test_the_command_at_the_end_writes_the_same_bytes(folder):
    words = [
        "report",
        "vaccine.toml",
        "--discount",
        "shared(2, 3)",
        "--above=-0.02",
        "-o",
        "a b.html",
    ]
    assert main(words) == 0
    first = Path("a b.html").read_bytes()
    Path("a b.html").unlink()
    program, *again = shlex.split(Page(first.decode()).code[-1])
    assert (program, main(again)) == ("powerprior", 0)
    assert Path("a b.html").read_bytes() == first


@pytest.mark.usefixtures("folder", "undrawn")
@pytest.mark.parametrize("source", ["vaccine.toml", "vaccine.csv", "trial"])
def test_the_code_at_the_end_gives_the_same_results(source):
    source = pp.Trial("vaccine.csv") if source == "trial" else source
    model = pp.model("beta-binomial", baseline={"alpha": 2, "beta": 3})
    report = pp.report(source, "first.html", model=model, success=pp.Success(**RULE), discount=0.3)
    first = Page(Path("first.html").read_text("utf-8"))
    exec(first.code[-1], {})
    assert Page(Path("reproduced.html").read_text("utf-8")).rows == first.rows
    assert "alpha=2, beta=3" in first.text[""]
    assert pp.Trial("vaccine.csv").sha256 in first.text["Inputs"]
    assert pickle.loads(pickle.dumps(report)) == report


def test_study_names_stay_text():
    names = ["<script>alert(1)</script>", r"$\frac{a}$ & {{ 7 * 7 }}", "試験 \"'"]
    history = [{"study": name, "events": 5, "n": 20} for name in names]
    fit = pp.fit("beta-binomial", historical=history, current={"events": 4, "n": 10}, discount=0.5)
    page = Page(pp.report(fit).html)
    assert "script" not in {tag for tag, _ in page.tags}
    for section in "Discounts", "Conflict check", "Leave-one-out", "Inputs":
        assert set(names) <= {row[0] for row in page.rows[section]}
    assert set(names) <= {text for image in page.images for text in image.itertext()}


@pytest.mark.usefixtures("undrawn")
def test_what_cannot_be_computed_is_named_with_its_reason():
    fit = pp.fit("poisson", current={"events": 4, "exposure": 10})
    report = pp.report(fit)
    reasons, page = dict(report.missing), Page(report.html)
    assert "no success rule" in reasons["Success rule and verdict"]
    for item in "Effective sample size", "Conflict check", "Tipping point", "Leave-one-out":
        assert "no historical study" in reasons[item]
        assert reasons[item] in page.text[item]
        assert item in page.text[""]


@pytest.mark.usefixtures("undrawn")
def test_a_level_of_borrowing_that_is_improper_keeps_its_row():
    fit = pp.fit(
        "normal-unknown-variance",
        historical={"mean": 1, "sd": 2, "n": 30},
        current={"mean": 1, "sd": 0, "n": 1},
    )
    page, title = Page(pp.report(fit).html), "Sensitivity to the level of borrowing"
    assert "improper" in page.row(title, "0 (none)")[0]
    assert float(page.row(title, "1 (full)")[0]) == 1


@pytest.mark.usefixtures("undrawn")
def test_both_arms_are_checked_and_left_out():
    def arm(name, past, now):
        history = {"study": name, "events": past, "n": 50}
        return pp.fit(
            "beta-binomial", historical=history, current={"events": now, "n": 30}, discount=1
        )

    report = pp.report(arm("c", 20, 12), treatment=arm("t", 43, 12))
    page = Page(report.html)
    assert [text.partition(":")[0] for text in report.cautions] == [
        "Treatment arm. The historical and current studies conflict"
    ]
    assert float(page.row("Leave-one-out", "t")[0]) == pytest.approx(13 / 32 - 33 / 82, abs=1e-3)
    assert float(page.row("Leave-one-out", "c")[0]) == pytest.approx(56 / 82 - 13 / 32, abs=1e-3)


@pytest.mark.usefixtures("folder", "undrawn")
@pytest.mark.slow
def test_a_failed_search_does_not_end_a_design():
    search = {"power": 0.99, "control": 0.09, "treatment": 0.09, "largest": 10}
    report = pp.report("stents.toml", discount=0.3, design=SMALL | {"sample_size": search})
    assert [item for item, _ in report.missing] == ["Sample size"]
    assert "No design prior was given" in Page(report.html).text["Assurance"]


@pytest.mark.usefixtures("undrawn")
def test_a_simulated_design_flags_its_type_one_error():
    prior = pp.PowerPrior("beta-binomial", historical={"events": 90, "n": 100}, discount=1)
    rule = pp.Success(above=0.5, probability=0.95)
    design = pp.Design(
        control=prior, n_control=10, success=rule, method="simulation", simulations=30
    )
    report = pp.report(design)
    assert "Type I error reaches 1 " in report.cautions[0]
    assert "the type I error is 1." in Page(report.html).text[""]


@pytest.mark.usefixtures("undrawn")
def test_true_values_at_a_large_offset_keep_their_digits():
    model = pp.model("normal", sigma=8)
    prior = pp.PowerPrior(model, historical={"estimate": 1e6, "se": 1}, discount=0.5)
    design = pp.Design(control=prior, n_control=30, success=pp.Success(above=1e6, probability=0.9))
    page = Page(pp.report(design, control=[1e6, 1e6 + 0.25, 1e6 + 2]).html)
    shown = {row[0] for row in page.rows["Operating characteristics"]}
    assert shown == {"True control", "1000000", "1000000.25", "1000002"}


@pytest.mark.usefixtures("undrawn")
def test_every_table_keeps_a_rule_about_two_parameters():
    past, now = {"mean": 10, "sd": 2, "n": 40}, {"mean": 10.5, "sd": 3, "n": 20}
    fit = pp.fit("normal-unknown-variance", historical=past, current=now, discount=0.5)
    rule = pp.Success(below=9, probability=0.9, parameter="sd")
    page = Page(pp.report(fit, success=rule & pp.Success(above=9.5, probability=0.9)).html)
    alone = stats.t(20, 10.5, 3 * (19 / 20 / 20) ** 0.5).sf(9.5)
    for row in ("Leave-one-out", "study 1"), ("Sensitivity to the level of borrowing", "0 (none)"):
        assert page.row(*row)[3:5] == [f"{alone:.4g}", "met"]
    assert "P(sd > 9.5)" not in "".join(page.text.values())


@pytest.mark.usefixtures("undrawn")
def test_the_headline_has_a_median_where_there_is_no_mean():
    none = pp.fit("beta-binomial", current={"events": 0, "n": 20})
    page = Page(pp.report(none, treatment=none, scale="ratio").html)
    assert "Posterior median of treatment / control: 1," in page.text[""]


@pytest.mark.usefixtures("folder", "undrawn")
@pytest.mark.slow
def test_final_data_turn_a_design_into_an_analysis():
    settings = {
        "design": SMALL,
        "discount": 0.3,
        "sensitivity": {"models": ["beta-binomial", "normal"]},
    }
    after = pp.report("vaccine.toml", **settings)
    assert after.kind == "analysis"
    assert Page(after.html).row("The plan's sensitivity analysis", "normal", "0.5")
    assert pp.report("vaccine.toml", kind="design", **settings).kind == "design"
    interim = {
        "n_control": 600,
        "n_treatment": 600,
        "control": [0.7, 0.72, 0.74],
        "interim": True,
        "boundary": True,
    }
    during = Page(pp.report("vaccine.toml", design=interim, discount=0.3).html)
    assert "succeeds with probability 0." in during.text["Interim data"]
    assert during.row("Interim data", "treatment") == ["events=415, n=558"]
    assert len(during.rows["Decision boundary"]) > 50


@pytest.mark.usefixtures("undrawn")
def test_a_model_that_fails_its_tests_is_flagged(monkeypatch):
    broken = Conformance("model", "poisson", (Result("law", "It holds.", 1, "failed", "No."),))
    monkeypatch.setattr(record, "_checked", lambda _: broken)
    report = pp.report(pp.fit("poisson", current={"events": 4, "exposure": 10}))
    assert "FAILED" in Page(report.html).text[""]


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize(
    "output", ["vaccine.toml", "vaccine.csv", "link.html", "no/folder.html", "."]
)
def test_an_input_or_a_bad_place_is_refused_before_any_work(folder, output, capsys):
    os.link("vaccine.csv", "link.html")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert main(["report", "vaccine.toml", "--output", output]) == 1
    assert "cannot write" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.usefixtures("folder", "no_work")
def test_the_table_of_a_trial_is_not_overwritten():
    with pytest.raises(InputError, match="it is the input"):
        pp.report(pp.Trial("vaccine.csv"), "vaccine.csv", model="beta-binomial")


@pytest.mark.usefixtures("undrawn")
def test_a_full_disk_leaves_the_old_report(folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("old.html").write_text("old")
    before = set(folder.iterdir())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space"):
        pp.report("vaccine.toml", "old.html", discount=0.5)
    assert (Path("old.html").read_text(), set(folder.iterdir())) == ("old", before)


@pytest.mark.usefixtures("folder", "no_work")
@pytest.mark.parametrize("package", ["jinja2", "matplotlib"])
def test_a_missing_extra_is_named_before_any_work(monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UnsupportedError, match=rf"needs {package}, .*install \S*\.\[report\]"):
        pp.report("vaccine.toml", "out.html")


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (3, {}, "got int"),
        ("vaccine.toml", {"discuont": 0}, "Did you mean 'discount'"),
        ("vaccine.toml", {"kind": "desing"}, "Did you mean 'design'"),
        ("vaccine.csv", {}, "no model"),
        ("stents.toml", {"design": SMALL | {"control": 1.5}}, "from 0 to 1"),
        (
            pp.fit("poisson", current={"events": 4, "exposure": 10}),
            {"discount": 0},
            "unknown setting",
        ),
    ],
    ids=["source", "setting", "kind", "model", "truth", "fit"],
)
def test_bad_input_is_refused_and_writes_nothing(source, settings, message):
    with pytest.raises(InputError, match=message):
        pp.report(source, "out.html", **settings)
    assert not Path("out.html").exists()
