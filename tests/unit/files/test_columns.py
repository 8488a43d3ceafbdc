import pytest

from argand.readings.files.errors import FileError
from tests.unit.files.opened import read, read_file

MARCH_13_AT_14 = 1773410400000  # 2026-03-13T14:00:00Z


def test_id_key_and_time_are_not_features():
    opened = read("ID,Key,Timestamp,state,a\n007, p1 ,2026-03-13T14:00:00Z,idle,1.5\n,,,run,2\n")
    assert [(row.id, row.key, row.ts) for row in opened.readings] == [("007", "p1", MARCH_13_AT_14), (None, None, None)]
    assert opened.values == [[1.5], [2]]
    assert opened.notes.splitlines() == [
        "Features (1): 'a'.",
        "Time: 'Timestamp'.",
        "Key: 'Key'.",
        "Id: 'ID'.",
        "Left out (text): 'state'.",
    ]


def test_options_name_the_key_and_what_to_ignore():
    opened = read("pump,key,ts,a,Label\n7,8,1,1.5,0\n", key="pump", ignore=("label", "ts"))
    assert (opened.readings[0].key, opened.readings[0].ts, opened.names) == ("7", None, ("a",))
    assert "Left out (ignored): 'ts', 'Label'." in opened.notes


@pytest.mark.parametrize("options", [{"key": "c"}, {"ignore": ("a", "c")}])
def test_an_option_that_matches_no_column_lists_them(options):
    with pytest.raises(FileError, match="'c' matches no column; the columns are 'a', 'b'"):
        read("a,b\n1,2\n", **options)


def test_one_number_does_not_make_a_feature_of_text():
    assert read("a,state\n1,5\n2,ok\n3,ok\n").names == ("a",)


def test_a_repeated_fault_code_does_not_make_text_of_a_feature():
    opened = read("a,b\n1,ERR\n2,ERR\n3,ERR\n4,1.5\n5,2.5\n")
    assert opened.values == [[1, None], [2, None], [3, None], [4, 1.5], [5, 2.5]]


def test_a_column_that_starts_empty_takes_numbers_and_bears_remarks():
    opened = read("a,late,note\n1,,\n", "2,5,oiled\n3,oops,\n")
    assert opened.values == [[1, None, None], [2, 5, None], [3, None, None]]


def test_a_live_column_misjudged_as_text_is_reported():
    assert "'b' was left out as text, but has a number on line 3" in read("a,b\n1,oops\n", "2,3\n").notes


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-13 14:00:00",
        "2026-03-13T15:00:00+01:00",
        "2026-03-13 14:00:00 UTC",
        "2026/03/13 14:00",
        "13.03.2026 14:00:00,000",
        "13/03/2026 14:00",
        "3/13/2026 2:00:00 PM",
        "13-Mar-2026 14:00",
        "March 13, 2026 2:00 pm",
        "1773410400",
        "1773410400,0",
        "1773410400000",
    ],
)
def test_times(time):
    assert read(f"time;a\n{time};1\n").readings[0].ts == MARCH_13_AT_14


def test_a_date_beside_a_time_of_day():
    opened = read("Date,Time,a\n13/03/2026,14:00:00,1\n")
    assert (opened.readings[0].ts, opened.names) == (MARCH_13_AT_14, ("a",))


def test_one_date_shows_the_order_for_the_others():
    times = [reading.ts for reading in read("when,a\n12/03/2026 14:00,1\n13/03/2026 14:00,2\n").readings]
    assert times == [MARCH_13_AT_14 - 86_400_000, MARCH_13_AT_14]


@pytest.mark.parametrize(("time", "orders"), [("01/02/2026", "dmy or mdy"), ("13/03/26", "dmy or ymd")])
def test_a_date_that_can_be_read_in_two_ways_stops_the_file(time, orders):
    with pytest.raises(FileError, match=f"'time' has '{time}'.* --time-format {orders}, or --ignore time"):
        read(f"time,a\n{time},1\n")


def test_a_date_that_reads_the_same_in_either_order_stops_only_a_pipe_that_may_bring_others():
    table = "time,a\n01/01/2026,1\n"
    assert read_file(table).readings[0].ts == 1_767_225_600_000
    with pytest.raises(FileError, match="--time-format dmy or mdy"):
        read(table)


@pytest.mark.parametrize("time", ["46094.5", "20260313", "14:00:00"])
def test_a_time_that_takes_guessing_is_left_out(time):
    opened = read(f"time,a\n{time},1\n")
    assert (opened.readings[0].ts, opened.names) == (None, ("a",))
    assert "without guessing" in opened.notes


def test_a_bad_time_costs_its_row():
    opened = read("time,a\nsoon,1\n2026-03-13,2\n2026-03-14,3\n")
    assert opened.values == [[2], [3]]
    assert "'soon'" in opened.rejections[2].reason


def table(width):
    return ",".join(f"f{index}" for index in range(width)) + "\n" + ",".join(["1"] * width) + "\n"


def test_the_limit_on_columns():
    assert read(table(4097), ignore=("f0",)).values == [[1] * 4096]
    for width in (4097, 50_000):
        with pytest.raises(FileError, match=f"{width} .*limit.* 4096"):
            read(table(width))
