"""A long file is read in blocks, and gives just what it would give a row at a time."""

import io
import random
from datetime import datetime
from itertools import pairwise
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.readings.columns import Readings
from argand.readings.files import checking
from argand.readings.files.blocks import Block, Unpacker
from argand.readings.files.errors import FileError
from tests.unit.files.opened import Pipe, start
from tests.unit.readings.similar import shown

NAMES = ["vib", "machine", "time", "rpm", "quality", "temp"]
CELLS = [
    "",
    " ",
    "NA",
    "n/a",
    "nan",
    "-inf",
    "1e999",
    "+2",
    " 2 ",
    "2.",
    ".5",
    "1.5",
    "1,5",
    "1_0",
    "0x10",
    "1e3",
    "2-",
]
CELLS += [
    "true",
    "Bad",
    "2 kW",
    "−2",
    "١",
    '"3"',
    '" 3"',
    '""',
    '"a,b"',
    '"a"b',
    'a"b',
    '"open',
    "\ufeff1",
    "\t2",
    "1d3",
]
CELLS += ["Total", "vib", "temp", '"temp"', "p" * 1025, "2026-03-02", "nan(1)", "1 000", "\0", "#group", "1\x015"]
LINES = ["", ",,,,,", ";;;;;", "a,b,c,d,e,f", "a;b;c;d;e;f", ",".join(NAMES), ";".join(NAMES), "1,2", "#datatype,1,,,,"]
LINES += [",machine,other,names,below,this"]
SAMPLED, LATER = 30, 12


def row_of(number, mark):
    time = f"2026-03-02T08:{number // 60 % 60:02}:{number % 60:02}"
    return [f"{number % 7}{mark}", f"p{number % 3}", time, str(1400 + number % 11), "Good", f"{number % 5}{mark}"]


def outcome(pieces, **options):
    try:
        file = start(Pipe(pieces), **options)
        rows = list(file.rows)
    except FileError as error:
        return str(error)
    return [line for line, _ in rows], shown(entry for _, entry in rows), file.notes


def singly():
    """While this lasts, no records are read together."""
    rows = checking._rows
    return patch.object(checking, "_rows", lambda mapping, records, *more: rows(mapping, Unpacker(records), *more))


@settings(max_examples=400)
@given(
    st.sampled_from([(",", ".25"), (",", ""), (";", ",25"), (";", ""), ("\t", ".25")]),
    st.lists(st.tuples(st.integers(0, 3 * LATER - 1), st.integers(0, 5), st.sampled_from(CELLS)), max_size=2),
    st.lists(st.tuples(st.integers(0, 3 * LATER), st.sampled_from(LINES)), max_size=1),
)
def test_a_table_reads_in_blocks_as_it_does_by_the_row(dialect, odd_cells, odd_lines):
    separator, mark = dialect
    rows = [row_of(number, mark) for number in range(SAMPLED + 3 * LATER)]
    for row, place, cell in odd_cells:
        rows[SAMPLED + row][place] = cell
    lines = [separator.join(row) + "\n" for row in [NAMES, *rows]]
    for row, text in odd_lines:
        lines.insert(1 + SAMPLED + row, text + "\n")
    cuts = [0, *range(1 + SAMPLED, len(lines), LATER), len(lines)]
    pieces = ["".join(lines[start:end]).encode() for start, end in pairwise(cuts)]
    by_the_row = outcome(pieces)
    with patch("argand.readings.files.regular_lines.MIN_LINES", 1):
        assert outcome(pieces) == by_the_row


@pytest.mark.parametrize(
    ("header", "row", "odd"),
    [
        ("a,b,note", "1,2,fine", f'1,2,"{"x" * 140_000}"'),
        ("a,b,note", "1,2,fine", "1\x015,2,fine"),
        (",a,b,", ",1,2,", ",a,b,"),
        ("a,b,c", "1,2,3", ",b,other"),
    ],
    ids=["a huge quoted cell", "a control character", "a header with empty ends", "another table"],
)
def test_an_odd_line_in_a_long_block_reads_as_it_does_by_the_row(header, row, odd):
    pieces = ["\n".join(lines).encode() + b"\n" for lines in ([header, *[row] * 1500], [*[row] * 200, odd, row])]
    with patch("argand.readings.files.regular_lines.MIN_LINES", 10**6):
        by_the_row = outcome(pieces)
    assert outcome(pieces) == by_the_row


@settings(max_examples=60)
@given(st.integers(0, 999), st.sampled_from([0, 0.002, 0.3]))
def test_parquet_reads_in_blocks_as_it_does_by_the_row(seed, null_share):
    draw = random.Random(seed)
    rows = [
        {"vib": draw.choice([1.5, float("nan"), float("inf")]), "rpm": number, "on": True, "id": number}
        | {"machine": f"p{number % 3}", "time": datetime(2026, 3, 2, 8, number // 60, number % 60), "axes": [1.0, 2.0]}
        for number in range(100)
    ]
    rows[1:] = [{name: value for name, value in row.items() if draw.random() >= null_share} for row in rows[1:]]
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    with patch.object(checking, "SAMPLE_LINES", 25), patch("argand.readings.files.arrow.MAX_BATCH_ROWS", 25):
        in_blocks = outcome([file.getvalue()])
        with singly():
            assert outcome([file.getvalue()]) == in_blocks


def as_parquet(rows):
    pq.write_table(pa.table(dict(zip("ab", zip(*rows, strict=True), strict=True))), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "written",
    [
        lambda rows: b"a,b\n" + "".join(f"{a},{b}\n" for a, b in rows).encode(),
        lambda rows: b'"a";"key";"b"\n' + "".join(f'{a};"p{n % 3}";{b}\n' for n, (a, b) in enumerate(rows)).encode(),
        lambda rows: "".join(f'{{"a": {a}, "b": {b}}}\n' for a, b in rows).encode(),
        as_parquet,
    ],
    ids=["CSV", "quoted CSV", "JSON Lines", "Parquet"],
)
def test_most_of_a_long_regular_file_stays_columns(written):
    rows = [(number + 0.5, number % 7) for number in range(10_000)]
    parts = list(start(Pipe([written(rows)])).parts)
    assert sum(len(part.lines) for part in parts if isinstance(part, Block) and type(part.contents) is Readings) > 6000
    assert [tuple(reading.values) for _, reading in Unpacker(parts)] == rows
