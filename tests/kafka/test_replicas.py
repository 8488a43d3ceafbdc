from collections import defaultdict
from operator import itemgetter

from tests.kafka.harness import as_messages, wait_for
from tests.kafka.test_serve import assert_mapped_as_offline, assert_same, mapped_offline, timed_as
from tests.support import blobs, run_argand, without_origin


def keyed(count, keys=12):
    return [message | {"id": n, "key": f"pump-{n % keys}"} for n, message in enumerate(as_messages(blobs(count)))]


def by_key(results):
    grouped = defaultdict(list)
    for result in results:
        grouped[result["key"]].append(result)
    return grouped


def wait_for_shards(replicas, total):
    def are_shared():
        shards = [replica.metric("argand_shards") for replica in replicas]
        return all(shards) and sum(shards) == total

    wait_for(are_shared, "the shards to be shared out")


def test_a_standby_takes_over_and_its_export_is_the_same_map(pipeline, tmp_path):
    messages, exported = as_messages(blobs(1500)), tmp_path / "exported.argand"
    pipeline.create()
    first = pipeline.serve().wait_ready()
    standby = pipeline.serve().wait_ready()
    pipeline.produce(messages[:500])
    first.wait_mapped(500)
    assert standby.count() == 0
    first.stop()
    pipeline.produce(messages[500:1000])
    standby.wait_mapped(500)
    standby.stop()

    names = [f"--brokers={pipeline.address}", f"--output-topic={pipeline.output}", f"--group={pipeline.group}"]
    assert run_argand("ctl", "export", exported, *names).returncode == 0
    continued = mapped_offline(messages[1000:], "--checkpoint", exported)
    served = pipeline.wait_results(1000)
    assert_same(without_origin(served) + continued, mapped_offline(timed_as(served, messages[:1000]) + messages[1000:]))


def test_every_key_keeps_its_map_from_two_replicas_to_three_to_one(pipeline):
    messages = keyed(6000)

    def produce(part):  # by librdkafka's hash, which is not the one that picks a key's home
        pipeline.produce(part, [message["key"] for message in part])

    pipeline.create(partitions=3)
    replicas = [pipeline.serve("--map-per=key") for _ in range(2)]
    wait_for_shards(replicas, 3)
    produce(messages[:2000])
    replicas.append(pipeline.serve("--map-per=key"))
    wait_for_shards(replicas, 3)
    produce(messages[2000:4000])
    assert [replica.stop() for replica in replicas[:2]] == [0, 0]
    produce(messages[4000:])
    served = pipeline.wait_results(6000)
    assert all(own == sorted(own, key=itemgetter("id")) for own in by_key(served).values())
    assert_mapped_as_offline(sorted(served, key=itemgetter("id")), messages, "--map-per=key")


def test_a_key_on_several_partitions_has_one_map(pipeline):
    pipeline.create(partitions=3)
    pipeline.produce(keyed(900, keys=2), [str(n) for n in range(900)])
    replica = pipeline.serve("--map-per=key")
    results = pipeline.wait_results(900)
    assert sorted(result["id"] for result in results) == list(range(900))
    for own in by_key(results).values():
        assert {result["source"]["partition"] for result in own} == {0, 1, 2}
        assert len({result["map"] for result in own}) == 1
    assert replica.metric("argand_maps") == 2


def test_one_file_serves_frozen_from_two_replicas(pipeline, tmp_path):
    messages, checkpoint = keyed(2000), tmp_path / "history.argand"
    mapped_offline(messages[:1000], "--checkpoint", checkpoint)
    pipeline.create(partitions=2)
    replicas = [pipeline.serve("--checkpoint", checkpoint, "--frozen") for _ in range(2)]
    wait_for_shards(replicas, 2)
    pipeline.produce(messages[1000:], [str(n) for n in range(1000)])
    served = sorted(pipeline.wait_results(1000), key=lambda result: result["id"])
    expected = mapped_offline(messages[1000:], "--checkpoint", checkpoint, "--frozen")
    places = [[(r["re"], r["im"], r["cluster"], r["map"]) for r in results] for results in (served, expected)]
    assert places[0] == places[1]
    wait_for(lambda: all(replica.count() for replica in replicas), "both replicas to have mapped")


def test_a_file_seeds_a_map_once_and_it_goes_on_learning(pipeline, tmp_path):
    messages, checkpoint = as_messages(blobs(1500)), tmp_path / "history.argand"
    mapped_offline(messages[:500], "--checkpoint", checkpoint)
    pipeline.create()
    for part in (messages[500:1000], messages[1000:]):
        pipeline.produce(part)
        replica = pipeline.serve("--checkpoint", checkpoint)
        replica.wait_mapped(500)
        replica.stop()
    results = pipeline.wait_results(1000)
    served, offline = without_origin(results), mapped_offline(messages[:500] + timed_as(results, messages[500:]))[500:]
    assert_same([each | {"mode": None} for each in served], [each | {"mode": None} for each in offline])
    assert_same(served[100:], offline[100:])  # a mode is entered anew at the start
