"""A restore replays input, and the registry may by then answer differently."""

import pytest

from tests.kafka.test_ctl import ctl
from tests.registry import MockRegistry, record_of

BROKEN = (500, {"error_code": 50001})


@pytest.fixture
def registry():
    """Schema 1 is for `registry.first`, and schema 2 for `registry.second`."""
    with MockRegistry() as registry:
        values = [{"vib": number / 10, "rpm": 1480 + number % 7} for number in range(20)]
        registry.first = registry.serialize(record_of(vib="double", rpm="int"), values)
        registry.second = registry.serialize(record_of(vib="double", rpm="long"), values)
        yield registry


def serve(pipeline, registry):
    return pipeline.serve("--format=avro", f"--schema-registry={registry.url}", "--checkpoint-seconds=3600")


def test_a_rejected_record_is_not_learned_when_its_schema_comes_back(pipeline, registry):
    pipeline.create()
    pipeline.produce(registry.second + registry.first)
    registry.fail_for(2, BROKEN)
    replica = serve(pipeline, registry)
    pipeline.wait_results(20)
    replica.kill()
    registry.fail_for(2, None)
    serve(pipeline, registry).wait_ready()
    assert "20 readings learned" in ctl(pipeline, "status")
    assert len(pipeline.results(pipeline.rejected)) == 20


def test_a_replay_waits_for_a_schema_that_fails_and_counts_the_records_of_one_that_is_gone(pipeline, registry):
    pipeline.create()
    pipeline.produce(registry.first + registry.second[:5])
    replica = serve(pipeline, registry)
    pipeline.wait_results(25)
    replica.kill()
    del registry.schemas[2]
    failures = iter([BROKEN] * 4)  # as many as would reject a new record
    registry.failure_for = lambda path: "/ids/1" in path and next(failures, None)
    replica = serve(pipeline, registry).wait_ready()
    assert "20 readings learned" in ctl(pipeline, "status")
    assert replica.metric("argand_unlearned_records_total") == 5
