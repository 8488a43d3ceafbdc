import gzip
import io
import math
import random
import subprocess
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from argand.readings.files.errors import FileError
from tests.support import ARGAND, blobs, json_lines, run_argand, without_origin, write_csv
from tests.unit.files.opened import read


def parquet(columns, metadata=None, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns, metadata=metadata), file, **options)
    return file.getvalue()


def test_types():
    opened = read(
        parquet(
            {
                "asset": pa.array(["p7", "p8"]).dictionary_encode(),
                "when": pa.array([1772438400123456789, None], pa.timestamp("ns", "Europe/Berlin")),
                "id": [Decimal(7), Decimal(8)],
                "vib": [{"rms": 2.5, "unit": None}, None],
                "bands": [[1.0, math.nan], [3.0, 4.0]],
                "temp": [Decimal("61.5"), None],
                "on": [True, False],
                "state": [None, "idle"],
                "extra": pa.array([[("a", 5)], []], pa.map_(pa.string(), pa.int8())),
            }
        )
    )
    assert [(row.key, row.ts, row.id) for row in opened.readings] == [("p7", 1772438400123, 7), ("p8", None, 8)]
    assert opened.names == ("vib.rms", "bands.0", "bands.1", "temp", "on", "extra.a")
    assert opened.values == [[2.5, 1, None, 61.5, 1, 5], [3, 4, None, 0]]
    assert "Time: 'when'." in opened.notes


def test_a_date_is_a_time():
    assert read(parquet({"day": [date(2026, 3, 2)], "a": [1]})).readings[0].ts == 1772409600000


@pytest.mark.parametrize("index", ["__index_level_0__", "sample"])
def test_the_index_of_pandas_is_left_out(index):
    opened = read(parquet({"a": [1.5], index: [9]}, {"pandas": f'{{"index_columns": ["{index}"]}}'}))
    assert (opened.names, "Warning" in opened.notes) == (("a",), False)


def test_row_groups_gzip_and_pieces():
    packed = parquet({"a": list(range(3000))}, row_group_size=700)
    for pieces in ([packed[:2], packed[2:4], packed[4:]], [gzip.compress(packed)]):
        opened = read(*pieces)
        assert (opened.values, opened.lines) == ([[n] for n in range(3000)], list(range(1, 3001)))


def test_a_table_may_begin_with_the_magic():
    assert read("PAR1,PAR2\n1,2\n").names == ("PAR1", "PAR2")


def test_damage_is_told_in_one_line():
    whole, chance, failures = parquet({"a": [1.5, 2.5], "b": ["x", "y"], "c": [[1], [2]]}), random.Random(0), 0
    with pytest.raises(FileError, match="damaged or cut short"):
        read(whole[:-20])
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[chance.randrange(5, len(whole))] = chance.randrange(256)
        try:
            read(bytes(damaged))
        except FileError as error:
            assert str(error).isprintable()
            failures += 1
    assert failures


def test_a_file_and_a_pipe_map_as_the_same_table_does(tmp_path):
    rows = blobs(50)
    path = tmp_path / "rows"
    path.write_bytes(parquet({f"s{n}": column for n, column in enumerate(rows.T)}))
    from_file = run_argand("map", path).stdout
    piped = subprocess.run([*ARGAND, "map", "-"], input=gzip.compress(path.read_bytes()), capture_output=True)
    from_table = run_argand("map", write_csv(tmp_path / "rows.csv", rows)).stdout
    assert piped.stdout.decode() == from_file
    assert len(without_origin(json_lines(from_file))) == 50
    assert without_origin(json_lines(from_file)) == without_origin(json_lines(from_table))
