"""Files as people save them give the clean file's studies, or a message that says where and why."""

import csv
import hashlib
import io
import pickle
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import powerprior as pp
from powerprior.errors import InputError
from powerprior.tables.cells import MOST_BYTES, value_of
from powerprior.tables.delimited import read_delimited
from powerprior.tables.vocabulary import Vocabulary

HEADER = "study,source,arm,events,exposure\n"
CLEAN = (
    HEADER + "Müller,historical,control,1236,10450.5\n"
    "NA,historical,control,12,98.125\n"
    "001,current,control,30,250.75\n"
    "001,current,treatment,21,240\n"
)
EXPECTED = [
    ("Müller", "historical", "control", 1236, 10450.5),
    ("NA", "historical", "control", 12, 98.125),
    ("001", "current", "control", 30, 250.75),
    ("001", "current", "treatment", 21, 240),
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
PATIENTS = "study,source,arm,outcome\nA,historical,control,1\nB,current,control,0\n"


@pytest.fixture
def read(tmp_path):
    def trial(content, **options):
        path = tmp_path / "trial.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return pp.Trial(path, **options)

    return trial


def rows_of(trial, model="poisson"):
    model = pp.model(model)
    return [
        (study.study, source, arm, *model.data(study).values())
        for source in ("historical", "current")
        for arm in ("control", "treatment")
        for study in trial.studies(model, source, arm)
    ]


def extended(name, cell):
    header, *lines = CLEAN.splitlines()
    return "\n".join([f"{header},{name}", *(f"{line},{cell}" for line in lines)])


MESSY = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "cp1252", "utf-16", "utf-16-le")},
    "big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "letter case": re.sub(r"\b[a-z]{3,}", lambda word: word[0].upper(), CLEAN),
    "spaces": CLEAN.replace(",", " ,  ").replace("\n", "\u00a0\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "title": 'A trial, "final"\nSource,registry\n\n' + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "everything in quotes": "\ufeff" + re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + CLEAN[len(HEADER) :].replace("\n", ",\n"),
    "row names": "," + CLEAN.rstrip().replace("\n", "\n7,"),
    "row names without a heading": CLEAN.rstrip().replace("\n", '\n"7",'),
    "notes": extended("notes", ' "a, ""b""\nc"'),
    "inch mark": extended("notes", '5" tube'),
    "repeated notes": extended("notes,notes", "a,b"),
    "notes left off": extended("notes", "").replace(",\n", "\n"),
    "exponents": CLEAN.replace("1236", "1.236E+03").replace("240", "+240."),
    "spaced thousands": EUROPEAN.replace("1236", "1\u202f236").replace("10450", "10'450"),
    "thousands shown": CLEAN.replace("1236", '"1,236"').replace("10450.5", '"10,450.5"'),
    "european thousands shown": EUROPEAN.replace("1236", "1.236").replace("10450", "10.450"),
    "all at once": ("Étude;;\n\n" + EUROPEAN.replace(";", " ; ") + ";;;;\n").encode("cp1252"),
}


@pytest.mark.parametrize("form", MESSY)
def test_messy_file_gives_the_clean_studies(read, form):
    assert rows_of(read(MESSY[form])) == EXPECTED


FAULTY = [
    (CLEAN.replace("1236", '"1,236"'), "row 2, column 'events': '1,236' could be 1.236 or 1236"),
    (EUROPEAN.replace("240", "1.240"), "row 5, column 'exposure': '1.240' could be 1.24 or 1240"),
    ("source;events;exposure\ncurrent;3;1.236", "row 2, column 'exposure': '1.236' could be"),
    ("source;events;exposure\ncurrent;3;1,236", "row 2, column 'exposure': '1,236' could be"),
    (EUROPEAN.replace("240", "24.5"), "row 5.*'24.5' is not a number in a table with a decimal c"),
    (CLEAN.replace("1236", "1,236"), r"row 2 has 6 cell\(s\), and the header has 5"),
    (extended("notes", "").replace("1236", "1,236"), r"row 2 has 7 cell\(s\)"),
    (CLEAN.replace("\n", ",\n").replace("1236", "1,236"), r"row 2 has 7 cell\(s\), and"),
    (CLEAN.replace("Müller", "Müller, 2019"), r"row 2 has 6 cell\(s\)"),
    ("source,outcome,exposure,COUNT\ncurrent,1,1,8\ncurrent,0,1,12", "'COUNT' seems to count"),
    (CLEAN.replace("12,98", "98"), r"row 3 has 4 cell\(s\)"),
    ("Title\n\n" + CLEAN.replace(",30,", ",,"), "row 6, column 'events': the value is missing"),
    *(
        (CLEAN.replace("240", cell), f"row 5, column 'exposure': '{cell}' is not a number")
        for cell in ("NA", "nan", "inf", "1_0", "12%", "10²", "1 2", "2-4", "-")
    ),
    (CLEAN.replace("240", "1e999"), "row 5, column 'exposure': exposure must be a finite number"),
    (CLEAN.replace(",30,", ",\u221230,"), "row 4, column 'events': .* not be negative, got -30$"),
    (CLEAN.replace(",30,", ",2.5,"), "row 4, column 'events': events must be a whole number"),
    (CLEAN.replace(",30,", ",TRUE,"), "row 4, column 'events': events must be a number, got True"),
    (CLEAN.replace("NA,historical", "NA,historic"), "row 3.*'historic'. Did you mean 'historical'"),
    (CLEAN.replace("treatment", "drug"), "row 5, column 'arm': unknown arm 'drug'"),
    (CLEAN + "Total,,,1299,11039\n", "row 6, column 'source': the value is missing"),
    (CLEAN + "Total,historical,,1248,10548.6\n", "row 6: 'Total' looks like a total"),
    (CLEAN + "* after audit\n", r"row 6 has 1 cell\(s\).*remove any notes"),
    (CLEAN + "na,historical,control,1,2\n", "row 6 repeats the study 'NA' of row 3"),
    (CLEAN + "NA,historical,,1,2\n", "row 6 repeats the study 'NA' of row 3"),
    (CLEAN + CLEAN, "row 6, column 'source': unknown source 'source'"),
    ("A,historical,control,1,2\n" + CLEAN, "row 1 has data, but the header is in row 2"),
    (extended("Events", "1"), "columns 4 and 6 are both 'events'"),
    (CLEAN.replace("NA,", '"NA,'), "row 3 opens a quotation mark that never closes"),
    (extended("notes", '"'), "row 2 has a quotation mark that takes in other rows"),
    (CLEAN.replace(",arm,", ",Group,"), "column 'Group' looks like 'arm'"),
    ("source,TRT01P,outcome\ncurrent,A,1\ncurrent,B,0", "column 'TRT01P' looks like 'arm'"),
    ("source,STUDYID,outcome,exposure\nhistorical,A,1,2\nhistorical,B,0,2", "'STUDYID' looks like"),
    ("source,person_years,outcome\ncurrent,2,1\ncurrent,3,0", "'outcome' and 'exposure'"),
    (
        CLEAN.replace("events", "Event"),
        "needs a column for 'events' and 'exposure'.*'Event=events'",
    ),
    (CLEAN.replace("source", "origin"), "needs a column for 'source'"),
    (HEADER, "no rows of data"),
    ("", "it is empty"),
    (" \n,,\n", "it is empty"),
    (b"\xd0\xcf\x11\xe0" + bytes(99), "xls workbook"),
    (
        b"%PDF-1.7\n" + bytes(range(99)),
        "neither text nor an xlsx, SAS or Parquet file; save it as CSV$",
    ),
    (b"PK\x03\x04 and no more", "not an xlsx workbook"),
]


@pytest.mark.parametrize(("content", "message"), FAULTY, ids=[case[1] for case in FAULTY])
def test_fault_is_named(read, content, message):
    with pytest.raises(InputError, match=f"trial.csv: .*{message}"):
        rows_of(read(content))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("A,historical,control,2", "row 6, column 'outcome': outcome must be 0 or 1, got 2"),
        ("A,historical,control,", "row 6, column 'outcome': the value is missing"),
        ("A,historical,,1", "row 6, column 'arm': the value is missing"),
        (",historical,control,1", "row 6, column 'study': the value is missing"),
    ],
)
def test_faulty_patient_is_named_by_the_row_in_the_file(read, row, message):
    with pytest.raises(InputError, match=message):
        rows_of(read(f"Title\n{PATIENTS}\n{row}\n"), "beta-binomial")


@pytest.mark.parametrize(("decimal", "exposure"), [(",", 1.236), (".", 1236)])
def test_option_settles_the_decimal_mark(read, decimal, exposure):
    trial = read("source;events;exposure\ncurrent;3;1,236", decimal=decimal)
    assert rows_of(trial) == [(None, "current", "control", 3, exposure)]


def test_study_may_be_called_total_or_look_like_a_formula(read):
    trial = read(CLEAN + "TOTAL,historical,,5,70\n=1+1,historical,,5,70\n")
    assert [row[0] for row in rows_of(trial)][:4] == ["Müller", "NA", "TOTAL", "=1+1"]


def test_users_names_and_labels(read):
    trial = read(
        "Trial,Era,Group,Result,outcome\nA,old,0,Cured,x\nA,OLD,0,failed,x\nB,new,1,cured,x\n",
        columns={"trial": "study", "Era": "source", "Group": "arm", "Result": "outcome"},
        labels={
            "source": {"old": "historical", "new": "current"},
            "Group": {0: "control", 1: "treatment"},
            "outcome": {"cured": "1", "Failed": 0},
        },
    )
    expected = [("A", "historical", "control", 1, 2), ("B", "current", "treatment", 1, 1)]
    assert rows_of(trial, "beta-binomial") == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"evnts": "n"}}, "unknown column 'evnts'. Did you mean 'events'"),
        ({"labels": {"arms": {"a": "control"}}}, "unknown column 'arms'"),
        ({"labels": {"Placebo": "control"}}, "labels must be a mapping such as"),
        ({"columns": {"arm": "armm"}}, "given as 'armm'; did you mean 'arm'"),
        ({"decimal": ";"}, "decimal must be"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"encoding": "ascii"}, "nor text in ascii"),
    ],
)
def test_bad_option(read, options, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN, **options)


def test_column_that_only_looks_like_ours(read):
    trial = read("source,group,outcome\ncurrent,A,1\ncurrent,B,0", columns={"group": "unused"})
    assert rows_of(trial, "beta-binomial") == [(None, "current", "control", 1, 2)]
    assert (trial.columns("beta-binomial"), trial.columns("linear")) == ({"outcome"}, set())


def test_other_code_page_by_name(read):
    content = CLEAN.replace("Müller", "Иванов").encode("cp1251")
    assert rows_of(read(content, encoding="Windows-1251"))[0][0] == "Иванов"


@pytest.mark.parametrize(("name", "encoding"), [("Šťastný", "cp1250"), ("試験、一", "cp932")])
def test_other_code_page_keeps_its_numbers(read, name, encoding):
    rows = rows_of(read(CLEAN.replace("Müller", name).encode(encoding)))
    assert [row[1:] for row in rows] == [row[1:] for row in EXPECTED]


def test_flags_as_words(read):
    trial = read("source,outcome\ncurrent,Yes\ncurrent,N\ncurrent,TRUE\ncurrent,1\n")
    assert rows_of(trial, "beta-binomial") == [(None, "current", "control", 3, 4)]


def test_patients_as_summaries_of_one(read):
    trial = read("study,source,events,n\n" + "A,historical,1,1\nA,historical,0,1\n" * 2000)
    assert rows_of(trial, "beta-binomial") == [("A", "historical", "control", 2000, 4000)]


def test_misspelt_study_column_does_not_pool_the_patients(read):
    trial = read(PATIENTS.replace("study", "Protocol"), columns={"Protocol": "stduy"})
    with pytest.raises(InputError, match="did you mean 'study'"):
        rows_of(trial, "beta-binomial")


def test_both_arms_have_every_category(read):
    rows = [f"current,treatment,{c}\n" for c in "bbaa"] + [f"current,control,{c}\n" for c in "bcab"]
    trial = read("source,arm,outcome\n" + "".join(rows))
    shares = trial.fit("multinomial", "treatment").parameters
    assert [shares[name].mean() for name in "abc"] == pytest.approx([3 / 7, 3 / 7, 1 / 7])
    rule = pp.Success(above=0, probability=0.9, scale="difference")
    table = pp.sensitivity(trial, models={"m": "multinomial"}, discounts=[0], success=rule)
    assert table[0]["estimate"] == pytest.approx(3 / 7 - 2 / 7)


@pytest.mark.parametrize("cell", ["NA", ".", "#N/A", "NaN"])
def test_missing_value_is_not_a_category(read, cell):
    content = f"source,outcome\ncurrent,None\ncurrent,{cell}\n"
    with pytest.raises(InputError, match="row 3, column 'outcome': the value is missing"):
        read(content).fit("multinomial")
    named = read(content, labels={"outcome": {cell: "unknown"}})
    assert list(named.fit("multinomial").parameters) == ["None", "unknown"]


@pytest.mark.parametrize("cell", ["0,125", "12,34.5", "1,2345", "x"])
def test_many_numbers_with_thousands_separators(read, cell):
    values = np.random.default_rng(2).uniform(-1e4, 1e7, 9000).round(2)
    content = "source,outcome\n" + "".join(f'current,"{value:,}"\n' for value in values)
    assert rows_of(read(content), "normal-unknown-variance")[0][3] == pytest.approx(values.mean())
    with pytest.raises(InputError, match=f"row 9002, column 'outcome': '{cell}' is not a number"):
        rows_of(read(f'{content}current,"{cell}"'), "normal-unknown-variance")


def test_accent_far_down_a_file(read):
    content = "study,source,outcome\n" + "A,historical,1\n" * 30_000 + "Étude,current,0\n"
    assert rows_of(read(content.encode("cp1252")), "beta-binomial")[1][0] == "Étude"


@pytest.mark.parametrize("prefix", ["count_", "COUNT_"])
def test_columns_that_name_parameters(read, prefix):
    trial = read(f"id,source,{prefix}mild,{prefix}severe\n7,current,3,5\n")
    assert trial.fit("multinomial").parameters["severe"].mean() == pytest.approx(0.6)


def test_covariate_keeps_its_spelling(read):
    trial = read("Source,Y,x_Age\n" + "".join(f"current,{i % 3},{i}\n" for i in range(9)))
    slope = np.polyfit(range(9), np.arange(9) % 3, 1)[0]
    assert trial.fit("linear").parameters["Age"].mean() == pytest.approx(slope)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ",", "lineterminator": "\r\n"}])
def test_many_patients_agree_with_pandas(read, options):
    rng = np.random.default_rng(1)
    names = np.array([f"A study with a long name, {k}" for k in range(40)] + ["now"])
    frame = pd.DataFrame({"study": rng.choice(names, 30_000), "outcome": rng.normal(size=30_000)})
    frame.loc[[1, 2], "study"] = "rare"  # not among the rows that are sampled for labels
    frame["source"] = np.where(frame.study == "now", "current", "historical")
    groups = frame.groupby("study", sort=False).outcome.agg(["mean", "std", "size"])
    for trial in read(frame.to_csv(**options)), pp.Trial(frame):
        rows = rows_of(trial, "normal-unknown-variance")
        assert [row[0] for row in rows] == [*groups.index.drop("now"), "now"]
        for name, _, _, *data in rows:
            assert data == pytest.approx(list(groups.loc[name]), rel=1e-11)


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.text('ab é,;"\n\t', max_size=12), min_size=2, max_size=2), min_size=1),
    st.sampled_from(",;\t| "),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_cells_are_those_that_the_csv_module_wrote(rows, delimiter, quoting):
    rows = [["current", *row] for row in rows]
    stream = io.StringIO()
    # Between spaces an empty cell exists only in quotes.
    writer = csv.writer(
        stream, delimiter=delimiter, quoting=csv.QUOTE_ALL if delimiter == " " else quoting
    )
    writer.writerows([["source", "study", "notes"], *rows])
    sheet = read_delimited(stream.getvalue().encode(), "utf-8", Vocabulary())
    found = [list(map(value_of, row)) for row in sheet.rows.to_numpy()]
    assert found == [[cell.strip() or None for cell in row] for row in rows]


@settings(max_examples=150)
@given(st.data(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]))
def test_names_survive_their_encoding(data, encoding):
    letters = "aZ9éüñÅøß\u2013µ±€" + ("" if encoding == "cp1252" else "Ж試\u2212≥😀")
    name = data.draw(st.text(letters, min_size=1, max_size=12).map("x".join))
    raw = f"study,source,n\n{name},current,1\n".encode(encoding)
    assert read_delimited(raw, None, Vocabulary()).rows.iloc[0, 0] == name


@settings(max_examples=150)
@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.binary(max_size=4) | st.text(',"\n;. '))
def test_damaged_file_is_read_or_refused(tmp_path_factory, start, length, patch):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    patch, raw = patch if isinstance(patch, bytes) else patch.encode(), CLEAN.encode()
    path.write_bytes(raw[:start] + patch + raw[start + length :])
    try:
        rows = rows_of(pp.Trial(path))
    except InputError:
        return
    assert len(rows) == len(EXPECTED)


def test_trial_is_a_value(read):
    trial = read(CLEAN)
    trial.file.unlink()
    assert rows_of(pickle.loads(pickle.dumps(trial))) == EXPECTED
    assert trial.sha256 == hashlib.sha256(CLEAN.encode()).hexdigest()
    assert re.search(r"trial.csv(?s:.*)001 +current +treatment +1", repr(trial))
    assert trial.has_treatment
    assert [trial.matches(name) for name in ("poisson", "normal")] == [True, False]
    with pytest.raises(AttributeError):
        trial.file = None
    with pytest.raises(InputError, match="unknown arm 'treated'"):
        trial.fit("poisson", arm="treated")


def test_history_alone_gives_a_prior_but_no_fit(read):
    trial = read("source,events,n\nhistorical,8,20\n")
    assert trial.prior("beta-binomial", discount=1).theta.mean() == pytest.approx(9 / 22)
    with pytest.raises(InputError, match="no row whose source is current"):
        trial.fit("beta-binomial")


def test_limits_and_missing_files(read, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    for name, message in ("huge.csv", "limit of 500 MB"), ("none.csv", "No such file"):
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            pp.Trial(tmp_path / name)
    with pytest.raises(InputError, match="limit is 500 studies"):
        read("study,source,outcome\n" + "".join(f"{k},historical,1\n" for k in range(3000)))
    with pytest.raises(InputError, match=r"too many studies .*one row per patient"):
        rows_of(read("source,events,exposure\n" + "current,1,2\n" * 3000))


def test_text_file_needs_no_heavy_library(read):
    script = (
        f"import sys, powerprior; powerprior.Trial({str(read(CLEAN).file)!r}).fit('poisson', "
        "discount=0.5); print({'pyreadstat', 'polars', 'python_calamine'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("library", [pd, pl])
class TestFrames:
    def test_same_as_a_file(self, library):
        rows = [*EXPECTED[:2], (None,) * 5, *EXPECTED[2:]]
        names = " Study", "SOURCE", "arm", "Events", "exposure"
        frame = library.DataFrame(dict(zip(names, zip(*rows, strict=True), strict=True)))
        trial = pp.Trial(frame)
        assert rows_of(pickle.loads(pickle.dumps(trial))) == EXPECTED
        assert (trial.file, trial.sha256) == (None, None)

    def test_history_of_patients(self, library):
        frame = library.DataFrame({"study": [2019, 2020, 2019], "outcome": [True, False, False]})
        studies = pp.PowerPrior("beta-binomial", historical=frame).historical
        assert [(s.study, s.events, s.n) for s in studies] == [("2019", 1, 2), ("2020", 0, 1)]

    @pytest.mark.parametrize(
        ("columns", "message"),
        [
            ({"Source": ["historical", "Current"]}, "source is 'current'"),
            ({"arm": [None, "treatment"]}, "mixes the arms"),
            ({"events": [1, None]}, "row 2, column 'events': the value is missing"),
            ({"events": [True, False]}, "row 1, column 'events': events must be a number"),
            ({"events": [[1], [2]]}, "row 1, column 'events': .* is not a number"),
            ({"events": [1, 9]}, "row 2, column 'events': events must be at most n"),
        ],
    )
    def test_faulty_history(self, library, columns, message):
        frame = library.DataFrame({"events": [1, 2], "n": [5, 5]} | columns)
        with pytest.raises(InputError, match=message):
            pp.PowerPrior("beta-binomial", historical=frame)


def test_decimals_and_missing_dates_in_a_frame():
    frame = pd.DataFrame({"source": "current", "estimate": ["0,5"], "se": [Decimal("1.236")]})
    assert rows_of(pp.Trial(frame, decimal=","), "normal")[0][3:] == (0.5, 1.236)
    frame = pd.DataFrame({"study": pd.to_datetime(["2020-01-01", None]), "outcome": [1, 0]})
    with pytest.raises(InputError, match="row 2, column 'study': the value is missing"):
        pp.PowerPrior("beta-binomial", historical=frame)


def test_pandas_index_extension_types_and_later_edits():
    frame = pd.DataFrame(EXPECTED, columns=HEADER.strip().split(",")).convert_dtypes()
    frame = frame.astype({"source": "category"}).set_index("study")
    for table in frame, frame.reset_index():
        trial = pp.Trial(table)
        table.iloc[0, -1] += 1
        assert rows_of(trial) == EXPECTED
