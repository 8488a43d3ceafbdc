"""The field options work on tables and on lines of messages."""

import json

import pytest

from argand.readings.files.errors import FileError
from argand.readings.formats.standard import encode_reading
from argand.readings.messages import MessageReader
from argand.readings.settings import ReadingSettings
from tests.support import FakeRecord
from tests.unit.files.opened import read

LONG = """asset;tag;value;quality;ts
p7;vib;2,5;Good;1772438400123
p7;rpm;I/O Timeout;Bad;1772438400124
p8;vib;;;1772438401000
p8;rpm;1480;true;1772438401000
p8;vib;3;false;1772438402000
"""
TELEGRAF = {"name": "pump", "tags": {"asset": "p7"}, "fields": {"vib": 2.4, "rpm": 1480}, "timestamp": 1772438400}
INFLUX = "# DML\npump,asset=p7 vib=2.4,rpm=1480i 1772438400000000000\n"


def lines(*messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def meaning(reading):
    return reading.layout, repr(reading.values), reading.key, reading.id, reading.ts, reading.is_partial


def test_options_choose_columns():
    table = "n,at,ts,vib.rms,vib.peak,temp,device\n7,1772438400,5,1,2,3,4\n"
    opened = read(table, feature=("temp", "vib"), time="at", id="n")
    (reading,) = opened.readings
    assert (opened.names, opened.values) == (("temp", "vib.rms", "vib.peak"), [[3, 1, 2]])
    assert (reading.id, reading.key, reading.ts) == ("7", "4", 1772438400000)
    assert read(table, ignore=("vib", "n", "at")).names == ("temp",)


def test_a_chosen_feature_may_have_the_name_of_an_id():
    opened = read("id,a\n1,2\n", feature=("id",))
    assert (opened.values, opened.readings[0].id) == ([[1]], None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"feature": ("c",)}, "--feature 'c' matches no column"),
        ({"id": "c"}, "--id 'c' matches no column"),
        ({"sensor": "at"}, "--value 'value' matches no column"),
        ({"time": "at"}, "'01/02/2026', which cannot be read without guessing"),
        ({"format": "avro"}, "--format avro is for topics"),
        ({"key_header": "a"}, "--key-header is for topics"),
    ],
)
def test_options_that_cannot_apply(options, cause):
    with pytest.raises(FileError, match=cause):
        read("at,a\n01/02/2026,1\n", **options)


def test_day_counts_are_not_taken_for_epoch_seconds():
    table = "ts,a\n46095.333,1\n46095.334,2\n"
    for options in ({}, {"time": "ts"}):
        with pytest.raises(FileError, match="without guessing; give --time-format spreadsheet or epoch"):
            read(table, **options)


def test_one_sensor_a_row():
    opened = read(LONG)
    assert opened.values == [[2.5], [None], [None], [1480], [None]]
    assert [(row.key, *row.layout.names) for row in opened.readings[:2]] == [("p7", "vib"), ("p7", "rpm")]
    assert (opened.readings[0].ts, opened.readings[0].is_partial) == (1772438400123, True)
    assert "Values of the quality 'bad' are unknown, first on line 3." in opened.notes
    renamed = read(LONG.replace("tag;value", "point;pv"), sensor="point", value="pv")
    assert list(map(meaning, renamed.readings)) == list(map(meaning, opened.readings))


@pytest.mark.parametrize("options", [{"feature": ("rpm",)}, {"ignore": ("vib",)}])
def test_options_choose_sensors(options):
    assert read(LONG, **options).lines == [3, 5]


def test_rows_grouped_by_sensor_in_a_pipe_get_a_warning():
    rows = [f"{1772438400 + n},{tag},{n}\n" for tag in ("vib", "rpm") for n in range(5)]
    assert "the time goes back on line 7, where another sensor begins" in read("ts,tag,value\n" + "".join(rows)).notes
    assert "Warning" not in read("ts,tag,value\n" + "".join(sorted(rows))).notes


def test_a_value_beside_another_measurement_is_a_feature():
    assert read("sensor,value,temp\ns1,1,2\n").names == ("value", "temp")


@pytest.mark.parametrize(
    "text",
    [
        lines({"asset": "p7", "ts": "2026-03-02T08:00:00Z", "vib": "2.4", "rpm": 1480, "state": "run"}),
        lines(TELEGRAF),
        lines({"metrics": [TELEGRAF]}),
        lines([TELEGRAF]),
        lines({"schema": {}, "payload": {"op": "c", "after": {"asset": "p7", "ts": 1772438400, **TELEGRAF["fields"]}}}),
        INFLUX,
    ],
)
def test_messages_of_any_shape(text):
    opened = read(text, carry="asset")
    (reading,) = opened.readings
    assert (opened.values, reading.key, reading.ts, reading.carried) == ([[2.4, 1480]], "p7", 1772438400000, "p7")
    assert "Features (2): 'vib', 'rpm'." in opened.notes
    assert "Key: 'asset'." in opened.notes
    assert "Warning" not in opened.notes


def test_bare_arrays_and_batches():
    assert read("[1, 2]\n[null, 4]\n").values == [[1, 2], [None, 4]]
    opened = read(lines([{"a": 1}, {"a": "x"}, {"a": 3}]))
    assert [(row.source.item, *row.values) for row in opened.readings] == [(0, 1), (2, 3)]
    assert opened.rejections[1].item == 1


def test_the_format_can_be_forced():
    opened = read("oops\n" * 3 + INFLUX, format="influx")
    assert (opened.lines, list(opened.rejections)) == ([5], [1, 2, 3])


@pytest.mark.parametrize("text", [LONG, INFLUX, "[1, [2, 3]]\n", "id,device,time,a,b\n1,7,2026-03-02,1.5,\n"])
def test_what_is_fed_reads_back_the_same_with_no_options(text):
    readings = read(text).readings
    _, served = MessageReader(ReadingSettings()).read([FakeRecord(encode_reading(r), timestamp=None) for r in readings])
    assert readings
    assert list(map(meaning, served)) == list(map(meaning, readings))
