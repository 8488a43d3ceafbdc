"""Only some files are put in time order, and holding rows back changes none of the rows."""

import gzip
import io
import json
import random
import tracemalloc

import pytest

from argand.readings.files import sorting
from argand.readings.files.errors import FileError
from argand.readings.files.opening import open_readings
from argand.readings.files.settings import FileSettings
from argand.readings.reading import Reading
from tests.unit.files.opened import Pipe, read, spool, start

START, DAY = 1_772_409_600, 1440  # A row is a key and a minute.


def run(key, first, last):
    return [(key, minute) for minute in range(first, last)]


def by_time(*runs):
    return sorted((row for rows in runs for row in rows), key=lambda row: row[1])


def day_by_day(*runs):
    return sorted(by_time(*runs), key=lambda row: (row[1] // DAY, row[0]))


def with_time(rows, place, minute):
    return [*rows[:place], (rows[place][0], minute), *rows[place + 1 :]]


def table(rows):
    lines = [f"{START + 60 * minute},{key},{minute % 7}\n" for key, minute in rows]
    return ("ts,key,vib\n" + "".join(lines)).encode()


def as_file(pipe, carry=None, **options):
    return open_readings(io.BufferedReader(pipe), FileSettings(), spool, carry, can_wait=True, **options)


A, B, C, KEYLESS = run("a", 0, 3000), run("b", 0, 3000), run("c", 0, 3000), run("", 0, 3000)
TURNS = by_time(A, B, C)
GROUPED = {
    "whole": A + B + C,
    "the second starts when the first has ended": A + run("b", 3000, 4000) + run("c", 3500, 3600),
    "the last ends before the first starts": run("a", 5000, 8000) + B,
    "a machine with one row comes first": [("z", 0), *A, *B],
    "a machine with one row comes last": [*A, ("b", 5)],
    "a wrong time where they meet": with_time(A, 2999, -9000) + with_time(B, 0, 900_000),
    "in opposite directions": A[::-1] + run("b", 100, 2900),
    "day by day": day_by_day(A, B, C),
    "day by day, and the first key starts on the last day": day_by_day(run("a", 2900, 3000), B),
    "day by day, from the last minute of a day": day_by_day(*(run(f"m{n}", DAY - 1, DAY + 5) for n in range(1200))),
    "many short days": sorted(by_time(A, B), key=lambda row: (row[1] // 4, row[0])),
}
NEWEST_FIRST = {
    "no keys": KEYLESS[::-1],
    "no keys, and a wrong first time": with_time(KEYLESS[::-1], 0, -9000),
    "no keys, and each time many times over": by_time(*[KEYLESS[:5]] * 1100)[::-1],
    "one machine": A[::-1],
    "machines in turn": TURNS[::-1],
    "within each group": A[::-1] + B[::-1],
}
ARRIVALS = {
    "in time order": TURNS,
    "no keys, and a backfill": KEYLESS[:100] + KEYLESS[160:300] + KEYLESS[100:160] + KEYLESS[300:],
    "no keys, and late rows first": KEYLESS[:9][::-1] + KEYLESS[9:],
    "one machine, and a backfill": A[:1000] + A[1060:2000] + A[1000:1060] + A[2000:],
    "one machine, and a clock that is set back": A + A,
    "a clock that is ahead": [(key, minute + 480 * (key == "a")) for key, minute in TURNS],
    "a clock that is ahead, and three rows a scan": [
        (key, minute + 480 * (key == "a")) for key, minute in TURNS for _ in range(3)
    ],
    "a machine joins late with a slow clock": A[:2000] + [(k, m - 480 * (k == "b")) for k, m in TURNS[6000:]],
    "a machine joins with a backfill": A[:2000] + B[:2000] + TURNS[6000:],
    "one late row of another machine": [*A[:2000], ("b", 5), *A[2000:]],
    "a fast machine that is ahead of a slow one": [(k, m + 480 * (k == "a")) for k, m in by_time(A, B[::60])],
    "one follows another, with a wrong last time": with_time(A, 2999, 900_000) + run("b", 3000, 4000),
    "one follows another, with a wrong first time": A + with_time(run("b", 3000, 4000), 0, -9000),
    "keys that come once, some late": [(f"k{n}", n - 30 * (n % 9 == 0)) for n in range(2000)],
}


@pytest.fixture(autouse=True)
def small_runs(monkeypatch):
    """These make even a small file spill, and be merged in several passes."""
    monkeypatch.setattr(sorting, "RUN_BYTES", 100_000)
    monkeypatch.setattr(sorting, "FAN_IN", 3)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [pytest.param(rows, "grouped by machine", id=name) for name, rows in GROUPED.items()]
    + [pytest.param(rows, "newest first", id=name) for name, rows in NEWEST_FIRST.items()],
)
def test_a_file_is_sorted_and_a_pipe_is_warned_of(rows, cause):
    file, pipe = as_file(Pipe([table(rows)])), read(table(rows))
    assert [line.line - 2 for line, _ in file.rows] == sorted(range(len(rows)), key=lambda n: rows[n][1])
    assert f"Sorted by time, as its rows were {cause}." in file.notes
    assert pipe.lines == sorted(pipe.lines) and f"Warning: the rows are {cause}" in pipe.notes


@pytest.mark.parametrize("name", ARRIVALS)
def test_rows_in_order_of_arrival_stay_so(name):
    file, pipe = as_file(Pipe([table(ARRIVALS[name])])), read(table(ARRIVALS[name]))
    assert [entry for _, entry in file.rows] == pipe.readings and pipe.lines == sorted(pipe.lines)
    assert "Sorted" not in "".join(file.notes) and "the rows are" not in pipe.notes


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (table(TURNS), {}),
        (table(KEYLESS), {}),
        (b"key,vib\n" + b"a,1\n" * 3000, {}),
        (table(A + B), {"is_sample": True}),
    ],
    ids=["keys", "no keys", "no times", "a sample"],
)
def test_only_the_start_of_a_file_is_waited_for(content, options):
    pipe = Pipe(content.splitlines(keepends=True))
    next(as_file(pipe, **options).rows)
    assert pipe.taken < 1100


def test_every_kind_of_row_comes_back_as_it_went_in():
    def messages(key):
        for n in range(400):
            reading = {"key": key, "ts": START + n, "id": n, "vib": n / 3, "label": f"l{n}"}
            yield from (reading, [reading, reading | {"temp": 1}, 5], {"key": key, "vib": 1}, "text")

    def described(rows):
        return [(line, entry if isinstance(entry, Reading) else vars(entry)) for line, entry in rows]

    content = "\n".join(json.dumps(each) for key in "ab" for each in messages(key)).encode()
    rows, expected = list(as_file(Pipe([content]), "label").rows), list(start(Pipe([content]), "label").rows)
    assert [line.line for line, _ in rows[:12]] == [1, 2, 2, 2, 3, 4, 1601, 1602, 1602, 1602, 1603, 1604]
    assert described(sorted(rows, key=lambda row: row[0].line)) == described(expected)
    assert rows[0][1].layout is expected[0][1].layout


def test_rows_with_one_sensor_each_are_sorted_if_newest_first_but_not_for_the_order_within_a_scan():
    lines = [f"{START + 60 * n - tag},t{tag},{n}\n" for n in range(20) for tag in range(6)]
    assert as_file(Pipe(["".join(["ts,tag,value\n", *lines]).encode()])).ordering.sorted_from is None
    assert as_file(Pipe(["".join(["ts,tag,value\n", *lines[::-1]]).encode()])).ordering.sorted_from == "newest first"


def test_the_rows_before_damage_are_sorted_and_handed_on():
    times = []
    with pytest.raises(FileError, match="cut short"):
        times.extend(entry.ts for _, entry in as_file(Pipe([gzip.compress(table(A + B))[:-8]])).rows)
    assert len(times) == 6000 and times == sorted(times)


def test_a_temporary_folder_that_cannot_be_used_is_told(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(FileError, match="see TMPDIR"):
        as_file(Pipe([table(A + B)]))


def test_the_memory_of_a_sort_does_not_grow_with_its_input():
    def peak(count):
        tracemalloc.start()
        try:
            sort, draw, last, seen = sorting.ExternalSort(), random.Random(0), -1, 0
            for _ in range(count // 100):
                sort.add([(draw.random(), draw.randbytes(200)) for _ in range(100)], 20_000)
            for value, _ in sort.merged():
                assert value > last
                last, seen = value, seen + 1
            assert seen == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20_000) < 1.5 * peak(2000)
