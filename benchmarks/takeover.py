"""Time how long a standby takes to publish its first result after the active replica ends.

python -m benchmarks.takeover

The feed is 10,000 simulated readings a second. The replica is ended three times by SIGKILL and three times by SIGTERM.
"""

import signal
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import spread
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline, wait_for
from tests.support import ARGAND

RUNS, SERVING_S = 3, 5


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalKafka(Path(folder, "kafka")) as broker,
        Pipeline(broker.address, Path(folder), prints_logs=False) as pipeline,
    ):
        pipeline.create()
        active = pipeline.serve(has_page=True).wait_ready()
        arguments = [f"--brokers={broker.address}", f"--topic={pipeline.input}", "--rate=10000", "--count=3000000"]
        with subprocess.Popen([*ARGAND, "feed", *arguments], stderr=subprocess.DEVNULL) as feed:
            for ending in (signal.SIGKILL, signal.SIGTERM):
                delays_s = []
                for _ in range(RUNS):
                    standby = pipeline.serve(has_page=True).wait_ready()
                    time.sleep(SERVING_S)  # so that there is something to replay
                    active.process.send_signal(ending)
                    ended_s = time.monotonic()
                    wait_for(standby.count, "the standby's first result")
                    delays_s.append(time.monotonic() - ended_s)
                    active = standby
                print(f"seconds after {ending.name}: {spread(delays_s, 1)}")
            feed.terminate()


if __name__ == "__main__":
    main()
