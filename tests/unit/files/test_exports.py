"""Files are read as historians, loggers and spreadsheets save them."""

import io
import json
from datetime import datetime
from uuid import UUID

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from argand.readings.files.errors import FileError
from tests.support import blobs, json_lines, run_argand
from tests.unit.files.opened import read

START_MS = 1_773_446_400_000  # 14 March 2026
ROWS = [(f"2026-03-14T00:00:{n:02}Z", *row) for n, row in enumerate(blobs(30, 3).tolist())]
WIDE = "ts,a,b,c\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
PAIRS = [(time, name, value) for time, *values in ROWS for name, value in zip("abc", values, strict=True)]


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Serial number", 1234])
    sheet = book.create_sheet("data")
    for row in [("ts", "a", "b", "c"), *((datetime.fromisoformat(time[:-1]), *values) for time, *values in ROWS)]:
        sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


EXPORTS = {
    "other order": "c,ts,b,a\n" + "".join(f"{c},{time},{b},{a}\n" for time, a, b, c in ROWS),
    "wincc": "VarName;TimeString;VarValue;Validity\n$RT_OFF$;14.03.2026 00:00:00;0;2\n"
    + "".join(f"{name};14.03.2026 {time[11:19]};{str(value).replace('.', ',')};1\n" for time, name, value in PAIRS),
    "grouped by sensor": "TagName,Time,Value\n"
    + "".join(f"{n},{t},{v}\n" for t, n, v in sorted(PAIRS, key=lambda p: p[1])),
    "influxdb": "".join(
        "#group,false,false,false,false,true\n#datatype,string,long,dateTime:RFC3339,double,string\n#default,_result,,,,\n"
        ",result,table,_time,_value,_field\n"
        + "".join(f",,{table},{t},{v},{n}\n" for t, n, v in PAIRS if n == name)
        + "\n"
        for table, name in enumerate("abc")
    ),
    "logger": '"TOA5","Site","CR1000","1111"\n"TIMESTAMP","RECORD","a","b","c"\n'
    '"TS","RN","mm/s","C","rpm"\n"","","Avg","Avg","Avg"\n'
    + "".join(f'"{time}",{n},{a},{b},{c}\n' for n, (time, a, b, c) in enumerate(ROWS)),
    "logger with a whole first line": '"TOA5","12","CR1000","1111","Std.32","CPU:a.CR1","1234","Table1"\n'
    '"TIMESTAMP","a","b","c"\n"TS","Volts","Volts","Volts"\n"","Smp","Avg","Avg"\n' + WIDE.partition("\n")[2],
    "hobo": '"Plot Title: 20"\n"#","Date Time, GMT-05:00","a","b","c"\n'
    + "".join(f"{n},03/13/26 07:{time[14:19]} PM,{a},{b},{c}\n" for n, (time, a, b, c) in enumerate(ROWS)),
    "pi": "Tag Name,Timestamp,Value,Status,Questionable\n" + "".join(f"{n},{t},{v},0,False\n" for t, n, v in PAIRS),
    "units": "ts,a,b,c\n" + "".join(f"{time},{a} mm/s,{b} °C,{c}%\n" for time, a, b, c in ROWS),
    "short years": "Time,a,b,c\n" + "".join(f"03/14/26 {time[11:19]},{a},{b},{c}\n" for time, a, b, c in ROWS),
    "day counts": "Time,a,b,c\n"
    + "".join(f"{46095 + n / 86400:.8f},{a},{b},{c}\n" for n, (_, a, b, c) in enumerate(ROWS)),
    "json array": json.dumps([dict(zip(("ts", *"abc"), row, strict=True)) for row in ROWS], indent=2),
    "workbook": workbook(),
}


def mapped(path, content, *options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    done = run_argand("map", path, *options)
    assert "rejected 0." in done.stderr and "Features (3): 'a', 'b', 'c'." in done.stderr, done.stderr
    return [[each[name] for name in ("ts", "re", "im", "map")] for each in json_lines(done.stdout)]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("wide") / "file", WIDE)


@pytest.mark.parametrize("name", EXPORTS)
def test_it_gives_the_results_of_a_clean_table(name, expected, tmp_path):
    assert mapped(tmp_path / "file", EXPORTS[name]) == expected


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_another_encoding_is_read_when_named_and_refused_when_not(encoding):
    content = "Temp °C,rpm\n1,2\n".encode(encoding)
    assert read(content, encoding=encoding).names == ("Temp °C", "rpm")
    with pytest.raises(FileError, match="give --encoding"):
        read(content)


def test_a_day_count_names_the_option_that_settles_it():
    table = "Date,a\n46095,1\n"
    assert read(table).readings[0].ts is None and "--time-format" in read(table).notes
    assert read(table, time_format="spreadsheet").readings[0].ts == START_MS


@pytest.mark.parametrize("time_format", ["%d/%m/%y", "dmy"])
def test_a_date_in_doubt_is_settled_by_the_option(time_format):
    assert read("Date,a\n14/03/26,1\n", time_format=time_format).readings[0].ts == START_MS


@pytest.mark.parametrize("content", ["what,value\n" + "a,1\nb,2\n" * 3, '{"name": "a", "value": 1}\n'])
def test_names_that_could_be_machines_or_sensors_stop_the_file(content):
    with pytest.raises(FileError, match=r"give --key (\w+) or --sensor \1"):
        read(content)


def test_a_bad_cell_costs_only_itself():
    assert read("a,b,on\n1,NaN,ON\n2,5,off\n#VALUE!,inf,On\n4,Err,OFF\n").values == [
        [1, None, 1],
        [2, 5, 0],
        [None, None, 1],
        [4, None, 0],
    ]


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)], ids=str)
def test_parquet_with_an_endless_time_and_a_uuid(kind):
    times = [pa.array(counts, pa.timestamp("us")) for counts in ([START_MS * 1000], [2**63 - 1])]
    columns = {"ts": times[0], "valid_to": times[1], "device": pa.array([UUID(int=7).bytes], kind), "a": [1.5]}
    pq.write_table(pa.table(columns), file := io.BytesIO())
    (reading,) = read(file.getvalue()).readings
    assert (reading.ts, reading.key, reading.values.tolist()) == (START_MS, str(UUID(int=7)), [1.5])


@pytest.mark.parametrize(
    ("columns", "cells"), [("_value,_field,_measurement,sensor", "2.4,vib,pump"), ("vib,_measurement,id", "2.4,pump")]
)
def test_influxdb_gives_each_series_its_machine_and_each_row_its_time(columns, cells):
    rows = "".join(f",,{n},2026-01-01T00:00:00Z,2026-03-14T00:00:00Z,{cells},p{n}\n" for n in range(2))
    readings = read(f",result,table,_start,_time,{columns}\n{rows}").readings
    assert [(each.key, each.ts, each.layout.names) for each in readings] == [
        (key, START_MS, ("vib",)) for key in ("pump,p0", "pump,p1")
    ]


def test_ignitions_table_has_a_column_for_each_type():
    opened = read("tagid,intvalue,floatvalue,dataintegrity\n1,,2.4,192\n2,1480,,192\n2,0,,0\n")
    assert [each.layout.names for each in opened.readings] == [("1",), ("2",), ("2",)]
    assert opened.values == [[2.4], [1480], [None]]


def test_numbered_sensors_are_not_pooled():
    with pytest.raises(FileError, match="give --key 'Sensor ID' or --sensor 'Sensor ID'"):
        read("Sensor ID,value\n" + "1,2.4\n2,1480\n" * 2)


@pytest.mark.parametrize(
    "content",
    [
        "power,gap\n950 W,2 m\n1.5 kW,500 mm\n",
        '{"power": "950 W", "gap": "2 m"}\n{"power": "1.5 kW", "gap": "500 mm"}\n',
    ],
)
def test_a_sensor_keeps_its_first_unit(content):
    done = run_argand("map", "-", "--with-values", input=content)
    values = [json.loads(line)["values"] for line in done.stdout.splitlines()]
    assert values == [{"power": 950, "gap": 2}, {"power": 1500, "gap": 0.5}]


def test_nan_in_a_json_array_costs_only_itself():
    assert read('[\n{"a": N', 'aN, "b": 1},\n{"a": 2, "b": -Inf', "inity}\n]").values == [[None, 1], [2, None]]


def test_peek_and_map_warn_of_a_lost_time_and_a_lost_decimal(tmp_path):
    (path := tmp_path / "file").write_text('{"timestamp": "22 of March", "temp": "CeQ=", "a": 1}\n')
    peeked, told = run_argand("peek", path).stdout, run_argand("map", path).stderr
    assert all(remedy in text for remedy in ("--time-format", "decimal.handling.mode") for text in (peeked, told))
