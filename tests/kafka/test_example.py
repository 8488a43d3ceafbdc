import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.kafka.harness import wait_for

CONSUMER = Path(__file__).parents[2] / "examples/consumer.py"


def test_the_example_consumer_prints_clusters_and_alarms_and_nothing_aborted(pipeline, tmp_path):
    pipeline.create()
    pipeline.create(pipeline.output)
    aborting = pipeline.producer(**{"transactional.id": f"aborting-{pipeline.group}"})
    aborting.init_transactions()
    aborting.begin_transaction()
    aborting.produce(pipeline.output, b'{"key": "aborted", "map": "m", "cluster": 0}')
    aborting.flush()
    aborting.abort_transaction()

    rows = np.random.default_rng(0).normal([2.3, 60], [0.1, 0.5], (1000, 2))
    rows[800:, 0] += 5
    pipeline.produce([{"key": "p7", "features": {"vibration": v, "temp": t}} for v, t in rows.tolist()])
    pipeline.serve()
    steady = pipeline.wait_results(1000)[700]
    wanted = [f"p7: in cluster {steady['cluster']} of map {steady['map']}", "p7: alarm opened: vibration"]

    printed = tmp_path / "printed"
    with printed.open("w") as output:
        consumer = subprocess.Popen([sys.executable, CONSUMER, pipeline.address, pipeline.output], stdout=output)

    def has_printed_all():
        assert consumer.poll() is None
        return all(line in printed.read_text() for line in wanted)

    try:
        wait_for(has_printed_all, "the consumer's lines")
    finally:
        consumer.kill()
        consumer.wait()
    assert "aborted" not in printed.read_text()
