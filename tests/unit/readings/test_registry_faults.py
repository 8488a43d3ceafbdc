"""A fault of one schema costs only its own records, and a fault of the registry costs none."""

import asyncio
import json
import time
from itertools import chain, cycle, repeat

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from argand.kafka import registry as schemas
from argand.readings.reading import Rejected
from tests.registry import HANG_UP, MockRegistry, record_of
from tests.support import FakeRecord
from tests.unit.readings.test_avro import P7, PUMP, decoding_for, framed, read

BROKEN = (500, {"error_code": 50001, "message": "Error in the backend data store"})
FORBIDDEN = (403, {"error_code": 40301, "message": "User is denied operation Read on Subject: other"})
FAILURES = [
    ((400, {"error_code": 400, "message": "Unsupported type"}), "answered 400 ('Unsupported type')"),
    (BROKEN, "answered 500 ('Error in the backend data store')"),
    ((404, b""), "answered 404"),
    ((302, b""), "answered 302"),
    ((504, b"<html>"), "answered 504"),
    ((200, b"\xff<html>"), "its body is not a schema"),
    ((200, {"schema": 7}), "its body is not a schema"),
    (HANG_UP, "gave no answer"),
]


@pytest.fixture
def registry(monkeypatch):
    """Schema 1 is for `registry.good`, and schema 2 for `registry.other`."""
    monkeypatch.setattr(schemas, "PAUSES_S", (0, 0, 0), raising=False)
    with MockRegistry() as registry:
        (registry.good,) = registry.serialize(PUMP, [P7])
        (registry.other,) = registry.serialize(record_of(asset="string", rpm="int"), [P7])
        yield registry


@pytest.mark.parametrize(("failure", "cause"), FAILURES)
async def test_a_schema_that_alone_fails_is_rejected_with_the_cause(registry, failure, cause):
    registry.fail_for(2, failure)
    rejection, reading = await read(decoding_for(registry.url), [registry.other, registry.good])
    assert (rejection.kind, reading.key) == ("malformed", "p7")
    assert rejection.reason.startswith("schema 2 cannot be fetched") and cause in rejection.reason
    (with_no_good_record,) = await read(decoding_for(registry.url), [registry.other])
    assert with_no_good_record.reason == rejection.reason


@pytest.mark.parametrize("failure", [(404, {"error_code": 40401}), (404, {"error_code": 40402}), BROKEN])
async def test_a_reference_that_fails_is_named(registry, failure):
    references = [{"name": "Axis", "subject": "axis", "version": 1}]
    number = registry.add({"schema": json.dumps(record_of(x="Axis")), "references": references})
    registry.failure_for = lambda path: path.startswith("/subjects/") and failure
    rejection, reading = await read(decoding_for(registry.url), [framed(number, bytes(8)), registry.good])
    assert f"/subjects/axis/versions/1?deleted=true answered {failure[0]}" in rejection.reason
    assert reading.key == "p7"


@pytest.mark.parametrize("failure", [(404, {"error_code": 40401}), BROKEN])
async def test_a_reference_that_the_last_served_schema_shares_is_no_fault_of_the_registry(registry, failure):
    registry.add({"schema": json.dumps(record_of("Axis", x="double"))}, "axis")
    references = [{"name": "Axis", "subject": "axis", "version": 1}]
    old, new = (registry.add({"schema": json.dumps(record_of(n, a="Axis")), "references": references}) for n in "AB")
    await read(decoding := decoding_for(registry.url), [framed(old, bytes(8))])
    registry.failure_for = lambda path: path.startswith("/subjects/") and failure
    rejection, reading = await read(decoding, [framed(new, bytes(8)), framed(old, bytes(8))])
    assert "/subjects/axis/" in rejection.reason
    assert not isinstance(reading, Rejected)


async def test_a_schema_that_alone_gets_no_answer_in_time_is_rejected(registry, monkeypatch):
    monkeypatch.setattr(schemas, "DEADLINE_S", 0.3)
    registry.failure_for = lambda path: "/ids/2" in path and (time.sleep(1) or HANG_UP)
    rejection, reading = await read(decoding_for(registry.url), [registry.other, registry.good])
    assert ("no answer in time" in rejection.reason, reading.key) == (True, "p7")


async def test_a_refusal_counts_against_a_schema_only_while_another_is_served(registry):
    registry.fail_for(2, FORBIDDEN)
    with pytest.raises(ConnectionError, match="check the login"):
        await read(decoding_for(registry.url), [registry.other])
    rejection, reading = await read(decoding_for(registry.url), [registry.other, registry.good])
    assert ("User is denied" in rejection.reason, reading.key) == (True, "p7")


@pytest.mark.parametrize("failure", [FORBIDDEN, *(failure for failure, _ in FAILURES)])
async def test_a_registry_that_stops_serving_a_known_schema_rejects_nothing(registry, failure):
    await read(decoding := decoding_for(registry.url), [registry.good])
    registry.failure_for = lambda path: "/ids/0" not in path and failure
    with pytest.raises(ConnectionError):
        await read(decoding, [registry.good, registry.other])


def test_an_outage_or_a_broken_node_behind_a_balancer_rejects_nothing(registry):
    @settings(max_examples=60)
    @given(st.integers(0, 15), st.lists(st.booleans(), min_size=1, max_size=8))
    @example(0, [True, False])
    @example(0, [True, False, False])
    def check(outage_requests, broken_nodes):
        for fails in (chain(repeat(True, outage_requests), repeat(False)), cycle(broken_nodes)):
            registry.failure_for = lambda path, fails=fails: next(fails) and BROKEN
            try:
                (outcome,) = asyncio.run(read(decoding_for(registry.url), [registry.good]))
            except ConnectionError:
                continue
            assert not isinstance(outcome, Rejected)

    check()


async def test_a_schema_that_fails_briefly_is_read(registry):
    failures = iter([BROKEN] * 3)
    registry.failure_for = lambda path: "/ids/2" in path and next(failures, None)
    (reading,) = await read(decoding_for(registry.url), [registry.other])
    assert reading.key == "p7"


async def test_a_failed_schema_is_left_alone_for_a_while_and_then_asked_for_again(registry, monkeypatch):
    decoding, records = decoding_for(registry.url), [FakeRecord(each) for each in (registry.other, registry.good) * 2]
    registry.fail_for(2, BROKEN)
    assert len(await decoding.prepare(records)) == 2
    registry.fail_for(2, None)
    registry.requests.clear()
    assert (len(await decoding.prepare(records)), registry.requests) == (2, [])
    assert await decoding.prepare(records[1:2]) == []

    monkeypatch.setattr(schemas, "time", type("Later", (), {"monotonic": lambda: time.monotonic() + 3600}))
    assert await decoding.prepare(records) == []
    assert [reading.key for reading in await read(decoding, records)] == ["p7"] * 4
