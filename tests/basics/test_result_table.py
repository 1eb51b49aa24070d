import csv
import io
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from powerprior.basics.result_table import ResultTable
from powerprior.errors import InputError

TABLE = ResultTable.of(
    "example",
    [{"label": "<b>&", "value": np.float64(-1 / 3), "met": np.True_}, {"label": "b", "kept": 7}],
    title="<i>",
    notes=["<script>"],
    hidden=["kept"],
)


def test_rows_and_columns():
    assert TABLE["value"] == (-1 / 3, None)
    assert TABLE[-1] == {"label": "b", "value": None, "met": None, "kept": 7}
    assert TABLE.to_pandas().shape == (2, 4)
    with pytest.raises(InputError, match="Did you mean 'value'"):
        TABLE["valeu"]


def test_printing_rounds_and_hides():
    assert str(TABLE).splitlines()[2:4] == ["label    value  met", "<b>&   -0.3333  yes"]
    long = ResultTable.of("example", [{"row": row} for row in range(500)])
    assert (len(repr(long).splitlines()), len(str(long).splitlines())) == (62, 501)


def test_text_stays_text_in_a_page():
    page = TABLE._repr_html_()
    assert "&lt;b&gt;&amp;" in page
    assert not any(tag in page for tag in ("<b>", "<i>", "<script>"))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1"])
def test_text_stays_text_in_a_spreadsheet(text):
    saved = ResultTable.of("example", [{text: text, "value": -1.5}]).to_csv()
    assert list(csv.reader(io.StringIO(saved))) == [[f"'{text}", "value"], [f"'{text}", "-1.5"]]


@given(st.floats(allow_nan=False))
def test_numbers_are_saved_in_full(value):
    table = ResultTable.of("example", [{"value": value}])
    assert float(table.to_csv().split()[1]) == value
    assert float(json.loads(table.to_json())["rows"][0]["value"]) == value


def test_saving(tmp_path):
    ResultTable.of("example", [{"value": math.nan}]).to_json(tmp_path / "table.json")
    assert json.loads((tmp_path / "table.json").read_text())["rows"] == [{"value": None}]
    with pytest.raises(InputError, match="cannot write"):
        TABLE.to_csv(tmp_path / "missing" / "table.csv")
