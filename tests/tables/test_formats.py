"""SAS, Parquet and R's write.table, and long columns of numbers."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import powerprior as pp
from powerprior.errors import InputError
from powerprior.tables import files
from support import ROOT

ADTTE = pd.DataFrame(
    {"study": ["001", "001", "NA"], "AVAL": [3.5, 0, 12], "CNSR": [0.0, 1, 0], "note": "é"}
)
WRITERS = {
    "v5.xpt": lambda frame, path: pyreadstat.write_xport(frame, path, file_format_version=5),
    "v8.xpt": pyreadstat.write_xport,
    "a.sas7bdat": pyreadstat.write_sas7bdat,
    "a.parquet": pd.DataFrame.to_parquet,
}


def history(path, **options):
    trial = pp.Trial(historical=path, columns={"AVAL": "time"}, **options)
    return [(s.study, s.events, s.exposure) for s in trial.studies("exponential", "historical")]


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    def path(frame=ADTTE):
        WRITERS[request.param](frame, str(tmp_path / request.param))
        return tmp_path / request.param

    return path


def test_zero_is_zero_and_text_is_text(saved):
    assert history(saved()) == [("001", 1, 3.5), ("NA", 1, 12)]


def test_missing_value_is_named(saved):
    with pytest.raises(InputError, match="row 2, column 'CNSR': the value is missing"):
        history(saved(ADTTE.assign(CNSR=[0, np.nan, 0])))


def test_date_is_not_a_time(saved):
    dates = ADTTE.assign(AVAL=pd.to_datetime(["2020-01-01"] * 3))
    with pytest.raises(InputError, match=r"column 'AVAL': '2020-01-01.*' is not a number"):
        history(saved(dates))


@pytest.mark.parametrize("share", [0.3, 0.99])
def test_file_that_is_cut_short(saved, share):
    path = saved()
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=r"cut short|file that can be read"):
        history(path)


def test_missing_library_names_its_extra(saved, monkeypatch):
    path = saved()
    for name in "pyreadstat", "pyarrow.parquet":
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=r"pip install 'powerprior\[(sas|parquet)\]'"):
        history(path)


def test_transport_file_of_two_data_sets_or_another_encoding(tmp_path):
    path = tmp_path / "a.xpt"
    WRITERS["v5.xpt"](ADTTE, path)
    raw = path.read_bytes()
    path.write_bytes(raw + raw[240:])
    with pytest.raises(InputError, match="several data sets"):
        history(path)
    path.write_bytes(raw.replace(b"NA ", b"\xc9A "))
    with pytest.raises(InputError, match="--encoding"):
        history(path)
    assert history(path, encoding="cp1252")[1][0] == "ÉA"


def test_parquet_limit(tmp_path, monkeypatch):
    ADTTE.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(files, "MOST_CELLS", 11)
    with pytest.raises(InputError, match="limit of 11 cells"):
        history(tmp_path / "a.parquet")


def test_manuals_adam_files_hold_what_it_says():
    """By pandas' own reader, whose 0 is 5e-79."""
    folder = ROOT / "docs" / "examples"
    where = {"PARAMCD": "OS", "TRTP": "Placebo"}
    for name in "adtte-phase2.xpt", "adtte-phase3.xpt":
        rows = pd.read_sas(folder / name, encoding="ascii").query("PARAMCD=='OS' & TRTP=='Placebo'")
        expected = Path(name).stem, (rows.CNSR < 0.5).sum(), rows.AVAL.sum()
        assert history(folder / name, where=where) == [expected]


@pytest.mark.parametrize(
    "content",
    [
        '"study" "events" "n" / "1" "A, 2019" 8 20 / "2" "001" 3 11',
        '"study" "events" "n" / "7" "A, 2019" 8 20 / "b" "001" 3 11',
        '"study" "events" "n" / "A, 2019" 8 20 / "001" 3 11',
        '"study","events","n" / "5","A, 2019",8,20 / "9","001",3,11',
        '"","study","events","n" / "1","A, 2019",8,20 / "2","001",3,11',
        "study\tevents\tn / 1\tA, 2019\t8\t20 / 2\t001\t3\t11",
        '  study     events  n / "A, 2019"    8 20 /   001          3 11  ',
        'The source of each study and arm /  / study,events,n / "A, 2019",8,20 / 001,3,11',
    ],
)
def test_write_table(write, content):
    studies = pp.Trial(historical=write(content)).studies("beta-binomial", "historical")
    assert [(s.study, s.events, s.n) for s in studies] == [("A, 2019", 8, 20), ("001", 3, 11)]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("outcome / 236.5 / 100", {}),
        ("Blood pressure / outcome / 236.5 / 100", {}),
        ('"outcome" / "1" 236.5 / "2" 100', {}),
        ('"outcome" / "1",236.5 / "2",100', {}),
        ("outcome / 236,5 / 100,0", {"decimal": ","}),
    ],
)
def test_single_column(write, content, options):
    (study,) = pp.Trial(current=write(content), **options).studies("normal", "current")
    assert study.estimate == 168.25


def test_decimal_commas_are_not_row_names(write):
    with pytest.raises(InputError, match="--decimal ,"):
        pp.Trial(current=write("outcome / 1,5 / 2,5"))


def test_names_stay_text_in_a_long_run_of_digits(write):
    """pandas reads in pieces, and here some hold nothing but 001 or 1."""
    rows = ["study,outcome", *["First,1"] * 200, *["001,0"] * 600_000, *["1,0"] * 600_000]
    studies = pp.Trial(historical=write("\n".join(rows))).studies("beta-binomial", "historical")
    assert [(s.study, s.n) for s in studies] == [("First", 200), ("001", 600_000), ("1", 600_000)]


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize(
    ("last", "value"),
    [
        ("0.00000000000000000001234567", 1.234567e-20),
        ("1 236.5", 1236.5),
        ("", "row 502, column 'outcome': the value is missing"),
        ("NA", "row 502, column 'outcome': 'NA' is not a number"),
        ("TRUE", "row 502, column 'outcome': outcome must be a number"),
        ("inf", "row 502, column 'outcome': 'inf' is not a number"),
        ("1x236", "row 502, column 'outcome': .* could be 1.236 or 1236"),
    ],
)
def test_odd_cell_below_many_plain_numbers(write, mark, last, value):
    other, numbers = ",."[mark == ","], np.random.default_rng(0).normal(size=500).tolist()
    cells = [cell.replace(".", mark).replace("x", other) for cell in [*map(repr, numbers), last]]
    rows = (f"{cell};{'1' if k < 500 else '001'}" for k, cell in enumerate(cells))
    trial = pp.Trial(historical=write("\n".join(["outcome;study", *rows])))
    model = pp.model("normal", sigma=1)
    if isinstance(value, str):
        with pytest.raises(InputError, match=value):
            trial.studies(model, "historical")
    else:
        many, one = trial.studies(model, "historical")
        assert many.estimate == pytest.approx(np.mean(numbers), rel=1e-14)
        assert (one.study, one.estimate) == ("001", value)
