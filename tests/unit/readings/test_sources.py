import json
import math
import sys
from functools import partial
from io import BytesIO

import fastavro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.engine.engine import Engine
from argand.engine.results import Result, encode, encode_rejection
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal
from argand.model.settings import ModelSettings
from argand.readings.formats.avro import decode_avro, read_schema
from argand.readings.formats.influx import decode_influx
from argand.readings.messages import MessageReader, decode_json
from argand.readings.reading import Offset, Rejected
from argand.readings.settings import ReadingSettings
from argand.telemetry.stats import ServiceStats
from tests.registry import record_of
from tests.support import FakeRecord, blobs

EIGHT = 1772438400000
NESTED = {"pump": "p7", "ts": "2026-03-02T08:00:00Z", "vib": {"rms": 2.4}, "temp": "61.5", "on": True}
TELEGRAF = {"name": "pump", "tags": {"asset": "p7"}, "fields": {"vib": 2.4, "rpm": 1480}, "timestamp": 1772438400}
LINE = b"pump,asset=p7 vib=2.4,rpm=1480i 1772438400000000000"
PIECE = {"asset": "p7", "tag": "vib", "value": 2.4, "quality": "Good", "ts": EIGHT + 123}
ROW = {"id": 4, "asset": "p7", "vib": 2.4, "rpm": 1480}
SCHEMA = {"type": "struct", "optional": False, "version": 1}
CHANGE = {"op": "u", "ts_ms": EIGHT, "source": {"lsn": 91}, "before": ROW | {"vib": 9}, "after": ROW}


def read(message, kafka_key=None, headers=(), decode=decode_json, **options):
    value = message if isinstance(message, bytes) else json.dumps(message).encode()
    record = FakeRecord(value, kafka_key, timestamp=5, headers=headers)
    return MessageReader(ReadingSettings(**options), decode).read([record])[1]


def one(message, **options):
    (entry,) = read(message, **options)
    return entry


def features(reading):
    pairs = zip(reading.layout.names, reading.values, strict=True)
    return {name: None if math.isnan(value) else value for name, value in pairs}


def test_nested_json():
    reading = one(NESTED, key="pump")
    assert (reading.key, reading.ts, features(reading)) == ("p7", EIGHT, {"vib.rms": 2.4, "temp": 61.5, "on": 1})
    assert features(one(NESTED, feature=("temp", "vib", "gone"))) == {"temp": 61.5, "vib.rms": 2.4, "gone": None}
    assert features(one(NESTED, ignore=("vib", "on"))) == {"temp": 61.5}


def test_a_bare_array():
    reading = one([2.4, 61.5], kafka_key=b"p7")
    assert (reading.key, reading.ts, reading.layout.names, list(reading.values)) == ("p7", 5, None, [2.4, 61.5])


def test_telegraf_reads_the_same_in_both_formats():
    reading = one(TELEGRAF)
    assert (reading.key, reading.ts, features(reading)) == ("p7", EIGHT, {"vib": 2.4, "rpm": 1480})
    assert one(LINE, decode=decode_influx) == reading


def test_line_protocol_escapes_comments_and_bad_lines():
    message = b'# a note\r\n\r\nmy\\ pump,a\\,b=c\\=d f\\ 1=-1e3,on=T,n=7u,s="x\n\\"y" 5\r\nm f="open\nm f=\xff\nm f=1'
    escaped, unclosed, not_text, plain = decode_influx(message)
    fields = {"f 1": -1000, "on": True, "n": 7, "s": 'x\n"y'}
    assert escaped == {"name": "my pump", "tags": {"a,b": "c=d"}, "fields": fields, "timestamp": 5}
    assert (unclosed.kind, not_text.kind) == ("malformed", "malformed")
    assert plain == {"name": "m", "tags": {}, "fields": {"f": 1}, "timestamp": None}


@pytest.mark.parametrize(
    ("message", "path", "ts"),
    [
        ({"schema": SCHEMA, "payload": ROW}, "payload", 5),
        (CHANGE, "after", EIGHT),
        ({"schema": SCHEMA, "payload": CHANGE}, "payload.after", EIGHT),
    ],
)
def test_envelopes_by_default_and_by_path(message, path, ts):
    reading = one(message)
    assert (reading.id, reading.key, reading.ts, features(reading)) == (4, "p7", ts, {"vib": 2.4, "rpm": 1480})
    assert one(message, key=f"{path}.asset", id=f"{path}.id", feature=(f"{path}.vib", f"{path}.rpm")) == reading
    assert one(message, feature=(path,)) == reading


@pytest.mark.parametrize(
    "message", [CHANGE | {"op": "d", "after": None}, {"schema": SCHEMA, "payload": None}, {"metrics": []}]
)
def test_what_has_nothing_to_map_is_skipped(message):
    assert read(message) == [None]


@pytest.mark.parametrize("message", [NESTED, PIECE, ROW | {"key": "k"}, {"features": [1], "key": "k"}])
def test_a_header_names_the_machine(message):
    assert one(message, kafka_key=b"kafka", headers=[("unit", b"p9")], key_header="unit").key == "p9"


@pytest.mark.parametrize("headers", [[], [("unit", None)]])
def test_without_the_header_the_kafka_key_serves(headers):
    assert one(NESTED, kafka_key=b"kafka", headers=headers, key_header="unit").key == "kafka"


def test_the_order_of_default_keys():
    assert one(ROW | {"key": "k"}, kafka_key=b"kafka").key == "k"
    assert one(ROW, kafka_key=b"kafka").key == "kafka"
    assert one(PIECE, kafka_key=b"p7.vib").key == "p7"
    assert one(TELEGRAF | {"tags": {"site": "a", "bay": "2"}}).key == "pump,bay=2,site=a"


@pytest.mark.parametrize(("tag", "options"), [("sensor", {}), ("point", {"sensor": "tags.point"})])
def test_a_sensor_is_no_part_of_its_machines_name(tag, options):
    piece = one(f"opc,bay=2,{tag}=vib,quality=Good value=1".encode(), decode=decode_influx, **options)
    assert (piece.key, features(piece)) == ("opc,bay=2", {"vib": 1})


def test_one_sensor_a_message():
    piece = one(PIECE)
    assert (piece.is_partial, piece.key, piece.ts, features(piece)) == (True, "p7", EIGHT + 123, {"vib": 2.4})
    assert one(PIECE | {"unit": None}) == piece
    assert one({"m": "p7", "n": "vib", "v": 2.4, "t": piece.ts}, key="m", sensor="n", value="v", time="t") == piece
    assert not one(PIECE | {"rpm": 1480}).is_partial
    assert read(PIECE, ignore=("vib",)) == read(PIECE, feature=("rpm",)) == [None]


@pytest.mark.parametrize(
    ("batch", "decode"),
    [
        ({"metrics": [TELEGRAF, 7, TELEGRAF]}, decode_json),
        ([TELEGRAF, {"note": "none"}, TELEGRAF], decode_json),
        (b"\n".join([LINE, b"pump vib", LINE, b""]), decode_influx),
    ],
)
def test_a_batch_has_an_outcome_for_each_item_though_they_share_a_time(batch, decode):
    first, bad, last = Engine(ModelSettings()).process(read(batch, decode=decode)).outcomes
    assert (first.source, bad.item, last.source) == (Offset(0, 0, 0), 1, Offset(0, 0, 2))
    assert first.ts == last.ts == EIGHT


def test_times_ids_and_keys_are_not_features():
    names = ["ts", "timestamp", "time", "updated_at", "sourceTimestamp", "id", "batch_id", "deviceId", "key", "asset"]
    message = dict.fromkeys(names, 1772438400) | {"humid": 1, "meta": {"id": 3, "ts": 4}}
    assert features(one(message)) == {"humid": 1}
    assert features(one({"a": 1, "b": 2, "c": 3, "d": 4}, key="a", time="b", id="c")) == {"d": 4}
    assert features(one(message, feature=("batch_id",))) == {"batch_id": 1772438400}


@pytest.mark.parametrize("ts", ["2026-03-02T09:00:00+01:00", EIGHT // 1000, EIGHT, EIGHT * 1000, str(EIGHT * 10**6)])
def test_times(ts):
    assert one({"at": {"clock": ts}, "vib": 1}, time="at.clock").ts == EIGHT


def test_a_new_field_is_noted_once_and_shifts_nothing():
    rows = [dict(zip("abcd", row, strict=True)) for row in blobs(60).tolist()]
    changed = rows[:30] + [{"added": 1, **dict(reversed(row.items()))} for row in rows[30:]]
    engine, stats, results, notes = Engine(ModelSettings()), ServiceStats(), [], []
    for row in changed:
        stats.count(output := engine.process(read(row)))
        results += output.outcomes
        notes += output.notices
    expected = Engine(ModelSettings()).process([one(row) for row in rows]).outcomes
    assert [(each.map, each.re, each.im) for each in results[:32]] == [
        (each.map, each.re, each.im) for each in expected[:32]
    ]
    assert (len(notes), stats.errors["new_field"]) == (1, 1)
    assert "'added'" in notes[0].text


@pytest.mark.parametrize(
    ("limit", "build", "decode"),
    [
        (2**20, lambda size: b"[1]".ljust(size), decode_json),
        (20_000, lambda size: [{"a": 1}] * size, decode_json),
        (20_000, lambda size: b"m a=1\n" * size, decode_influx),
        (8192, lambda size: {f"f{n}": "text" if n else 1 for n in range(size)}, decode_json),
        (32, lambda size: b'{"a":' * size + b"1" + b"}" * size, decode_json),
        (4096, lambda size: {f"f{n}": 1 for n in range(size)}, decode_json),
        (1024, lambda size: {"f" * size: 1}, decode_json),
        (1024, lambda size: ROW | {"asset": "p" * size}, decode_json),
        (1024, lambda size: PIECE | {"tag": "t" * size}, decode_json),
    ],
)
def test_limits(limit, build, decode):
    assert not any(isinstance(entry, Rejected) for entry in read(build(limit), decode=decode))
    assert one(build(limit + 1), decode=decode).kind == "too_large"


@pytest.mark.parametrize("form", [b'{"features":[1],"id":%s}', b'{"fields":{},"tags":{"t":%s}}', b'{"a":1,"ts":%s}'])
def test_nesting_that_only_just_decodes_is_rejected(form):
    for depth in range(sys.getrecursionlimit() - 200, sys.getrecursionlimit()):
        assert isinstance(one(form % (b"[" * depth + b"]" * depth)), Rejected)


NAMES = st.sampled_from(
    [
        *("features", "fields", "tags", "name", "metrics", "schema", "payload", "op", "after"),
        *("id", "key", "ts", "time", "asset", "tag", "value", "quality", "a", "b", "a.b", "0"),
    ]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | NAMES
SCALARS |= st.sampled_from([10**400, 1e308, -1e308, "1e999", "²", "0001-01-01T00:00+23:59", "\ud800"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4))
OBJECTS = st.builds(
    dict.__or__,
    st.sampled_from([{}, NESTED, TELEGRAF, PIECE, CHANGE, {"schema": SCHEMA, "payload": ROW}]),
    st.dictionaries(NAMES, VALUES, max_size=2),
)
OPTIONS = st.fixed_dictionaries(
    {},
    optional=dict.fromkeys(["key", "time", "id", "sensor", "value"], NAMES)
    | dict.fromkeys(["feature", "ignore"], st.tuples(NAMES)),
)
AVRO_SCHEMA = record_of(
    asset=["null", "string", "bytes"],
    ts={"type": "long", "logicalType": "timestamp-millis"},
    temp={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 1},
    more={"type": "map", "values": ["null", "float", {"type": "array", "items": "long"}]},
)


def avro_message():
    body = BytesIO()
    fastavro.schemaless_writer(body, AVRO_SCHEMA, {"asset": "p7", "ts": 5, "temp": b"1", "more": {"a": 1.5, "b": [1]}})
    return body.getvalue()


def damaged(message):
    """Generate any bytes, or the message with some of them replaced."""
    places, patches = st.integers(0, len(message)), st.binary(max_size=3) | st.text(' ,="\\\n#1i').map(str.encode)
    return st.binary() | st.builds(lambda at, patch: message[:at] + patch + message[at + 1 :], places, patches)


def check_each_has_an_outcome(messages, decode, options, map_per):
    fields = ReadingSettings(**options)
    records = [FakeRecord(message, offset=offset) for offset, message in enumerate(messages)]
    origins, entries = MessageReader(fields, decode).read(records)
    assert {record.offset for record in origins} == set(range(len(messages)))
    engine = Engine(ModelSettings(), EngineSettings(map_per=map_per), fields)
    for record, outcome in zip(origins, engine.process(entries).outcomes, strict=True):
        if isinstance(outcome, Result):
            assert abs(json.loads(encode(outcome))["re"]) <= 1
        elif outcome is not None:
            assert json.loads(encode_rejection(outcome, Offset(0, 0), record.value))["reason"]
    seal(engine.snapshot())


@settings(max_examples=200)
@given(st.lists(OBJECTS | st.lists(OBJECTS, max_size=3) | VALUES, max_size=4), OPTIONS, st.booleans())
def test_any_json_has_an_outcome(messages, options, by_key):
    encoded = [json.dumps(message).encode() for message in messages]
    check_each_has_an_outcome(encoded, decode_json, options, "key" if by_key else "topic")


@pytest.mark.parametrize(
    ("messages", "decode"),
    [
        (damaged(json.dumps(TELEGRAF).encode()), decode_json),
        (damaged(LINE), decode_influx),
        (
            damaged(avro_message()).map(b"\0\0\0\0\1".__add__),
            partial(decode_avro, {1: read_schema(json.dumps(AVRO_SCHEMA))}),
        ),
    ],
    ids=["json", "influx", "avro"],
)
@settings(max_examples=200)
@given(data=st.data(), options=OPTIONS)
def test_any_bytes_have_an_outcome(messages, decode, data, options):
    check_each_has_an_outcome(data.draw(st.lists(messages, max_size=6)), decode, options, "topic")
