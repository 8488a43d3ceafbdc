import time

import pytest
from aiohttp.test_utils import TestClient, TestServer

from argand.engine.engine import Engine
from argand.model.settings import ModelSettings
from argand.readings.reading import Rejected
from argand.telemetry.stats import ServiceStats, ShardStats
from argand.web.server import STALL_S, build_app
from tests.support import blobs, readings_of


@pytest.fixture
def stats():
    return ServiceStats()


@pytest.fixture
async def client(stats):
    async with TestClient(TestServer(build_app(stats))) as client:
        yield client


async def test_health_fails_when_a_loop_has_stalled(client, stats):
    stats.heartbeats_s["shard 0"] = time.monotonic()
    assert (await client.get("/healthz")).status == 200
    stats.heartbeats_s["shard 0"] -= STALL_S + 1
    reply = await client.get("/healthz")
    assert (reply.status, await reply.text()) == (503, "stalled: shard 0\n")


async def test_readiness_waits(client, stats):
    assert (await client.get("/readyz")).status == 503
    stats.ready = True
    assert (await client.get("/readyz")).status == 200


async def test_metrics_count_what_happened(client, stats):
    stats.count(Engine(ModelSettings()).process([*readings_of(blobs(5)), Rejected("malformed", ""), None, None]))
    stats.latency_s.observe([0.01, 0.02, 1000])
    assert {
        'argand_messages_total{outcome="mapped"} 5.0',
        'argand_messages_total{outcome="rejected"} 1.0',
        'argand_messages_total{outcome="skipped"} 2.0',
        'argand_errors_total{kind="malformed"} 1.0',
        'argand_latency_seconds_bucket{le="0.01"} 1.0',
        'argand_latency_seconds_bucket{le="600.0"} 2.0',
        "argand_latency_seconds_count 3.0",
    } <= set((await (await client.get("/metrics")).text()).splitlines())


async def test_clusters_are_served_with_their_history(client, stats):
    engine = Engine(ModelSettings())
    stats.shards[0] = ShardStats(engine.view)
    readings = readings_of(blobs(1500))
    readings[-1].ts = 77
    last = engine.process(readings).outcomes[-1]
    served = await (await client.get("/api/clusters")).json()
    by_id = {cluster["id"]: cluster for cluster in served["clusters"]}
    assert len(by_id) == 3
    assert by_id[last.cluster]["last_seen_ts"] == 77
    assert by_id.keys() <= {change["cluster"] for change in served["changes"]}


async def test_while_a_commit_hangs_metrics_are_those_of_the_last_and_the_api_gives_up(client, stats, monkeypatch):
    monkeypatch.setattr("argand.web.api.DEADLINE_S", 0.05)
    engine = Engine(ModelSettings())
    stats.shards[0] = ShardStats(engine.view)
    for key, commits in (("committed", True), ("not yet", False)):
        stats.shards[0].committed.hold()
        engine.process(readings_of(blobs(5), key))
        if commits:
            stats.shards[0].committed.release()
    assert "argand_machines 1.0" in (await (await client.get("/metrics")).text()).splitlines()
    assert (await client.get("/api/machines")).status == 503
    stats.shards[0].committed.release()
    assert (await (await client.get("/api/machines")).json())["matches"] == 2
