"""xlsx workbooks."""

import datetime
import re
import zipfile

import openpyxl
import pytest

import powerprior as pp
from powerprior.errors import InputError
from powerprior.tables import workbook as reader

ROWS = [
    [None, "A title"],
    [],
    [None, "Study", "Source ", "Arm", "events", "n", "share"],
    [None, "001", "historical", "control", 8, 20, "=E4/F4"],
    [None, 2019, "historical", "control", " 3", 11.0, "#N/A"],
    [],
    [None, "NA", "current", "control", 4, 10],
]
EXPECTED = [("001", 8, 20), ("2019", 3, 11)]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.title = "Read me"
    book.active["A1"] = "The data are on the next sheet"
    book.create_sheet("Empty")
    sheet = book.create_sheet("Data")
    for row in ROWS:
        sheet.append(row)
    return book


@pytest.fixture
def history(book, tmp_path):
    def read(edit=None, **options):
        path = tmp_path / "trial.xlsx"
        book.save(path)
        if edit:
            with zipfile.ZipFile(path) as archive:
                parts = {name: archive.read(name) for name in archive.namelist()}
            with zipfile.ZipFile(path, "w") as archive:
                for name, part in parts.items():
                    archive.writestr(name, edit(part.replace(b"<v></v>", b"<v />")))
        studies = pp.Trial(path, **options).studies("beta-binomial", "historical")
        return [(study.study, study.events, study.n) for study in studies]

    return read


def test_the_one_sheet_with_a_table_is_read(history):
    assert history() == EXPECTED


def test_several_tables_need_a_choice(book, history):
    book.copy_worksheet(book["Data"])["E4"] = 9
    with pytest.raises(InputError, match=r"\['Data', 'Data Copy'\]; choose one with --sheet"):
        history()
    assert history(sheet="data copy")[0] == ("001", 9, 20)
    with pytest.raises(InputError, match=r"unknown sheet 'Date'\. Did you mean 'Data'"):
        history(sheet="Date")
    with pytest.raises(InputError, match="sheet 'Empty': it is empty"):
        history(sheet="Empty")


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ("E5", "=1+2", "row 5, column 'events': it holds a formula without a saved value"),
        ("D5", "=D4", "row 5, column 'Arm': it holds a formula"),
        ("C9", "=C4", "row 9, column 'Source': it holds a formula"),
        ("D5", "#REF!", "row 5, column 'Arm': it holds a spreadsheet error"),
        ("E5", datetime.date(2020, 3, 11), "row 5, column 'events': '2020-03-11.*not a number"),
        ("E5", True, "row 5, column 'events': events must be a number"),
        ("F5", "1,236", "row 5, column 'n': '1,236' could be"),
        ("B9", "* a footnote", "row 9, column 'Source': the value is missing"),
    ],
)
def test_faulty_cell_is_named(book, history, cell, value, message):
    book["Data"][cell] = value
    with pytest.raises(InputError, match=f"sheet 'Data': {message}"):
        history()


def test_formula_counts_only_with_a_computed_value(book, history):
    book["Data"]["E5"] = "=1+2"
    assert history(lambda xml: xml.replace(b"<v />", b"<v>3</v>")) == EXPECTED
    with pytest.raises(InputError, match="formula without a saved value"):
        history(lambda xml: xml.replace(b"<v />", b"<v>0</v>"))
    computed = history(lambda xml: xml.replace(b"<v />", b"<v>0</v>").replace(b"fullCalcOn", b"x"))
    assert computed[1] == ("2019", 0, 11)


def test_merged_label_holds_for_each_row(book, history):
    book["Data"]["D4"] = "treatment"
    book["Data"].merge_cells("D4:D5")
    assert history() == []


def test_merged_number_is_a_label_but_not_data(book, history):
    book["Data"]["D4"] = 1
    book["Data"].merge_cells("D4:D5")
    assert history(labels={"arm": {1: "treatment"}}) == []
    book["Data"].merge_cells("F4:F5")
    with pytest.raises(InputError, match="row 5, column 'n': it holds a number that is merged"):
        history(labels={"arm": {1: "treatment"}})


def test_damaged_workbook(history):
    with pytest.raises(InputError, match="not an xlsx workbook that can be read"):
        history(lambda xml: xml[:-40])


def test_limits(book, history, monkeypatch):
    book["Data"]["XFD99999"] = "stray"
    with pytest.raises(InputError, match="spans more than the limit"):
        history()
    monkeypatch.setattr(reader, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        history()


def prefixed(xml):
    """A sheet as ClosedXML writes it, with a prefix on each tag."""
    if b"<worksheet" not in xml:
        return xml
    return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")


def without_places(xml):
    return re.sub(rb'<c r="\w+"', b"<c", xml)


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ("D5", "#N/A", "row 5, column 'Arm': it holds a spreadsheet error"),
        ("D5", "=D4", "row 5, column 'Arm': it holds a formula"),
        ("XFD99999", "stray", "spans more than the limit"),
    ],
)
def test_prefixed_xml_hides_nothing(book, history, cell, value, message):
    assert history(prefixed) == EXPECTED
    book["Data"][cell] = value
    with pytest.raises(InputError, match=message):
        history(prefixed)


def test_cells_that_do_not_state_their_place(book, history):
    book["Data"].delete_cols(1)
    assert history(without_places) == EXPECTED
    book["Data"]["C5"] = "=C4"
    with pytest.raises(InputError, match="row 5, column 'Arm': it holds a formula"):
        history(without_places)


def test_sheet_without_a_source_column(book, tmp_path):
    book["Data"].delete_cols(3)
    book.save(tmp_path / "old.xlsx")
    studies = pp.Trial(historical=tmp_path / "old.xlsx").studies("beta-binomial", "historical")
    assert [study.n for study in studies] == [20, 11, 10]
