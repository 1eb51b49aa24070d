"""Tables that invite a wrong answer give the right one, or a refusal with its remedy."""

import re

import numpy as np
import pandas as pd
import pytest

import powerprior as pp
from powerprior.errors import InputError

BINARY, TIMES = "t.csv --model beta-binomial", "t.csv --model exponential"
CENSORED = (
    "source,time,CNSR / historical,1,0 / historical,2,0 / current,3,0 / current,4,0 / current,5,1"
)
TWO_AND_TWO = [("study 1", 2, 3, 2), ("current", 2, 12, 3)]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CENSORED, ""),
        (CENSORED.replace("CNSR", "Censored").replace("5,1", "5,3"), ""),
        (CENSORED.replace("CNSR", "lost"), "--column lost=censored"),
        (CENSORED.replace(",0", ",no").replace("5,1", "5,yes"), ""),
        (CENSORED.replace("5,1", "5,alive"), "--label censored:alive=1"),
        (CENSORED, "--column CNSR=event --label event:0=1 --label event:1=0"),
    ],
)
def test_censoring_flag_is_the_opposite_of_the_event(write, data, content, options):
    write(content)
    assert data(f"{TIMES} {options}") == TWO_AND_TWO


def test_censoring_in_python():
    study = pp.model("exponential").study({"time": [3, 4, 5], "censored": [0, 0, 2]})
    assert (study.events, study.exposure) == (2, 12)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CENSORED, "--column CNSR=event", "'CNSR' is 0 for an event.* read as 'censored'"),
        (CENSORED, "--column CNSR=event --label CNSR:0=1", "0 now means 1, and so does the 1"),
        (CENSORED.replace("5,1", "5,-1"), "", "row 6, column 'CNSR': censored must not be neg"),
        ("source,time,event,CNSR / current,1,1,0 / current,2,1,1", "", "row 3.*opposite of event"),
        ("source,time,events,censored / current,1,3,0 / current,2,4,2", "", "'events' looks like"),
        ("source,time,censor / current,1,1", "", r"opposite, 'censored'\).*YOURS=OURS"),
    ],
)
def test_censoring_that_could_be_misread(write, refusal, content, options, message):
    write(content)
    assert re.search(message, refusal(f"fit {TIMES} {options}"))


VISITS = (
    "source,USUBJID,ADY,AVISIT,outcome / current,01,55,Week 8,0 / current,01,113,Week 16,1 / "
    "current,1,57,Week 8,1 / current,1,110,Week 16,1"
)


def test_repeated_subject_is_refused_with_the_column_to_select_on(write, refusal, data):
    write(VISITS)
    message = refusal(f"fit {BINARY}")
    assert "row 3, column 'USUBJID': the subject '01' is in row 2 too" in message
    (option,) = re.findall(r"--where 'AVISIT=.*?'", message)
    assert data(f"{BINARY} {option}") == [("current", 1, 2)]
    assert data(f"{BINARY} --column USUBJID=unused") == [("current", 3, 4)]
    with pytest.raises(InputError) as caught:
        pp.fit("beta-binomial", current=pd.read_csv("t.csv", dtype=str))
    assert (caught.value.field, caught.value.row) == ("USUBJID", 2)


def test_subject_numbers_may_start_again(write, data, refusal):
    rows = "A,historical,control,1,1 / B,current,control,1,0 / B,current,treatment,1,1"
    write(f"study,source,arm,id,outcome / {rows}")
    assert len(data(BINARY)) == 3
    write(f"study,source,arm,USUBJID,outcome / {rows}")
    assert "--where" not in refusal(f"fit {BINARY}")


def test_repeated_subject_far_down_a_file(write, refusal):
    write("source,id,outcome" + "".join(f" / current,{k},1" for k in [*range(5000), 77]))
    assert "row 5002, column 'id': the subject '77' is in row 79" in refusal(f"fit {BINARY}")


def test_half_a_recoding(write, refusal, data):
    write("source,time,status / current,1,1 / current,2,2 / current,3,2")
    command = f"{TIMES} --column status=event --label event:2=1"
    assert "--label 'status:1=...'" in refusal(f"fit {command}")
    assert data(f"{command} --label event:1=0") == [("current", 2, 6, 3)]
    write("source,outcome / current,Cured / current,1 / current,0")
    assert data(f"{BINARY} --label outcome:Cured=1") == [("current", 2, 3)]


def weighted(heading, first=0.1, second=0.9):
    rows = f" / historical,1,{first}" * 50 + f" / historical,0,{second}" * 50
    return f"source,outcome,{heading}{rows}"


@pytest.mark.parametrize("name", ["weight", "w", "IPTW", "ps_weight", "att.wt", "sw", "Weights"])
def test_propensity_weights_are_mapped_or_marked_unused(write, name):
    write(weighted(name))
    with pytest.raises(InputError, match=f"'{name}=patient_weight'.*'{name}=unused'"):
        pp.Trial("t.csv").prior("beta-binomial")
    for meaning, mean in ("patient_weight", 6 / 52), ("unused", 0.5):
        prior = pp.Trial("t.csv", columns={name: meaning}).prior("beta-binomial", discount=1)
        assert prior.theta.mean() == pytest.approx(mean, rel=1e-14)


@pytest.mark.parametrize(
    "content",
    [
        weighted("WEIGHT", 61.5, 88),
        weighted("weight", 2.9, 3.6),
        weighted("birth_weight", 0.9, 1.4),
        weighted("WEIGHTBL", 55, 70),
        weighted("weight_change", 0.5, 2),
        weighted("ipw", 1, 1),
        weighted("pscore"),
    ],
    ids=lambda content: content[15:45],
)
def test_body_weight_is_no_such_column(write, content):
    prior = pp.Trial(write(content)).prior("beta-binomial", discount=1)
    assert prior.theta.mean() == 0.5


def test_empty_weight_is_refused_until_it_has_a_meaning(write, refusal, data):
    write("source,outcome,patient_weight / historical,1,3 / current,1, / current,0,")
    assert "row 3, column 'patient_weight': the value is missing" in refusal(f"fit {BINARY}")
    assert data(f"{BINARY} --label patient_weight:=1") == [("study 1", 3, 3), ("current", 1, 2)]


def test_body_weight_under_our_name_needs_confirming(write):
    write(weighted("patient_weight", 60, 90))
    with pytest.raises(InputError, match="looks like body weight"):
        pp.Trial("t.csv").prior("beta-binomial")
    trial = pp.Trial("t.csv", columns={"patient_weight": "patient_weight"})
    assert trial.studies("beta-binomial", "historical")[0].n == 7500


@pytest.mark.parametrize("meaning", ["patient_wieght", "censord"])
def test_misspelt_meaning_is_not_dropped(write, meaning):
    with pytest.raises(InputError, match=f"given as '{meaning}'; did you mean"):
        pp.Trial(write(weighted("x")), columns={"x": meaning})


def test_arms_under_another_name_are_not_pooled(write, refusal, data):
    write("source,rx,outcome / current,Obs,1 / current,Lev,0 / current,Lev+5FU,0")
    assert "'rx' looks like 'arm'" in refusal(f"fit {BINARY}")
    command = f"{BINARY} --column rx=arm --label arm:Obs=control --label arm:Lev=treatment"
    assert "--where" in refusal(f"fit {command}")
    assert data(f"{command} --where rx=Obs --where rx=Lev") == [
        ("current", 1, 1),
        ("current", 0, 1),
    ]


def test_slip_in_a_selected_value_does_not_drop_the_row(write, refusal, data):
    write("source,visit,outcome / current,Week 8,1 / current,week8.,0 / current,Week 8+,0")
    command = f"{BINARY} --where 'visit=Week 8'"
    assert "row 3, column 'visit': 'week8.' is nearly 'week 8'" in refusal(f"fit {command}")
    assert data(f"{command} --where visit=week8.") == [("current", 1, 2)]
    assert data(f"{command} --label visit:week8.=other") == [("current", 1, 1)]


@pytest.mark.parametrize("heading", ["id", "study"])
def test_row_of_totals_in_a_file_without_a_source(write, refusal, heading):
    write(f"{heading},time,CNSR / A,3,0 / B,4,1 / Total,7,1")
    message = refusal("fit --current t.csv --model exponential")
    assert f"row 4, column {heading!r}: it looks like a row of totals" in message


def test_covariate_may_be_called_treated():
    frame = pd.DataFrame({"source": "current", "treated": [0, 1] * 4, "y": np.arange(8.0)})
    fit = pp.Trial(frame).fit(pp.model("linear", coefficients=["treated", "intercept"]))
    assert fit.theta.mean() == pytest.approx(1)


def test_long_row_is_refused_wherever_it_stands(write):
    """pandas reads in pieces of a power of two rows."""
    for place in 2**17, 2**18:
        rows = ["current,1,2,3"] * 270_000
        rows[place] += ",4"
        with pytest.raises(InputError, match=f"row {place + 2} has 5 cell"):
            pp.Trial(write("\n".join(["source,outcome,a,b", *rows])))


@pytest.mark.parametrize(
    ("content", "absent", "present"),
    [
        ('"","a","b" / "1",5,6', "'5'", "has 'a', 'b'"),
        ('"","a","b" / "x","u","v"', "'u'", "has 'a', 'b'"),
        ("1,5,6 / 2,7,8", "'5'", "no row above it names the columns"),
        ("study,outcome / A,1", "outcome=source", "--historical and --current"),
        ("%PDF-1.7 / " + "".join(map(chr, range(99))), "--encoding", "neither text nor"),
        (
            "source,outcome" + " / current,1" * 99 + "\0" + "2",
            "--encoding",
            "line 100 has a zero byte",
        ),
    ],
)
def test_message_does_not_mislead(write, refusal, content, absent, present):
    write(content)
    message = refusal(f"fit {BINARY}")
    assert (absent in message, present in message) == (False, True), message


APART = "fit --historical h.csv --current c.csv --model"


def test_another_files_labels_do_not_excuse_a_censoring_flag(write, refusal):
    write("time,CNSR / 1,0 / 2,0 / 2,1", "h.csv")
    write("time,event / 1,Dead / 2,Dead / 3,Alive", "c.csv")
    options = "--column CNSR=event --label event:Dead=1 --label event:Alive=0"
    assert "is 0 for an event" in refusal(f"{APART} exponential {options}")


@pytest.mark.parametrize("name", ["OS_CNSR", "cnsr_os", "CNSR1", "is_censored", "censoring"])
def test_other_names_of_a_censoring_flag(write, refusal, data, name):
    write(CENSORED.replace("CNSR", name))
    assert f"'{name}=censored'" in refusal(f"fit {TIMES} --column {name}=event")
    assert data(f"{TIMES} --column {name}=censored") == TWO_AND_TWO


def test_a_status_of_one_and_two_is_no_censoring_flag(write, refusal, data):
    write(CENSORED.replace("CNSR", "status").replace(",0", ",2.0"))
    assert "has no event" in refusal(f"fit {TIMES} --column status=censored")
    assert data(f"{TIMES} --column status=censored --label status:2=0") == TWO_AND_TWO


def test_files_of_one_arm_each_are_not_pooled(write, refusal, run):
    write("TRTP,outcome / Placebo,0 / Placebo,1 / Placebo,0", "h.csv")
    write("TRTP,outcome / Drug,1 / Drug,1", "c.csv")
    assert "'drug' would be taken for the control" in refusal(f"{APART} beta-binomial")
    arms = "--column TRTP=arm --label arm:Drug=treatment --label arm:Placebo=control"
    found = run(f"{APART} beta-binomial {arms} --discount 1 --json")
    assert found["effect"]["mean"] == pytest.approx(3 / 4 - 2 / 5)
    write("TRT01P,outcome / Drug,1 / Drug,0", "more.csv")
    assert "more.csv: the column 'TRT01P'" in refusal(
        f"{APART} beta-binomial {arms} --historical more.csv"
    )
    write("TRTP,outcome / Drug,0 / Drug,1 / Drug,0", "h.csv")
    assert run(f"{APART} beta-binomial --discount 1 --json")["theta"]["mean"] == pytest.approx(
        4 / 7
    )


@pytest.mark.parametrize(
    ("heading", "total"), [("study", ""), ("author", "Overall"), ("Trial", "Total (95% CI)")]
)
def test_a_total_in_a_file_without_a_source(write, refusal, run, heading, total):
    write(f"{heading},events,n / A,10,100 / B,20,100 / {total},30,200", "h.csv")
    write("events,n / 5,50", "c.csv")
    assert re.search("row 4.*total", refusal(f"{APART} beta-binomial"))
    write(f"{heading},events,n / A,10,100 / B,20,100 / C,30,200", "h.csv")
    assert len(run(f"{APART} beta-binomial --json")["discounts"]) == 3


def test_totals_beside_the_columns_of_each_arm(write, refusal, data):
    arms = "events_control,n_control,events_treatment,n_treatment"
    write(f"source,{arms},events,n / current,10,100,40,100,50,200")
    assert "'events', which is of neither" in refusal(f"fit {BINARY}")
    found = data(f"{BINARY} --column events=unused --column n=unused")
    assert found == [("current", 10, 100), ("current", 40, 100)]


def test_a_study_in_two_files(write, refusal):
    write("study,events,n / Trial A,10,100", "h.csv")
    write("study,events,n / trial a,10,100", "more.csv")
    write("events,n / 5,50", "c.csv")
    assert "two historical studies" in refusal(f"{APART} beta-binomial --historical more.csv")
    for name in "h.csv", "more.csv":
        write("outcome" + " / 0 / 1" * 5, name)
    assert "a copy of h.csv" in refusal(f"{APART} beta-binomial --historical more.csv")


@pytest.mark.parametrize(
    "name", ["ipw1", "iptw2", "weight1", "wt1", "IPTWATT", "iptwStab", "ipsw", "wATT", "weighted"]
)
def test_weights_with_a_suffix(write, refusal, name):
    write(f"source,outcome,{name} / current,1,0.1 / current,0,0.9 / current,0,1.7")
    assert f"{name}=patient_weight" in refusal(f"fit {BINARY}")


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        *((name, "ab", "looks like 'arm'") for name in ("Treatment_Name", "trtcd", "RANDARM")),
        *((name, "77", "would count twice") for name in ("pid", "patnum", "record_id")),
    ],
)
def test_other_names_of_an_arm_or_a_subject(write, refusal, name, cells, cause):
    write(f"source,outcome,{name} / current,1,{cells[0]} / current,0,{cells[1]}")
    assert cause in refusal(f"fit {BINARY}")


def test_long_subject_numbers_stay_apart(write, data):
    write(
        "source,USUBJID,outcome" + "".join(f" / current,{2020 * 10**14 + k},1" for k in range(50))
    )
    assert data(BINARY) == [("current", 50, 50)]
