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
def test_machines_that_follow_each_other_are_not_pooled(written):
    rows = [{"time": START_S + n % 1500, "pump": "abc"[n // 1500], "level": n, "flow": n % 7} for n in range(4500)]
    with pytest.raises(FileError, match=r"starts again after line 150[01], where 'pump' changes: give --key pump"):
        read_file(written(rows))
    assert {reading.key for reading in read_file(written(rows), key="pump").readings} == set("abc")
    assert {reading.key for reading in read_file(written(rows), ignore=("pump",)).readings} == {None}


@in_both_forms
@pytest.mark.parametrize(
    ("set_back", "changed"), [(range(1500, 1510), range(1500, 1510)), (range(1500, 3000), range(1200, 3000))]
)
def test_a_clock_that_is_set_back_beside_a_state_is_one_machine(written, set_back, changed):
    rows = [
        {"time": START_S + n - 1000 * (n in set_back), "state": "b" if n in changed else "a", "level": n, "flow": n % 7}
        for n in range(3000)
    ]
    assert len(read_file(written(rows)).readings) == 3000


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


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (lambda n: {"time": START_S + n // 3, "unit": f"GT{n % 3}"}, "'unit' tells them apart"),
        (lambda n: {"time": START_S + n // 3, "Store": n % 3}, "'Store' tells them apart"),
        (lambda n: {"time": START_S + n // 600, "meter": f"m{n % 600}"}, "'meter' tells them apart"),
        (lambda n: {"time": START_S + n // 4, "line": "ab"[n % 2], "cell": "xy"[n // 2 % 2]}, "'cell' together"),
    ],
)
def test_whatever_tells_rows_of_one_time_apart_is_named(fields, cause):
    with pytest.raises(FileError, match=cause):
        read_file(as_csv([fields(n) | {"level": n / 7, "flow": n / 3} for n in range(1200)]))


@in_both_forms
def test_a_text_that_takes_turns_beside_a_lone_number_is_not_pooled(written):
    rows = [{"time": START_S + n, "device": "p7", "Item": "abc"[n % 3], "Result": n % 7} for n in range(60)]
    assert len(read_file(written(rows)).readings) == 60  # The text says nothing about this number.
    content = written([row | {"Result": row["Result"] + 100 * ord(row["Item"])} for row in rows])
    with pytest.raises(FileError, match="--sensor Item with --value Result"):
        read_file(content)
    assert read_file(content, sensor="Item", value="Result").names == ("a",)


@pytest.mark.parametrize("cells", ["22,46", "23.53,OK"])
def test_an_extra_cell_does_not_shift_the_columns(cells):
    with pytest.raises(FileError, match="3 cells, but the header has 2"):
        read_file("time,temp\n" + "".join(f"2026-03-02 08:0{n}:00,{cells}\n" for n in range(5)))


@pytest.mark.parametrize(
    ("header", "time_format"),
    [
        ("Date,Time", "%Y-%m-%d,%H.%M.%S"),
        ("Date,Hour", "%Y-%m-%d,%H"),
        ("Year,Month,Day,Time", "%Y,%m,%d,%H:%M"),
        ("TIMESTAMP_START", "%Y%m%d%H%M"),
        ("ts", "%Y%m%d%H%M%S"),
    ],
)
def test_the_time_of_day_is_read_however_it_is_written(header, time_format):
    times = [START + timedelta(hours=n) for n in range(48)]
    found = read_file(f"{header},a\n" + "".join(f"{each.strftime(time_format)},1.5\n" for each in times))
    assert ([each.ts for each in found.readings], found.names) == ([1000 * each.timestamp() for each in times], ("a",))


def test_ten_digits_may_be_an_hour_or_an_epoch():
    with pytest.raises(FileError, match="--time-format %Y%m%d%H or epoch"):
        read_file("timestamp,a\n2026030208,1\n2026030209,2\n")


@pytest.mark.parametrize(
    "content",
    [
        'ts,device,data\n2026-03-02T08:00:00Z,p7,"{""a"": 1, ""b"": 2}"\n',
        "date time a b\n2026-03-02 08:00:00 1 2\n",
        '{"SystemProperties": {"auth": "{\\"scope\\": \\"hub\\"}"}, "Body": "eyJhIjogMSwgImIiOiAyfQ=="}',
    ],
)
def test_measurements_are_found_beside_much_text(content):
    assert read_file(content).values == [[1, 2]]


def test_a_senml_pack_over_several_lines_keeps_its_bases():
    pack = [{"bn": "p7/", "bt": START_S, "n": "a", "v": 1}, {"n": "b", "v": 2}, {"bn": "p8/", "n": "a", "v": 3}]
    found = read_file(json.dumps(pack, indent=1))
    assert [(each.key, each.ts, *each.values) for each in found.readings] == [
        ("p7", 1000 * START_S, 1, 2),
        ("p8", 1000 * START_S, 3),
    ]
