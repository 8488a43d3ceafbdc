import pytest

from argand.readings.files.errors import FileError
from tests.unit.files.opened import read

SAVED_AS = {
    "clean": "temp,rpm\n-1.5,1480\n2.25,1500\n",
    "no last line break": "temp,rpm\n-1.5,1480\n2.25,1500",
    "BOM and CRLF": "\ufefftemp,rpm\r\n-1.5,1480\r\n2.25,1500\r\n",
    "CR": "temp,rpm\r-1.5,1480\r2.25,1500\r",
    "tabs": "temp\trpm\n-1.5\t1480\n2.25\t1500\n",
    "pipes": "temp|rpm\n-1.5|1480\n2.25|1500\n",
    "spaces": " temp   rpm\n -1.5  1480\n 2.25  1500\n",
    "decimal commas": "temp;rpm\n-1,5;1480\n2,25;1500\n",
    "quoted decimal commas": 'temp,rpm\n"-1,5",1480\n"2,25",1500\n',
    "thousands commas": 'temp,rpm\n-1.5,"1,480"\n2.25,"1,500"\n',
    "thousands points": "temp;rpm\n-1,5;1.480\n2,25;1.500\n",
    "typeset": "temp;rpm\n−1,5;1\u202f480\n2,25;1'500\n",
    "ledger brackets": "temp,rpm\n(1.5),1480\n2.25,1500\n",
    "ledger minus": "temp,rpm\n1.5-,1480\n2.25,1500\n",
    "exponents": "temp,rpm\n-15E-1,1.48e+3\n+2.25,1500.\n",
    "quotes and padding": '"temp" , "rpm"\n "-1.5" , 1480 \n2.25,\t1500\n',
    "tab padding": "temp,\trpm\n-1.5,\t1480\n2.25,\t1500\n",
    "blank rows": "\ntemp,rpm\n\n-1.5,1480\n,\n  \n2.25,1500\n,\n",
    "title": "Pump report 2026\n\ntemp,rpm\n-1.5,1480\n2.25,1500\n",
    "title with a comma": "Pumps, hall A\n,\ntemp,rpm\n-1.5,1480\n2.25,1500\n",
    "metadata": "Rate,100\nExported,2026-03-02\ntemp,rpm\n-1.5,1480\n2.25,1500\n",
    "separator hint": "sep=;\ntemp;rpm\n-1.5;1480\n2.25;1500\n",
    "units": "temp,rpm\n°C,1/min\n-1.5,1480\n2.25,1500\n",
    "NumPy": "# temp rpm\n-1.5 1480\n2.25 1500\n",
    "NumPy with commas": "# temp,rpm\n-1.5,1480\n2.25,1500\n",
    "R": '"temp","rpm"\n"1",-1.5,1480\n"2",2.25,1500\n',
    "pandas": ",temp,rpm\n0,-1.5,1480\n1,2.25,1500\n",
    "pandas twice": "Unnamed: 0,temp,rpm\n0,-1.5,1480\n1,2.25,1500\n",
    "trailing separators": "temp,rpm,\n-1.5,1480,\n2.25,1500,,\n",
    "trailing separators on rows": "temp,rpm\n-1.5,1480,\n2.25,1500,\n",
    "remarks": 'temp,note,rpm\n-1.5,"a; b|c, ""d""\nmore",1480\n2.25,5" pipe,1500\n',
    "joined files": "temp,rpm\n-1.5,1480\n\ufefftemp,rpm\n2.25,1500\n",
    "ids and elapsed time": "time,sensor_id,temp,rpm\n0.0,7,-1.5,1480\n0.5,7,2.25,1500\n",
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(text):
    opened = read(text)
    assert opened.rejections == {}
    assert opened.names == ("temp", "rpm")
    assert opened.values == [[-1.5, 1480], [2.25, 1500]]


def test_lines_are_physical_lines():
    assert read('Title\n\na,note,b\n1,"x\n\ny",2\n\n3,z,4\n').lines == [4, 8]


def test_skipped_lines_are_noted():
    notes = read("Pump report\ntemp,rpm\n°C,1/min\n1,2\n").notes
    assert "'Pump report'" in notes
    assert "line 3: a row of units" in notes


@pytest.mark.parametrize("text", ["1.5,2\n3,4\n", "1,5;2\n3;4\n", "1.5,2,,\n3,4,,\n", "Title\n1.5,2\n3,4\n"])
def test_columns_with_no_header_are_numbered(text):
    opened = read(text)
    assert opened.names == ("column_1", "column_2")
    assert opened.values == [[1.5, 2], [3, 4]]


def test_numbers_as_names():
    assert read("400,410\n1,2\n", header="yes").names == ("400", "410")
    assert read(",0,1\n0,5,6\n1,7,8\n").values == [[5, 6], [7, 8]]
    assert read("0,1\n0.5,6\n").values == [[0.5, 6]]
    assert read("0,1\n0.5,6\n", header="no").values == [[0, 1], [0.5, 6]]


def test_one_column():
    assert read("Title\ntemp\n1.5\n2\n").values == [[1.5], [2]]
    assert read("temp\n1,5\n2,25\n", decimal="comma").values == [[1.5], [2.25]]
    with pytest.raises(FileError, match=r"line 2: '1,5' .*--decimal comma"):
        read("temp\n1,5\n2,25\n")


def test_duplicate_names_keep_every_column():
    opened = read("a,a,a_2\n1,2,3\n")
    assert opened.names == ("a", "a_2", "a_2_2")
    assert opened.values == [[1, 2, 3]]


@pytest.mark.parametrize("unknown", ["", " ", "NA", "n/a", "NULL", "#N/A", "-"])
def test_unknown_values(unknown):
    assert read(f"a,b\n1,{unknown}\n3,4\n").values == [[1, None], [3, 4]]


def test_true_and_false():
    assert read("a,on\n1,TRUE\n2,false\n").values == [[1, 1], [2, 0]]


BAD_ROWS = [
    ("x,y,z", "no_features", "no feature values"),
    ('5,"6,5",7', "bad_field", "--decimal"),
    ("5,6", "malformed", "2 cell"),
    ("5,6,7,8", "malformed", "4 cell"),
    ('5,"6,7', "malformed", "quote"),
    ('5,"6"1,7', "malformed", "quote"),
    ("NA,NA,NA", "no_features", "no feature values"),
    ("\0\0\0", "malformed", "1 cell"),
]


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize(("bad", "kind", "reason"), BAD_ROWS)
def test_a_bad_row_costs_only_itself(position, bad, kind, reason):
    rows = ["1.5,2,3", "4,5.5,6"]
    rows.insert(position, bad)
    opened = read("\n".join(["a,b,c", *rows, ""]))
    assert opened.names == ("a", "b", "c")
    assert opened.values == [[1.5, 2, 3], [4, 5.5, 6]]
    assert list(opened.rejections) == [position + 2]
    assert opened.rejections[position + 2].kind == kind
    assert reason in opened.rejections[position + 2].reason


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("bad", ["nan", "-Inf", "1e999", "oops", "1_0"])
def test_a_bad_cell_is_unknown_in_any_row(position, bad):
    rows, values = ["1.5,2,3", "4,5.5,6"], [[1.5, 2, 3], [4, 5.5, 6]]
    rows.insert(position, f"5,{bad},7")
    values.insert(position, [5, None, 7])
    assert read("\n".join(["a,b,c", *rows, ""])).values == values


def test_a_total_is_not_a_reading():
    opened = read("key,a,b\np1,1,2\np2,3,4\nTotal,4,6\n")
    assert opened.values == [[1, 2], [3, 4]]
    assert list(opened.rejections) == [4]


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_a_number_with_two_meanings_needs_the_option(cell, point, comma):
    text = f"a;b\n7;{cell}\n"
    with pytest.raises(FileError, match=f"line 2: '{cell}' is {point} with --decimal point and {comma} with"):
        read(text)
    assert read(text, decimal="point").values == [[7, point]]
    assert read(text, decimal="comma").values == [[7, comma]]


def test_the_decimal_mark_may_show_late():
    opened = read("a;b\n1;2\n", "1,234;2\n", "1,5;2\n", "1,234;2\n")
    assert opened.values == [[1, 2], [1.5, 2], [1.234, 2]]
    assert "--decimal" in opened.rejections[3].reason


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no row with a number"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 2 has 4 cells, but the header has 2"),
        ("id,time\n1,2\n", "none of the columns is a feature"),
    ],
)
def test_a_file_with_nothing_to_read_says_why(text, message):
    with pytest.raises(FileError, match=message):
        read(text)


@pytest.mark.parametrize("header", ["", "time,a,b\n"])
@pytest.mark.parametrize("cell", ["N/A", "ERR"])
def test_a_first_row_with_no_numbers_is_rejected_and_not_taken_for_names_or_units(header, cell):
    opened = read(f"{header}2026-03-13,{cell},{cell}\n2026-03-14,1,2\n2026-03-15,3,4\n")
    assert opened.values == [[1, 2], [3, 4]]
    assert list(opened.rejections) == [2 if header else 1]
