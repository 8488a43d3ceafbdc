"""How a command's file is cut into batches."""

import os
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import pytest

from argand.cli.files import read_in_batches
from argand.readings.files.settings import FileSettings
from argand.readings.reading import Reading

COUNT, FEWEST, BROKEN_EVERY = 60_000, 16_000, 25_000


@pytest.mark.parametrize("has_broken_rows", [False, True])
def test_a_regular_file_fills_its_batches_and_keeps_its_order(has_broken_rows, tmp_path):
    broken = range(BROKEN_EVERY, COUNT, BROKEN_EVERY) if has_broken_rows else ()
    path, batches = tmp_path / "rows.csv", []
    path.write_text("vib,temp\n" + "".join("1,2,3\n" if row in broken else f"{row}.5,60\n" for row in range(COUNT)))
    with path.open("rb") as file:
        read_in_batches(file, FileSettings(), lambda rows: batches.append(list(rows)), fewest_rows=lambda: FEWEST)
    assert len(batches) > 1 and all(FEWEST <= len(batch) < 2 * FEWEST for batch in batches[:-1])
    found = [(at.line, entry.values[0] if type(entry) is Reading else None) for rows in batches for at, entry in rows]
    assert found == [(row + 2, None if row in broken else row + 0.5) for row in range(COUNT)]


def test_a_pipe_does_not_wait_to_fill_a_batch():
    (reading_end, writing_end), batches = os.pipe(), Queue()
    with os.fdopen(reading_end, "rb") as file, ThreadPoolExecutor() as pool, os.fdopen(writing_end, "wb", 0) as pipe:
        pool.submit(read_in_batches, file, FileSettings(), batches.put, fewest_rows=lambda: FEWEST)
        pipe.write(b"vib,temp\n1.5,60\n")
        assert [list(entry.values) for _, entry in batches.get(timeout=60)] == [[1.5, 60]]
