import io
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils import get_column_letter
from python_calamine import CalamineWorkbook

from argand.readings.files.errors import FileError
from tests.support import json_lines, run_argand
from tests.unit.files.opened import read


def xlsx(cells):
    book = openpyxl.Workbook()
    book.create_sheet("empty")
    for address, value in cells.items():
        book.active[address] = value
    book.save(file := io.BytesIO())
    return file.getvalue()


TABLE = {"A1": "a", "B1": "b"} | {f"{column}{row}": row + 0.5 for column in "AB" for row in range(2, 32)}


@pytest.mark.parametrize("stray", ["XFD1048576", "XFD1"])
def test_a_stray_cell_does_not_cost_the_table(tmp_path, stray):
    (tmp_path / "book.xlsx").write_bytes(xlsx(TABLE | {stray: "note"}))
    done = run_argand("map", tmp_path / "book.xlsx")
    assert done.returncode == 0
    assert [result["source"]["line"] for result in json_lines(done.stdout)] == list(range(2, 32))


def test_rows_keep_their_numbers_and_columns_their_names():
    opened = read(xlsx({"B3": 1.5, "C3": 2, "B4": 2.5, "C4": 3, "B900": 3.5, "C900": 4}))
    assert (opened.names, opened.lines) == (("column_1", "column_2", "column_3"), [3, 4, 900])
    assert opened.values == [[None, 1.5, 2], [None, 2.5, 3], [None, 3.5, 4]]


@given(st.sets(st.tuples(st.integers(1, 1_048_576), st.integers(1, 16_384)), min_size=1, max_size=8))
def test_closing_gaps_keeps_every_cell_in_its_row_and_in_order(places):
    from argand.readings.files.workbook import MAX_GAP, _close_gaps, _rows

    content, numbers = _close_gaps(xlsx({f"{get_column_letter(c)}{r}": f"{r} {c}" for r, c in places}))
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0, load_merged_cells=False)
    assert max(sheet.end) < len(places) * (MAX_GAP + 1)
    found = [(numbers.get(n, n), j, cell) for n, row in _rows(sheet) for j, cell in enumerate(row) if cell]
    assert [(row, cell) for row, _, cell in found] == [(r, f"{r} {c}") for r, c in sorted(places)]
    assert len({(j, cell.split()[1]) for _, j, cell in found}) == len({c for _, c in places})


def test_a_stray_cell_that_cannot_be_moved_is_named_as_the_cause():
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    gap = '<table:table-cell table:number-columns-repeated="25"/>'
    with zipfile.ZipFile(file := io.BytesIO(), "w") as ods:
        ods.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        ods.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        ods.writestr(
            "content.xml",
            f'<office:document-content><table:table table:name="data"><table:table-row>{cell}</table:table-row>'
            '<table:table-row table:number-rows-repeated="1048574"><table:table-cell/></table:table-row>'
            f"<table:table-row>{gap}{cell}</table:table-row></table:table></office:document-content>",
        )
    with pytest.raises(FileError, match="stray cell"):
        read(file.getvalue())


@pytest.mark.parametrize("content", [xlsx(TABLE)[:900], b"\xd0\xcf\x11\xe0" + bytes(2000)], ids=["xlsx", "xls"])
def test_a_damaged_workbook_is_refused(content):
    with pytest.raises(FileError, match="not a workbook that can be read"):
        read(content)
