"""Nothing is published twice when a topic is lost or a group is shared."""

import pytest

from tests.kafka.harness import as_messages, wait_for
from tests.support import blobs

MESSAGES = [message | {"key": f"p{n % 7}"} for n, message in enumerate(as_messages(blobs(400)))]


def sources(results):
    return sorted(tuple(result["source"].values()) for result in results)


@pytest.mark.parametrize("map_per", ["topic", pytest.param("key", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("choice", "published"), [("resume", 400), ("repeat", 700)])
def test_lost_state_stops_the_service_until_told_how_to_go_on(pipeline, map_per, choice, published):
    pipeline.create(partitions=2)
    pipeline.produce(MESSAGES[:300])
    first = pipeline.serve(f"--map-per={map_per}")
    first.wait_mapped(300)
    pipeline.delete(pipeline.state)
    pipeline.produce(MESSAGES[300:])
    assert f"{pipeline.state} was deleted" in first.refusal()
    assert not pipeline.partitions(pipeline.state)
    assert "--on-lost-state resume" in pipeline.serve(f"--map-per={map_per}").refusal()
    pipeline.serve(f"--map-per={map_per}", f"--on-lost-state={choice}")
    found = sources(pipeline.wait_results(published))
    assert (len(found), len(set(found))) == (published, 400)


def test_a_deleted_output_topic_stops_the_service_and_stays_away(pipeline):
    pipeline.create(partitions=2)
    pipeline.produce(MESSAGES[:300])
    first = pipeline.serve()
    first.wait_mapped(300)
    pipeline.delete(pipeline.output)
    pipeline.produce(MESSAGES[300:])
    assert f"{pipeline.output} was deleted" in first.refusal()
    assert not pipeline.partitions(pipeline.output)
    pipeline.serve()
    assert (len(pipeline.wait_results(100)), len(pipeline.partitions(pipeline.output))) == (100, 2)


def test_a_second_service_in_the_group_with_another_input_is_refused(pipeline):
    pipeline.create()
    pipeline.create(other := f"other-{pipeline.input}")
    first = pipeline.serve().wait_ready()
    assert f"learned from the topic {pipeline.input}" in pipeline.serve(f"--input-topic={other}").refusal()
    pipeline.produce(MESSAGES)
    first.wait_mapped(400)


def test_the_group_subscribes_to_the_input_so_that_its_offsets_last(pipeline):
    def assignments():
        group = pipeline.admin.describe_consumer_groups([pipeline.group])[pipeline.group].result()
        found = [{(each.topic, each.partition) for each in m.assignment.topic_partitions} for m in group.members]
        return len(found) == 2 and any(found) and sorted(found, key=len)

    pipeline.create(partitions=2)
    pipeline.serve().wait_ready()
    pipeline.serve().wait_ready()
    assert wait_for(assignments, "a stable group") == [
        set(),
        {(pipeline.state, 0), (pipeline.input, 0), (pipeline.input, 1)},
    ]
