"""This module runs one campaign, from an empty broker to the checker's verdict."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from msgspec.json import Decoder

from argand.engine.state.snapshot import Snapshot, unpack_arrays
from argand.storage import read_checkpoint
from benchmarks.campaign import events, phases, schedule
from benchmarks.campaign.checker import Checker, Result
from benchmarks.campaign.feeder import PARTITIONS, Feeder
from benchmarks.campaign.fleet import Fleet, until
from benchmarks.campaign.ledger import Owed, key_of
from benchmarks.campaign.rig import Rig
from tests.kafka.broker import LocalCluster
from tests.kafka.harness import Pipeline
from tests.kafka.proxy import Network
from tests.support import run_argand

BROKER = {"log.cleaner.backoff.ms": 500, "auto.create.topics.enable": "false"}
EAGER_FETCH = {"fetch.queue.backoff.ms": 10}
TOP_UP = 100_000


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    map_per: str = "key"
    nodes: int = 3
    replicas: int = 3
    faults: int = 300  # besides the three phases
    network_faults: int = 240
    burst: int = 18
    messages: int = 2_000_000  # at least
    rate: int = 1000
    outage_seconds: float = 60
    checkpoint_seconds: float = 5


@dataclass(frozen=True)
class Report:
    faults: Counter[str]
    requests_struck: Counter[str]
    messages: int
    messages_under_faults: int
    results: int
    rejections: int
    alerts: int
    mode_changes: int
    late_results: int
    uncommitted_extra: int
    unlearned: int
    outage_megabytes: list[list[int]]
    violations: list[str]


def run_campaign(plan: Plan, folder: Path, say: Callable[[str], None] = print) -> Report:
    chance = Random(plan.seed)
    with (
        LocalCluster(folder / "kafka", plan.nodes, BROKER) as broker,
        Pipeline(broker.address, folder, False) as pipeline,
        Network(broker.address, plan.seed) as network,
        Network(broker.address) as faultless_network,
    ):
        pipeline.create(partitions=PARTITIONS)
        options = [f"--map-per={plan.map_per}", f"--checkpoint-seconds={plan.checkpoint_seconds}"]
        fleet = Fleet(pipeline, network, PARTITIONS if plan.map_per == "key" else 1, options)
        way_in = faultless_network.proxy(hides_empty_cluster=True) if plan.nodes == 1 else broker
        rig = Rig(broker, pipeline, feeder := Feeder(pipeline, way_in.address, plan.seed), fleet)
        for _ in range(plan.replicas):
            fleet.start()
        with feeder.flowing(plan.rate):
            fleet.await_service()
            say("the broker goes away")
            megabytes = phases.outage(rig, plan.outage_seconds)
            say(f"it is back; each replica's MB before and during: {megabytes}")
            drawn = schedule.draw(schedule.PROCESS_KINDS, plan.faults, chance)
            drawn += schedule.draw(schedule.NETWORK_KINDS, plan.network_faults, chance)
            landed = schedule.inflict(rig, drawn, plan.burst, chance, say)
        under_faults, pipeline.admin = len(feeder.ledger), fleet.admin()
        _top_up(feeder, plan.messages)
        _finish(fleet)
        *counts, event_violations = _check_events(pipeline, fleet.shards, feeder.ledger, folder / "exported")

        say("the input expires, and is then recreated")
        phases.expire_input(rig)
        phases.recreate_input(rig)
        landed.update(["outage", "expire_input", "recreate_input"])
        unlearned = int(fleet.total("argand_unlearned_records_total"))
        _finish(fleet)

        (folder / "ledger").write_bytes(feeder.ledger)
        say(f"checking {len(feeder.ledger):,} messages, after {landed.total()} faults")
        checker, topics = Checker(bytes(feeder.ledger), plan.map_per), (pipeline.output, pipeline.rejected)
        checker.read(*((record.value() for record in pipeline.records(topic, **EAGER_FETCH)) for topic in topics))
        violations = event_violations + checker.violations(_learned(pipeline, folder / "exported"), unlearned)
        say(f"{len(violations)} violations; counting what read_uncommitted sees")
        dirty = EAGER_FETCH | {"isolation.level": "read_uncommitted"}
        extra = sum(1 for topic in topics for _ in pipeline.records(topic, **dirty)) - sum(checker.outcomes)
        return Report(
            landed,
            network.struck,
            len(feeder.ledger),
            under_faults,
            *checker.outcomes,
            *counts,
            extra,
            unlearned,
            megabytes,
            violations,
        )


def _top_up(feeder: Feeder, messages: int) -> None:
    producer = feeder.producer()
    while (short := messages - len(feeder.ledger)) > 0:
        feeder.send_mixed(producer, min(short, TOP_UP))
        feeder.flush(producer)


def _finish(fleet: Fleet) -> None:
    """Stop the replicas one by one. A shard that was moving when the last one stopped would get no last checkpoint."""
    fleet.await_drained()
    for replica in [*fleet.running]:
        until(fleet.serves_every_shard, "every shard to be served")
        fleet.stop(replica)


def _check_events(pipeline: Pipeline, shards: int, ledger: bytes, path: Path) -> tuple[int, int, int, list[str]]:
    """Return the numbers of alerts, mode changes and late results, and the violations.

    Call this before any input is deleted, which may lose what it taught.
    """
    counts = Counter[str]()

    def messages(topic: str) -> Iterator[dict]:
        for record in pipeline.records(topic, **EAGER_FETCH):
            counts[topic] += 1
            yield json.loads(record.value())

    commands, alerts, modes = list(messages(pipeline.control)), f"{pipeline.output}.alerts", f"{pipeline.output}.modes"
    maps = [each for map_group in _export(pipeline, path).maps.values() for each in map_group.maps]
    results = Counter(key_of(number) for number, owed in enumerate(ledger) if owed == Owed.RESULT)
    published = (record.value() for record in pipeline.records(pipeline.output, **EAGER_FETCH))
    late = Counter(result.key for result in map(Decoder(Result).decode, published) if result.late)
    found = [
        events.alert_violations(messages(alerts), maps),
        events.mode_violations(messages(modes), maps, results - late),
        events.reply_violations(commands, (record.key() for record in pipeline.records(pipeline.replies)), shards),
    ]
    violations = [violation for each in found for violation in list(each)[:5]]
    return counts[alerts], counts[modes], late.total(), violations


def _export(pipeline: Pipeline, path: Path) -> Snapshot:
    service = [f"--brokers={pipeline.address}", f"--output-topic={pipeline.output}", f"--group={pipeline.group}"]
    export = run_argand("ctl", "export", path, "--wait-seconds=0.5", *service)
    assert export.returncode == 0, export.stderr
    return read_checkpoint(path)


def _learned(pipeline: Pipeline, path: Path) -> dict[str, int]:
    return {
        name: sum(int(unpack_arrays(each.arrays)["readings_learned"]) for each in saved.maps)
        for name, saved in _export(pipeline, path).maps.items()
    }
