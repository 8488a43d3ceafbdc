"""The checker verifies exactly-once processing: each input record has one answer, and was learned once.

It reads the log of a finished run, and uses nothing of the runtime.
"""

import json
from collections import Counter, defaultdict
from itertools import pairwise
from operator import itemgetter

from argand.engine.engine import Engine
from argand.engine.mapper import Mapper
from argand.engine.results import encode
from argand.engine.state.codec import unseal
from argand.engine.state.snapshot import StoredMapGroup
from argand.kafka.client.partitioning import partition_for
from argand.page.follower import Assembly
from argand.readings.messages import MessageReader
from argand.readings.reading import Rejected
from argand.readings.settings import ReadingSettings
from argand.summaries.rows import Rows
from tests.simulation.modes import MODEL, NAMES


class Violation(AssertionError):
    pass


def check(log, mode):
    inputs = {(e.partition, e.offset): e for e in log.committed(NAMES.input_topic) if e.value is not None}
    results = log.committed(NAMES.output_topic)
    _answered_once(inputs, results + log.committed(NAMES.rejected_topic))
    by_map = defaultdict(list)
    for result in results:
        by_map[_name(result, mode)].append(result)
    _each_mode_change_once(results, log.committed(NAMES.modes_topic), mode)
    stored = _stored_maps(log)
    if mode.engine.frozen:
        if not stored or any(saved.arrays != mode.checkpoint.maps[name].maps[0].arrays for name, (saved,) in stored):
            raise Violation("the frozen map has changed")
    else:
        _one_map_each(by_map, stored)
        _learned_once(by_map, stored)
    _as_if_uninterrupted(log, mode, inputs, results, dict(stored))
    _each_result_summarised_once(results, log)


def _name(result, mode):
    return json.loads(result.value)["key"] if mode.engine.map_per == "key" else ""


def _source(answer):
    source = json.loads(answer.value)["source"]
    return source["partition"], source["offset"]


def _answered_once(inputs, answers):
    counts = Counter(map(_source, answers))
    for source in sorted(inputs.keys() | counts.keys()):
        if counts[source] != (source in inputs):
            raise Violation(f"the record at {source} has {counts[source]} answers, not {int(source in inputs)}")


def _each_mode_change_once(results, changes, mode):
    """Check the changes of mode of each machine whose results lie in one partition, and so have a known order."""
    by_key, told = defaultdict(list), defaultdict(list)
    for result in results:
        by_key[itemgetter("key", "map")(json.loads(result.value))].append(result)
    for change in (json.loads(entry.value) for entry in changes):
        told[change["key"], change["map"]].append((change["left"], change["entered"], change["source"]))
    if mode.engine.frozen:  # each shard has a keyless stream of its own
        by_key = {(key, map_id): entries for (key, map_id), entries in by_key.items() if key is not None}
    for key, entries in by_key.items():
        steps = pairwise([{"mode": None}, *(json.loads(entry.value) for entry in entries)])
        expected = [(a["mode"], b["mode"], b["source"]) for a, b in steps if a["mode"] != b["mode"]]
        if len({entry.partition for entry in entries}) == 1 and told[key] != expected:
            raise Violation(f"{key!r} changed mode {len(expected)} times, and {len(told[key])} changes were published")


def told_to_page(log):
    """Return the summaries and the events that were published for the page, each with the time of its sending."""
    assembly = Assembly()
    for partition in log.topics[NAMES.summaries_topic].every_partition():
        assembly.add(entry for entry in log.committed(NAMES.summaries_topic) if entry.partition == partition.number)
    return assembly.take()


def _each_result_summarised_once(results, log):
    published, summarised, alerts = Counter(json.loads(each.value)["key"] for each in results), Counter(), []
    for record, *_ in told_to_page(log):
        alerts += map(encode, getattr(record, "alerts", ()))
        for block in getattr(record, "blocks", ()):
            for row in Rows.from_bytes(block.rows, len(block.sensors.names)).head:
                summarised[block.series[row["series"]][1]] += int(row["readings"])
    if summarised != published:
        raise Violation(f"the summaries have {dict(summarised)} readings, and the results {dict(published)}")
    if sorted(alerts) != sorted(each.value for each in log.committed(NAMES.alerts_topic)):
        raise Violation("the page was not told of each alert once")


def _stored_maps(log):
    """Return the name and the maps of each map group, once for each shard that holds it."""
    latest = {(entry.partition, entry.key.decode()): entry.value for entry in log.committed(NAMES.state_topic)}
    maps = []
    for (shard, key), first in latest.items():
        if first and key.removeprefix("b/").startswith("map/") and key.endswith("#0"):
            chunks = [latest[shard, f"{key[:-1]}{index}"][4:] for index in range(int.from_bytes(first[:4]))]
            maps.append((key.removeprefix("b/")[4:-2], unseal(b"".join(chunks), StoredMapGroup).maps))
    return maps


def _one_map_each(by_map, stored):
    if (names := sorted(name for name, _ in stored)) != sorted(by_map):
        raise Violation(f"maps are stored for {names}, and results were published for {sorted(by_map)}")
    for name, saved in stored:
        if (ids := {json.loads(result.value)["map"] for result in by_map[name]}) != {each.id for each in saved}:
            raise Violation(f"{name!r} has results from the maps {sorted(ids)}, and others are stored")


def _learned_once(by_map, stored):
    for name, saved in stored:
        if (seen := sum(Mapper.restore(name, MODEL, each).model.seen for each in saved)) != len(by_map[name]):
            raise Violation(f"the map {name!r} learned {seen} readings, and published {len(by_map[name])}")


def _as_if_uninterrupted(log, mode, inputs, every_result, stored):
    """Compare with an engine that meets the same readings in the same order, wherever the log tells the order."""
    # Whether a machine's clock has been set back depends on the shard's other machines, so they share one engine.
    by_shard, shards = defaultdict(list), log.topics[NAMES.state_topic].partitions
    for result in every_result:
        by_shard[partition_for(_name(result, mode), shards)].append(result)
    for results in by_shard.values():
        engine, names = Engine(MODEL, mode.engine), sorted({_name(result, mode) for result in results})
        if mode.checkpoint:
            engine.restore(mode.checkpoint)
        if log.topics[NAMES.input_topic].partitions == 1:
            records = list(inputs.values())
        elif mode.engine.frozen or len({result.partition for result in results}) == 1:
            records = [inputs[_source(result)] for result in results]
        else:
            continue
        origins, entries = MessageReader(ReadingSettings()).read(records)
        outcomes = engine.process(entries, [origin.timestamp for origin in origins]).outcomes
        expected = [encode(outcome) for outcome in outcomes if not isinstance(outcome, Rejected)]
        published = [result.value for result in results]
        if mode.engine.frozen:  # each shard judges novelty, modes and lateness from its own machines
            expected, published = ([_without_alarms(value) for value in values] for values in (expected, published))
        if expected != published:
            raise Violation(f"the results of the maps {names} differ from an uninterrupted run's")
        for name in names:
            if [each.arrays for each in engine.snapshot_map_group(name).maps] != [each.arrays for each in stored[name]]:
                raise Violation(f"the stored map {name!r} differs from an uninterrupted run's")


def _without_alarms(result):
    return json.loads(result) | {"novelty": None, "status": None, "mode": None, "late": None}
