import asyncio
import time

import pytest
from aiohttp import ClientSession
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from argand.engine.engine import Engine
from argand.model.settings import ModelSettings
from argand.readings.reading import Rejected
from argand.telemetry.stats import ServiceStats, ShardStats
from argand.web.server import STALL_S
from tests.page import local_page
from tests.support import blobs, reading, readings_of, run_argand
from tests.unit.engine.test_shares import SHARDS, file, pump, serving


@pytest.fixture
def stats():
    return ServiceStats()


@pytest.fixture
async def client(stats):
    async with local_page(stats=stats) as page, ClientSession(page.address) as client:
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


async def test_while_a_commit_hangs_metrics_are_those_of_the_last(client, stats):
    engine = Engine(ModelSettings())
    stats.shards[0] = ShardStats(engine.view)
    for key, commits in (("committed", True), ("not yet", False)):
        stats.shards[0].committed.hold()
        engine.process(readings_of(blobs(5), key))
        if commits:
            stats.shards[0].committed.release()
    assert "argand_machines 1.0" in (await (await client.get("/metrics")).text()).splitlines()


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost", "LOCALHOST.:80", "10.1.2.3:8000", "[::1]:8000", "Plant.example:443")),
        *((host, 403) for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:8000")),
        *((host, 403) for host in ("a.plant.example", "other.example@localhost", "localhost:1:2", "[localhost]", "")),
    ],
)
async def test_the_page_and_the_api_answer_only_to_allowed_hosts(stats, host, status):
    stats.ready = True
    async with (
        local_page(stats=stats, allowed_host=["PLANT.example"]) as page,
        ClientSession(page.address, headers={"Host": host}) as client,
    ):
        for path in ("/", "/static/main.js", "/api/overview", "/api/machines"):
            reply = await client.get(path)
            assert (reply.status, "--allowed-host" in await reply.text()) == (status, status == 403)
        for path in ("/metrics", "/healthz", "/readyz"):
            assert (await client.get(path)).status == 200


@given(st.text(), st.sampled_from(["", ":8000"]))
def test_no_name_under_a_strangers_domain_is_allowed(start, port):
    from argand.web.hosts import is_allowed

    assert not is_allowed(f"{start}.other.example{port}", {"plant.example"})


@pytest.mark.parametrize("name", ["https://plant.example/", "*.plant.example"])
def test_an_allowed_host_that_could_never_match_is_refused(name):
    assert f"--allowed-host: {name!r} is not a host name" in run_argand("demo", "--allowed-host", name).stderr


async def test_what_answers_under_any_name_holds_no_plant_data(client, stats):
    engine = Engine(ModelSettings())
    stats.count(engine.process([reading({"private-sensor": n}, key="private-pump") for n in range(50)]))
    stats.shards[0] = ShardStats(engine.view)
    stats.stuck["shard 0"] = "it keeps failing at offset 7: KeyError('private-pump')"
    for path in ("/metrics", "/healthz", "/readyz"):
        assert "private" not in await (await client.get(path, headers={"Host": "other.example"})).text()
    assert (await client.get("/healthz", headers={"Host": "other.example"})).status == 503
    assert "private-pump" in await (await client.get("/healthz")).text()


async def test_a_search_longer_than_any_key_is_refused(client):
    assert (await client.get("/api/machines", params={"q": "p" * 1024})).status == 200
    reply = await client.get("/api/machines", params={"q": "p " * 513})
    assert reply.status == 400 and "1024 characters" in await reply.text()


async def test_scrapes_share_one_count_of_the_maps(client, stats, monkeypatch):
    monkeypatch.setattr("argand.telemetry.committed.TOTALS_REUSE_S_PER_MAP", 60)
    engine, counted = Engine(ModelSettings()), []
    engine.process(readings_of(blobs(5)))
    totals = engine.view.totals()
    stats.shards[0] = ShardStats(engine.view)
    monkeypatch.setattr(type(engine.view), "totals", lambda _: counted.append(1) or totals)
    for _ in range(3):
        assert "argand_maps 1.0" in await (await client.get("/metrics")).text()
    assert len(counted) == 1


async def test_half_sent_requests_neither_pile_up_nor_keep_a_probe_out(stats):
    async with local_page(stats=stats) as page, ClientSession(address := page.address) as client:
        held = [await asyncio.open_connection("127.0.0.1", URL(address).port) for _ in range(300)]
        for _, writer in held:
            writer.write(b"GET /healthz HTTP/1.1\r\n")
        assert (await client.get("/healthz")).status == 200
        still_open = sum(not (reader.at_eof() or reader.exception()) for reader, _ in held)
        for _, writer in held:
            writer.close()
    assert still_open <= 256


async def test_a_shared_map_and_the_keyless_stream_count_once_however_many_shards_have_them(client, stats):
    engines = [serving(file(count=3, keyless=True), shard) for shard in SHARDS]
    engines[1].process(pump(None, 600, 650))
    stats.shards = {shard: ShardStats(engine.view) for shard, engine in enumerate(engines)}
    metrics, clusters = (await (await client.get("/metrics")).text()).splitlines(), engines[0].view.totals().clusters
    assert {"argand_machines 6.0", "argand_maps 2.0", f"argand_clusters {clusters}.0"} <= set(metrics)
