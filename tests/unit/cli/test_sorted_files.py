"""A file that is grouped by machine, or newest first, scores as the same rows do in time order."""

import json
import re
import signal
import subprocess

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import ARGAND, json_lines, run_argand
from tests.unit.cli.test_report import data_in

START = 1_772_409_600


def plant(minutes):
    """Three pumps start at different times. The first has a fault, and the second falls silent for a while."""
    random, rows = np.random.default_rng(0), []
    for minute in range(minutes):
        for number in range(3):
            vib, temp = random.normal([2 + 3 * (number == 0 and 1500 <= minute < 1600), 60], 0.1).round(3).tolist()
            if minute >= 200 * (2 - number) and not (number == 1 and 1200 <= minute < 1400):
                ts = START + 60 * minute + number
                rows.append({"id": f"r{len(rows)}", "ts": ts, "key": f"p{number}", "vib": vib, "temp": temp})
    return rows


ROWS = plant(2000)
ORDERS = {
    "grouped": lambda row: row["key"],
    "day by day": lambda row: (row["ts"] // 86_400, row["key"]),
    "newest first": lambda row: -row["ts"],
    "grouped and newest first": lambda row: (row["key"], -row["ts"]),
}


def write(path, rows, kind="csv"):
    cells = [list(rows[0]), *(list(row.values()) for row in rows)]
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif kind == "workbook":
        book = openpyxl.Workbook()
        for row in cells:
            book.active.append(row)
        book.save(path)
    else:
        lines = map(json.dumps, rows) if kind == "json" else (",".join(map(str, row)) for row in cells)
        path.write_text("\n".join(lines) + "\n")
    return path


def without_lines(text):
    """An incident's name ends in a digest of the line on which it opened."""
    return re.sub(r'-[0-9a-f]{8}"', '"', re.sub(r'"line": ?\d+', '"line":0', text))


def score(folder, rows, kind="csv", *options):
    """Return all that a run leaves, with its checkpoint judged by how it maps later rows, and then its summary."""
    alerts, report, checkpoint = folder / "alerts", folder / "report.html", folder / "checkpoint"
    outputs = ["--alerts", alerts, "--report", report, "--checkpoint", checkpoint]
    done = run_argand("map", write(folder / "rows", rows, kind), *outputs, *options, check=True)
    results = json_lines(without_lines(done.stdout))
    assert [result["id"] for result in results] == [row["id"] for row in rows]
    later = run_argand("map", write(folder / "later", plant(2100)[len(ROWS) :]), "--checkpoint", checkpoint, check=True)
    shown = {name: part for name, part in data_in(report).items() if name != "about"}  # That says how it was read.
    texts = [without_lines(text) for text in (alerts.read_text(), json.dumps(shown))]
    return [{result["id"]: result for result in results}, *texts, later.stdout], done.stderr


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    outputs, summary = score(tmp_path_factory.mktemp("sorted"), ROWS)
    assert {alert["key"] for alert in json_lines(outputs[1])} == {"p0", "p1"} and "Sorted" not in summary
    return outputs


@pytest.mark.parametrize(("order", "kind"), list(zip(ORDERS, ["csv", "json", "parquet", "workbook"], strict=True)))
def test_it_scores_as_in_time_order_and_is_printed_in_its_own(order, kind, expected, tmp_path):
    outputs, summary = score(tmp_path, sorted(ROWS, key=ORDERS[order]), kind)
    assert [found == wanted for found, wanted in zip(outputs, expected, strict=True)] == [True] * 4
    assert "Sorted by time, as its rows were " in summary


def test_every_pass_is_sorted(tmp_path):
    def mapped(rows):
        done = run_argand("map", write(tmp_path / "rows", rows), "--passes", 2, check=True)
        return sorted(without_lines(done.stdout).splitlines())

    assert mapped(sorted(ROWS, key=ORDERS["grouped"])) == mapped(ROWS)


def test_the_items_of_a_batch_are_printed_in_their_own_order(tmp_path):
    rows = ROWS[::-1][:300]
    done = run_argand("map", write(tmp_path / "rows", [{"metrics": rows[:150]}, {"metrics": rows[150:]}], "json"))
    assert [result["id"] for result in json_lines(done.stdout)] == [row["id"] for row in rows]
    assert "Sorted by time" in done.stderr


def test_a_pipe_is_mapped_as_it_comes_with_a_warning(tmp_path):
    done = run_argand("map", "-", input=write(tmp_path / "rows", sorted(ROWS, key=ORDERS["grouped"])).read_text())
    assert "Warning: the rows are grouped by machine" in done.stderr and "Sorted" not in done.stderr


def test_after_a_stop_signal_the_checkpoint_has_learned_just_what_was_printed(tmp_path):
    rows, stopped, whole = plant(60_000), tmp_path / "stopped", tmp_path / "whole"
    path = write(tmp_path / "rows", sorted(rows, key=ORDERS["grouped"]))
    command = [*ARGAND, "map", path, "--checkpoint", stopped]
    with (
        (tmp_path / "results").open("w") as results,
        subprocess.Popen(command, stdout=results, stderr=subprocess.PIPE) as process,
    ):
        assert b"alarm opened" in process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        assert b"Saved the checkpoint" in process.stderr.read()
    printed = [result["id"] for result in json_lines((tmp_path / "results").read_text())]
    learned, later = rows[: len(printed)], write(tmp_path / "later", rows[len(printed) :][:300])
    assert printed and printed == [row["id"] for row in sorted(learned, key=ORDERS["grouped"])]
    run_argand("map", write(path, learned), "--checkpoint", whole, check=True)
    first, second = (run_argand("map", later, "--checkpoint", each, check=True).stdout for each in (stopped, whole))
    assert first == second


def test_peek_reads_only_the_start_of_a_grouped_file(tmp_path):
    path = write(tmp_path / "rows", sorted(ROWS, key=ORDERS["grouped"]))
    assert "Keys (1): 'p0' (1,000)." in run_argand("peek", path).stdout
