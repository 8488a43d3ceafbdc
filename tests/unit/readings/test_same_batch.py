"""The same readings make the same batch in every format."""

import asyncio
import csv
import io
import json
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.kafka.decoding import Decoding
from argand.kafka.settings import RegistrySettings
from argand.readings.batch import Batch
from argand.readings.messages import MessageReader
from argand.readings.settings import ReadingSettings
from argand.readings.times import EPOCH
from tests import protobuf
from tests.registry import MockRegistry, record_of
from tests.support import FakeRecord
from tests.unit.files.opened import read_file

# Each has the name of the key, that of the time, and whether machines have numbers for names.
SPELLINGS = [("asset", "ts", False), ("Device", "Timestamp", False), ("Machine", "eventTime", True)]
FLOATS = st.floats(-1e12, 1e12)
ROWS = st.lists(
    st.tuples(
        st.integers(0, 3), FLOATS, st.none() | FLOATS, st.integers(-(2**31), 2**31), st.booleans(), st.integers(0, 999)
    ),
    min_size=1,
    max_size=8,
)


@pytest.fixture(scope="module")
def registry():
    with MockRegistry() as registry:
        yield registry


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_parquet(rows):
    schema = pa.Table.from_pylist([rows[0] | {"temp": 0.0}]).schema
    pq.write_table(pa.Table.from_pylist(rows, schema), file := io.BytesIO())
    return file.getvalue()


def from_topic(decoding, messages):
    records = [FakeRecord(message) for message in messages]
    asyncio.run(decoding.prepare(records))
    return MessageReader(decoding.fields, decoding.decode).read(records)[1]


@pytest.mark.parametrize(("key", "time", "is_numbered"), SPELLINGS)
def test_every_format_gives_the_same_batch(registry, tmp_path, key, time, is_numbered):
    source = f"""syntax = "proto3"; import "google/protobuf/timestamp.proto";
        message Row {{
            {"int32" if is_numbered else "string"} {key} = 1; google.protobuf.Timestamp {time} = 2;
            double vib = 3; optional double temp = 4; int64 rpm = 5; bool on = 6; int32 seq = 7; string note = 8;
        }}"""
    (set_file := tmp_path / "set").write_bytes(protobuf.descriptor_set(row=source))
    labels = {key: "int" if is_numbered else "string", time: {"type": "long", "logicalType": "timestamp-millis"}}
    schema = record_of(
        **labels, vib="double", temp=["null", "double"], rpm="long", on="boolean", seq="int", note="string"
    )
    in_json = Decoding(ReadingSettings(), RegistrySettings())
    in_avro = Decoding(ReadingSettings(format="avro"), RegistrySettings(schema_registry=registry.url))
    in_protobuf = Decoding(ReadingSettings(format="protobuf"), RegistrySettings(descriptor_set=set_file))

    @settings(max_examples=25, deadline=None)
    @given(ROWS)
    def check(drawn):
        times = [1_772_438_400_000 + 1000 * place + each[-1] for place, each in enumerate(drawn)]
        rows = [
            {key: machine if is_numbered else f"p{machine}", time: EPOCH + timedelta(milliseconds=ms)}
            | {"vib": vib, "temp": temp, "rpm": rpm, "on": on, "seq": 7, "note": "all well"}
            for ms, (machine, vib, temp, rpm, on, _) in zip(times, drawn, strict=True)
        ]
        lines = [json.dumps(row, default=lambda moment: moment.isoformat()) for row in rows]
        row_class = protobuf.classes(row=source)["Row"]
        for name, readings in {
            "CSV": read_file(as_csv(rows)).readings,
            "JSON Lines": read_file("\n".join(lines)).readings,
            "Parquet": read_file(as_parquet(rows)).readings,
            "JSON": from_topic(in_json, map(str.encode, lines)),
            "Avro": from_topic(in_avro, registry.serialize(schema, rows)),
            "Protobuf": from_topic(in_protobuf, [row_class(**row).SerializeToString() for row in rows]),
        }.items():
            batch = Batch.of(readings)
            assert batch.sole_layout().names == ("vib", "temp", "rpm", "on"), name
            assert (batch.keys.tolist(), batch.timestamps()) == ([str(row[key]) for row in rows], times), name
            np.testing.assert_array_equal(batch.cells, np.array([each[1:5] for each in drawn], float).ravel(), name)

    check()
