"""The API and the metrics of a replica that serves several shards of one frozen map."""

import pytest
from aiohttp.test_utils import TestClient, TestServer

from argand.telemetry.stats import ServiceStats, ShardStats
from argand.web.server import build_app
from tests.unit.engine.test_shares import SHARDS, file, pump, serving


@pytest.mark.parametrize(("fault", "status", "seen"), [(15, "alarm", 620), (0, "ok", 650)])
async def test_the_keyless_stream_shows_once_from_a_shard_in_alarm_or_else_the_busiest(fault, status, seen):
    engines, stats = [serving(file(count=3, keyless=True), shard) for shard in SHARDS], ServiceStats()
    engines[1].process(pump(None, 600, 650))
    engines[2].process(pump(None, 600, 620, fault))
    stats.shards = {shard: ShardStats(engine.view) for shard, engine in enumerate(engines)}
    async with TestClient(TestServer(build_app(stats))) as client:
        machines = (await (await client.get("/api/machines")).json())["machines"]
        keyless = await (await client.get("/api/machine")).json()
        metrics = (await (await client.get("/metrics")).text()).splitlines()
    assert len(machines) == 6
    assert [each["status"] for each in machines if each["key"] is None] == [status]
    assert (keyless["status"], keyless["seen"], len(keyless["open"])) == (status, seen, status == "alarm")
    clusters = engines[0].view.totals().clusters
    assert {"argand_machines 6.0", "argand_maps 2.0", f"argand_clusters {clusters}.0"} <= set(metrics)
