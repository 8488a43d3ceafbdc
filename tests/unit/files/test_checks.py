"""A plan is checked against the data, and a file that does not fit it is refused with the remedy."""

import base64
import json
from datetime import UTC, datetime, timedelta

import pytest

from argand.readings.files.documents import MAX_VALUE_LENGTH
from argand.readings.files.errors import FileError
from tests.support import run_argand
from tests.unit.files.opened import read_file

START = datetime(2026, 3, 2, 8, tzinfo=UTC)
START_S = int(START.timestamp())


def as_csv(rows):
    return "\n".join([",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]) + "\n"


def as_json_lines(rows):
    return "\n".join(map(json.dumps, rows)) + "\n"


in_both_forms = pytest.mark.parametrize("written", [as_csv, as_json_lines])


@in_both_forms
def test_rows_that_share_their_times_are_not_pooled(written):
    content = written([{"time": START_S + n // 3, "site": "abc"[n % 3], "level": n, "flow": n % 7} for n in range(60)])
    with pytest.raises(FileError, match="rows share their times, and 'site' tells them apart: give --key site"):
        read_file(content)
    assert {reading.key for reading in read_file(content, key="site").readings} == set("abc")
    assert {reading.key for reading in read_file(content, ignore=("site",)).readings} == {None}


@in_both_forms
def test_a_fast_logger_with_coarse_times_and_a_state_is_one_machine(written):
    rows = [{"time": START_S + n // 10, "state": "abc"[n // 25], "level": n, "flow": n % 7} for n in range(60)]
    assert len(read_file(written(rows)).readings) == 60


@in_both_forms
def test_a_flag_is_not_mapped_in_place_of_measurements_that_cannot_be_read(written):
    rows = [{"ok": n % 2, "data": base64.b64encode(bytes([n, 7, n, 9])).decode()} for n in range(40)]
    with pytest.raises(FileError, match="only 'ok' can be read, and not the changing values in 'data'"):
        read_file(written(rows))
    assert len(read_file(written(rows), feature=("ok",)).readings) == 40


@in_both_forms
@pytest.mark.parametrize("time_format", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_the_order_of_a_date_may_show_only_after_the_first_rows(written, time_format):
    times = [START + timedelta(seconds=20 * n) for n in range(3000)]
    readings = read_file(written([{"time": each.strftime(time_format), "a": 1} for each in times])).readings
    assert [each.ts for each in readings] == [int(each.timestamp()) // 60 * 60_000 for each in times]


def test_a_number_with_a_decimal_comma_in_a_message_is_no_time():
    assert read_file('{"temp": "12,5", "rpm": 1480}').readings[0].ts is None


@in_both_forms
def test_a_no_break_space_is_no_part_of_a_key(written):
    rows = [{"asset": key, "vib": 1} for key in ("p 7", "p 7\u00a0", "\u00a0p\u00a07")]
    assert {reading.key for reading in read_file(written(rows)).readings} == {"p 7"}


def test_a_column_named_like_a_switch_does_not_cost_the_header():
    assert read_file("vib,rpm,on\nNA,1480,True\n2,1480,False\n3,1480,True\n").names == ("vib", "rpm", "on")


@pytest.mark.parametrize("options", [{}, {"feature": ("vib",)}])
def test_a_chosen_feature_is_looked_for_in_each_timed_row(options):
    message = {"device": "p7", "data": [{"ts": START_S + n, "vib": n} for n in range(3)]}
    found = read_file(json.dumps(message), **options)
    assert ({each.key for each in found.readings}, found.names, found.values) == ({"p7"}, ("vib",), [[0], [1], [2]])


@pytest.mark.parametrize("indent", [None, 1])
def test_the_rows_of_a_long_document_are_read_as_they_come(indent):
    rows = [{"ts": START_S + n, "vib": n, "note": "x" * 1000} for n in range(MAX_VALUE_LENGTH // 900)]
    found = read_file(json.dumps({"device": "p7", "count": len(rows), "result": {}, "rows": rows}, indent=indent))
    assert [(each.key, each.ts // 1000, *each.values) for each in found.readings] == [
        ("p7", row["ts"], row["vib"]) for row in rows
    ]


def test_a_long_document_with_no_rows_is_refused():
    with pytest.raises(FileError, match="not a list of rows"):
        read_file(json.dumps({"vib": [1.5] * (MAX_VALUE_LENGTH // 4)}))


def test_rows_out_of_order_get_a_warning_on_a_plain_run(tmp_path):
    minutes = [*range(1500, 3000), *range(1500)]
    (path := tmp_path / "rows.csv").write_text(as_csv([{"time": START_S + 60 * n, "a": n % 7} for n in minutes]))
    assert "Sort the file by time" in run_argand("map", path).stderr
