"""Runs the consumers of examples/ and of the README against real Kafka."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.kafka.harness import PATIENCE_S, wait_for
from tests.support import ARGAND

ROOT = Path(__file__).parents[2]
CONSUMER = ROOT / "examples/consumer.py"
README = (ROOT / "README.md").read_text(encoding="utf-8")


def create_topics_with_an_aborted_result(pipeline):
    pipeline.create()
    pipeline.create(pipeline.output)
    aborting = pipeline.producer(**{"transactional.id": f"aborting-{pipeline.group}"})
    aborting.init_transactions()
    aborting.begin_transaction()
    aborting.produce(pipeline.output, b'{"key": "aborted", "map": "m", "cluster": 0}')
    aborting.flush()
    aborting.abort_transaction()


def printed_by(arguments, wanted, path):
    """Run a consumer until it has printed each wanted text, and return all that it printed."""
    with path.open("w") as output:
        consumer = subprocess.Popen([sys.executable, *arguments], stdout=output)

    def has_printed_all():
        assert consumer.poll() is None
        printed = path.read_text()
        return all(line in printed for line in wanted)

    try:
        wait_for(has_printed_all, "the consumer's lines")
    finally:
        consumer.kill()
        consumer.wait()
    return path.read_text()


def test_the_example_consumer_prints_clusters_and_alarms_and_nothing_aborted(pipeline, tmp_path):
    create_topics_with_an_aborted_result(pipeline)
    rows = np.random.default_rng(0).normal([2.3, 60], [0.1, 0.5], (1000, 2))
    rows[800:, 0] += 5
    pipeline.produce([{"key": "p7", "features": {"vibration": v, "temp": t}} for v, t in rows.tolist()])
    pipeline.serve()
    steady = pipeline.wait_results(1000)[700]
    wanted = [f"p7: in cluster {steady['cluster']} of map {steady['map']}", "p7: alarm opened: vibration"]

    assert "aborted" not in printed_by([CONSUMER, pipeline.address, pipeline.output], wanted, tmp_path / "printed")


def test_the_readme_feeds_a_stream_queries_the_metrics_and_consumes_the_coordinates(pipeline, tmp_path):
    """Only the broker's address and the topics' names differ from the README's."""
    create_topics_with_an_aborted_result(pipeline)
    replica = pipeline.serve()
    feed = [*ARGAND, "feed", f"--brokers={pipeline.address}", f"--topic={pipeline.input}"]
    subprocess.run([*feed, "--count=500", "--rate=0"], check=True, timeout=PATIENCE_S)
    own_reading = re.search(r"^echo '(.*)' \|", README, re.MULTILINE)[1]
    subprocess.run([*feed, "-"], input=f"{own_reading}\n", text=True, check=True, timeout=PATIENCE_S)

    replica.wait_mapped(501)
    path, metric = re.search(r"^curl -s http://[^/]+(\S+) \| grep (\w+)$", README, re.MULTILINE).groups()
    assert f'{metric}{{outcome="mapped"}} 501' in replica.get(path)

    code = re.search(r"```python\n(.*?)```", README, re.DOTALL)[1]
    code = code.replace("127.0.0.1:9092", pipeline.address).replace('"coordinates"', f'"{pipeline.output}"')
    wanted = ["{key} {re} {im} {cluster} {status}\n".format(**result) for result in pipeline.wait_results(501)]
    assert wanted[-1].startswith("fan-1 ")
    assert printed_by(["-u", "-c", code], wanted, tmp_path / "printed") == "".join(wanted)
