"""The example's SQL, on records made by hand. tests/kafka/test_database.py runs the whole of it."""

import json
from itertools import count
from types import SimpleNamespace

import duckdb
import pytest

from argand.engine import wire
from examples.database.database import SCHEMA, connect, store


class Database:
    def __init__(self, file):
        self.file, self.offsets = str(file), count()
        with connect(self.file) as database:
            database.execute(SCHEMA)

    def record(self, hour, mode, suffix="", **fields):
        message = {"key": "p1", "map": "a", "ts": int(hour * 3_600_000), "cluster": mode, "mode": mode} | fields
        offset, value = next(self.offsets), json.dumps(message).encode()
        return SimpleNamespace(topic=f"out{suffix}", partition=0, offset=offset, timestamp=offset, value=value)

    def store(self, *records):
        store(self.file, "out", records)

    def add(self, hour, mode, **fields):
        self.store(self.record(hour, mode, **fields))

    def query(self, sql="FROM run_hours"):
        with connect(self.file, read_only=True) as database:
            return database.execute(sql).fetchall()


@pytest.fixture
def database(tmp_path):
    return Database(tmp_path / "plant.duckdb")


@pytest.mark.parametrize(
    ("table", "message"), [("results", wire.Result), ("modes", wire.ModeChange), ("alerts", wire.Alert)]
)
def test_each_field_has_a_column(database, table, message):
    assert {row[0] for row in database.query(f"DESCRIBE {table}")} == {*message.model_fields, "published"}


def test_a_batch_that_fails_leaves_nothing_and_one_that_is_repeated_adds_nothing(database):
    first, second, broken = database.record(0, 1), database.record(1, 1), database.record(1, 1, ".alerts")
    broken.value = b"{"
    with pytest.raises(duckdb.Error):
        database.store(first, broken)
    assert database.query("FROM results") == database.query("FROM offsets") == []
    for batch in ([first], [first, second], [first], [second]):
        database.store(*batch)
    assert database.query("SELECT hour(ts) FROM results ORDER BY ts") == [(0,), (1,)]


def test_merged_clusters_count_under_their_last_heir_within_their_map(database):
    def change(event, cluster, other):
        return {"event": event, "cluster": cluster, "other": other}

    database.store(
        database.record(0, 1),
        database.record(1, 2, cluster_changes=[change("merged", 1, 2)]),
        database.record(2, 3, cluster_changes=[change("split", 4, 3), change("merged", 2, 3)]),
        database.record(3, 4, cluster_changes=[change("retired", 4, None)]),
        database.record(4, 3, cluster_name="loaded"),
        *(database.record(hour, 1, map="b") for hour in (5, 6)),
    )
    assert database.query() == [("p1", "a", 3, "loaded", 3), ("p1", "a", 4, None, 1), ("p1", "b", 1, None, 1)]


def test_the_name_last_published_holds_whatever_the_time_of_its_reading(database):
    database.store(*(database.record(hour, 1, cluster_name="old") for hour in (5, 6)))
    database.add(0, 1, key="p2", cluster_name="new")
    assert database.query() == [("p1", "a", 1, "new", 1)]
    database.add(7, None, suffix=".modes", left=1, left_name=None)
    assert database.query() == [("p1", "a", 1, None, 1)]


def test_a_result_that_is_marked_late_adds_no_hours(database):
    database.store(*(database.record(hour, 1) for hour in (5, 6)), database.record(4, 1, late=True))
    assert database.query() == [("p1", "a", 1, None, 1)]


@pytest.mark.parametrize("key", ["p1", None])
def test_readings_out_of_order_and_short_gaps_count_and_an_outage_does_not(database, key):
    database.store(*(database.record(hour, 1, key=key) for hour in (0, 2, 1, 3, 3, 10, 500, 501)))
    assert database.query() == [(key, "a", 1, None, 11)]
