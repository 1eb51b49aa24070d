"""Separate files, selected rows, both arms on a row, and trials without a control arm."""

import hashlib
import html
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import powerprior as pp
from powerprior.cli import main
from powerprior.errors import InputError

MODEL = "--model beta-binomial"
FILES = f"--historical a.csv b.csv --current now.csv {MODEL}"
STUDIES = [("a", 2, 3), ("b", 8, 20), ("current", 0, 1), ("current", 1, 1)]


@pytest.fixture
def files(write):
    write("outcome / 1 / 1 / 0", "a.csv")
    write("events;n / 8;20", "b.csv")
    write("arm,outcome,site / control,0,x / treatment,1,y", "now.csv")


def test_separate_files(files, write, data):
    assert data(FILES) == STUDIES
    plan = "historical = ['../a.csv', '../b.csv']\ncurrent = '../now.csv'"
    assert data(f"{write(plan, 'plans/p.toml')} {MODEL}") == STUDIES
    assert data(f"plans/p.toml {MODEL} --historical b.csv") == STUDIES[1:]
    trial = pp.Trial(historical=[Path("a.csv"), pd.read_csv("a.csv")], current="now.csv")
    assert trial.fit("beta-binomial", discount=1).theta.mean() == pytest.approx(5 / 9)
    assert (
        pp.PowerPrior("beta-binomial", historical=[pd.read_csv("a.csv")] * 2).historical[1].n == 3
    )


def test_files_of_one_name_go_by_their_folders(files, write, data):
    write("outcome / 1", "x/adrs.csv"), write("outcome / 0", "y/adrs.csv")
    found = data(f"--historical x/adrs.csv y/adrs.csv --current a.csv {MODEL}")
    assert found == [("x/adrs", 1, 1), ("y/adrs", 0, 1), ("current", 2, 3)]


def test_each_file_has_its_own_headings(files, write, data):
    write("AVAL,outcome / 1,x / 1,y", "c.csv")
    found = data(f"--historical c.csv --current a.csv {MODEL} --column AVAL=outcome")
    assert found == [("c", 2, 2), ("current", 2, 3)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--historical a.csv ./a.csv --current now.csv", "given twice"),
        ("--historical t.csv --current now.csv", "row 3, column 'source': it is current, in a"),
        ("t.csv --current now.csv", "both t.csv and now.csv hold current data"),
        ("t.csv --historical a.csv", "two historical studies are named 'a'"),
        ("--historical a.csv", "no row whose source is current"),
        ("--current now.csv --where sight=x", "unknown column 'sight'"),
        ("--current now.csv --where site=x --where site=z", "no row has 'z' in the column 'site'"),
        ("--current now.csv --where site=x --where arm=treatment", "no row meets all"),
    ],
)
def test_files_that_do_not_go_together(files, write, refusal, options, message):
    write("study,source,events,n / a,historical,1,2 / b,current,1,2")
    assert message in refusal(f"fit {options} {MODEL}")


def test_second_current_file_is_not_dropped(files, capsys):
    assert main(["fit", "--current", "a.csv", "--current", "now.csv"]) == 2
    assert "takes one file" in capsys.readouterr().err


def test_no_output_overwrites_a_table(files, refusal):
    assert "b.csv" in refusal(f"report {FILES} -o b.csv")
    assert "now.csv" in refusal(f"sensitivity {FILES} --csv now.csv")


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(["001", "1", "NA", ""]), st.integers(0, 2), st.booleans())),
    st.sets(st.sampled_from(["001", "1", "NA", ""]), min_size=1),
    st.sets(st.integers(0, 2), min_size=1),
)
def test_selection_is_that_of_a_loop(tmp_path_factory, rows, sites, doses):
    rows += [(site, dose, True) for site in sites for dose in doses]
    path = tmp_path_factory.getbasetemp() / "rows.csv"
    path.write_text("site,dose,outcome\n" + "".join(f"{s},{d}.0,{y}\n" for s, d, y in rows))
    trial = pp.Trial(current=path, where={"SITE": sites, "dose": doses})
    kept = [y for site, dose, y in rows if site in sites and dose in doses]
    (study,), (use,) = trial.studies("beta-binomial", "current"), trial.use("beta-binomial")
    assert (study.events, study.n, use.rows_left_out) == (
        sum(kept),
        len(kept),
        len(rows) - len(kept),
    )


PLAN = """
historical = "old.csv"
current = "new.csv"
model = "beta-binomial"
discount = 0.5
where = { PARAMCD = "PFS" }
success = { above = 0.2, probability = 0.9 }
design = { n_control = 12, control = [0.2] }
"""


@pytest.mark.parametrize(
    "command",
    ["fit", "sensitivity", "design", "report --kind analysis", "report --kind design"],
)
def test_every_output_says_what_it_left_out(write, run, command):
    write("events,n,author / 3,10,Li", "old.csv")
    write("PARAMCD,<b>,outcome / OS,1,1 / OS,2,0 / OS,3,0 / PFS,4,oops", "new.csv")
    command += f" {write(PLAN, 'p.toml')} --where paramcd=OS"
    if "report" in command:
        run(f"{command} -o r.html")
        page = Path("r.html").read_text("utf-8")
        assert "used: <b>" not in page
        for name in "old.csv", "new.csv":
            assert hashlib.sha256(Path(name).read_bytes()).hexdigest() in page
        text = html.unescape(page)
    else:
        text = " ".join(run(command).split())
        old, new = run(f"{command} --json")["tables"]
        assert (old["unused_columns"], old["where_absent"]) == (["author"], ["paramcd"])
        assert (new["unused_columns"], new["rows_used"], new["rows_left_out"]) == (["<b>"], 3, 1)
    assert "It has no column paramcd to select on. Columns not used: author." in text
    assert "3 rows used, where paramcd is 'OS'; 1 left out. Columns not used: <b>." in text


WIDE = "A,historical,,,8,20 / B,current,9,12,4,10"
BOTH_ARMS = [("A", 8, 20), ("B", 4, 10), ("B", 9, 12)]


def test_both_arms_on_one_row(write, data, refusal, run):
    write(f"study,source,events_treatment,n_treatment,Control events,control.n / {WIDE}")
    assert data(f"t.csv {MODEL}") == BOTH_ARMS
    assert run(f"fit t.csv {MODEL} --json")["tables"][0]["unused_columns"] == []
    write(f"study,source,event.e,n.e,event.c,n.c / {WIDE}")
    assert "YOURS=control:OURS" in refusal(f"fit t.csv {MODEL}")
    command = f"t.csv {MODEL} --column event.e=treatment:events --column event.c=control:events"
    command += " --column n.c=control:n"
    assert data(f"{command} --column n.e=treatment:n") == BOTH_ARMS
    assert "needs a column for 'events' and 'n'" in refusal(f"fit {command}")
    shared = command.replace("n.c=control:n", "n.c=n")
    assert "'n.c' is of neither" in refusal(f"fit {shared}")
    write("study,source,event.e,n.e,event.c,n.c / B,current,9,12,4,")
    assert "row 2, column 'n.c'" in refusal(f"fit {command} --column n.e=treatment:n")


def test_columns_of_an_arm_beside_the_models_own_are_not_data(write, data):
    write("source,events,n,n_control,n_treatment / current,4,10,10,30")
    assert data(f"t.csv {MODEL}") == [("current", 4, 10)]


def test_single_arm_against_external_controls(write, run):
    write("study,source,arm,events,n / H,historical,control,30,100 / C,current,treatment,25,50")
    difference = stats.beta(26, 26).mean() - stats.beta(16, 36).mean()
    options = f"t.csv {MODEL} --discount 0.5"
    assert run(f"fit {options} --json")["effect"]["mean"] == pytest.approx(difference)
    assert run(f"sensitivity {options} --json")["rows"][0]["estimate"] == pytest.approx(difference)
    for command in "fit", "sensitivity":
        assert "no current patients" in " ".join(run(f"{command} {options}").split())
    assert "no current patients" in run(f"report {options} -o r.html")
    assert f"{difference:.4f}" in Path("r.html").read_text("utf-8")


def test_treatment_history_needs_current_patients(write, refusal):
    write("source,arm,events,n / historical,treatment,30,100 / current,control,25,50")
    for command in "fit", "sensitivity":
        assert "current and whose arm is treatment" in refusal(f"{command} t.csv {MODEL}")


def test_estimate_and_n_with_sigma(write, data, refusal):
    write("source,estimate,n / historical,1.5,16 / current,2,64")
    found = data("t.csv --model normal --constant sigma=8")
    assert found == [("study 1", 1.5, 2), ("current", 2, 1)]
    assert "column 'n': n gives a standard error only with" in refusal("fit t.csv --model normal")
    with pytest.raises(InputError, match="n must be above 0"):
        pp.fit(pp.model("normal", sigma=8), current={"estimate": 1, "n": 0})
