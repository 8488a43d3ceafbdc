"""A real Apache Kafka node for tests, run by deploy/local-kafka."""

import asyncio
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

LOCAL_KAFKA = Path(__file__).parents[2] / "deploy" / "local-kafka"
HOST = "127.0.0.1"
START_TIMEOUT_S = 300  # the first start also fetches Kafka
STOP_TIMEOUT_S = 30

_ports_given: set[int] = set()


def require(*programs: str) -> None:
    """Skip the test if a program is missing. Under CI=true fail instead, since a skip would go unseen."""
    missing = [program for program in programs if shutil.which(program) is None]
    if not missing:
        return
    reason = f"not on PATH: {', '.join(missing)}"
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def free_port(count: int = 1) -> int:
    """The first of some unused loopback ports, below the ephemeral range so that no client takes one in a restart."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        if not _ports_given.isdisjoint(ports := range(port, port + count)):
            continue
        try:
            for each in ports:
                with socket.socket() as probe:
                    probe.bind((HOST, each))
        except OSError:
            continue
        _ports_given.update(ports)
        return port


class LocalKafka:
    """One node, which keeps its port and its topics from one start to the next.

    `properties` override the broker's, and may be changed between starts. Overridden `listeners` must
    keep a plaintext one on `address`, which is where `start` looks for the node.
    """

    def __init__(self, data: Path, properties: dict | None = None, first_port: int = 0, node: int = 0) -> None:
        self.data = data
        self.properties = dict(properties or {})
        first_port, self.env = first_port or free_port(), None
        self.port = first_port + max(node - 1, 0)
        self._options = [f"--port={first_port}", *(["--nodes=3", f"--node={node}"] if node else [])]
        self.address = f"{HOST}:{self.port}"
        self.log = data / f"broker{node or ''}.log"
        self._process: subprocess.Popen | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start the node, unless it is running, and wait until it serves."""
        if self._process is not None and self._process.poll() is None:
            return
        require("java", "mvn")
        command = [sys.executable, LOCAL_KAFKA, *self._options, f"--data={self.data}"]
        command += [f"--set={key}={value}" for key, value in self.properties.items()]
        self.data.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.env)
        try:
            self._wait_until_serving(self._process)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Shut the node down in good order."""
        if self._process is None:
            return
        self._process.terminate()
        try:
            self._process.wait(STOP_TIMEOUT_S)
        finally:
            self.kill()

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def kill(self) -> None:
        """End the node at once, as a crash would."""
        if self._process is None:
            return
        self._process.kill()
        self._process.wait()
        self._process = None

    def _wait_until_serving(self, process: subprocess.Popen) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self._is_serving():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(
                    f"Kafka did not start. Its log ends:\n{self.log.read_text(errors='replace')[-4000:]}"
                )
            time.sleep(0.2)

    def _is_serving(self) -> bool:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, self.port)) != 0:
                return False
        # On a thread of its own, because an async test calls this from inside its event loop.
        with ThreadPoolExecutor(max_workers=1) as pool:
            return pool.submit(asyncio.run, self._lists_a_broker()).result()

    async def _lists_a_broker(self) -> bool:
        admin = AIOKafkaAdminClient(bootstrap_servers=self.address, request_timeout_ms=5000)
        try:
            await admin.start()
            return bool((await admin.describe_cluster())["brokers"])
        except (KafkaError, OSError):
            return False
        finally:
            await admin.close()


class LocalCluster:
    """One node or three, started and killed together."""

    def __init__(self, data: Path, size: int, properties: dict) -> None:
        port = free_port(2 * size)
        self.nodes = [LocalKafka(data, properties, port, node * (size > 1)) for node in range(1, size + 1)]
        self.address = ",".join(node.address for node in self.nodes)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

    def start(self) -> None:
        with ThreadPoolExecutor(len(self.nodes)) as pool:  # none serves until two have started
            list(pool.map(LocalKafka.start, self.nodes))

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()
