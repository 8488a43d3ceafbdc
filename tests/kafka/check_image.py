"""These tests run the image that deploy/check-image has built. That script runs them, and `make test` does not.

buildah's chroot shares the machine's network and process ids, so the service listens on a free loopback port.
"""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.kafka.broker import HOST, free_port
from tests.kafka.harness import PATIENCE_S, as_messages, wait_for
from tests.kafka.test_deployment import SERVICES
from tests.support import blobs, json_lines, run_argand, write_csv

USER = 10001


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


class Container:
    def __init__(self):
        self.name = buildah("from", "--pull-never", "localhost/argand")
        self.config = json.loads(buildah("inspect", "--type=image", "localhost/argand"))["OCIv1"]["config"]

    def command(self, words, **variables):
        """The words run as the image's user and with its environment. As in Compose, they have no capabilities."""
        options = [f"--env={name}={value}" for name, value in variables.items()]
        return ["buildah", "run", "--isolation=chroot", "--cap-drop=all", *options, self.name, "--", *words]

    def is_healthy(self, port):
        command = self.command(SERVICES["argand"]["healthcheck"]["test"][1:], ARGAND_HTTP_PORT=port)
        return subprocess.run(command, capture_output=True).returncode == 0

    def compiled_files(self):
        listing = ["sh", "-c", 'find "$NUMBA_CACHE_DIR" -type f -printf "%p %T@\\n"']
        return set(subprocess.check_output(self.command(listing), text=True).splitlines())


def descendants(pid):
    children = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True).stdout.split()
    return [each for child in map(int, children) for each in (child, *descendants(child))]


@pytest.fixture
def start(pipeline):
    """Return a function that starts the image's default command in a container, and returns buildah's process."""
    processes = []

    def start(container, port):
        variables = {"BROKERS": pipeline.address, "GROUP": pipeline.group, "HTTP_HOST": HOST, "HTTP_PORT": port}
        variables |= {"INPUT_TOPIC": pipeline.input, "OUTPUT_TOPIC": pipeline.output}
        words = container.config["Entrypoint"] + container.config["Cmd"]
        command = container.command(words, **{f"ARGAND_{name}": value for name, value in variables.items()})
        processes.append(subprocess.Popen(command, stdin=subprocess.DEVNULL))
        return processes[-1]

    yield start
    for process in processes:
        if process.poll() is None:
            for pid in descendants(process.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            process.wait(PATIENCE_S)


def test_the_image_serves_and_a_second_container_goes_on_from_the_first(pipeline, start, tmp_path):
    rows = blobs(2000)
    pipeline.create()
    for done, half in enumerate((rows[:1000], rows[1000:]), 1):
        container, port = Container(), free_port()
        compiled = container.compiled_files()
        assert not container.is_healthy(port)
        process = start(container, port)
        wait_for(lambda: process.poll() is not None or container.is_healthy(port), "the health check")  # noqa: B023
        assert process.poll() is None

        pipeline.produce(as_messages(half))
        pipeline.wait_results(1000 * done)
        service = next(pid for pid in descendants(process.pid) if Path(f"/proc/{pid}/comm").read_text() == "argand\n")
        assert "\t".join(["Uid:", *[str(USER)] * 4]) in Path(f"/proc/{service}/status").read_text()
        os.kill(service, signal.SIGTERM)
        assert process.wait(PATIENCE_S) == 0
        assert compiled and container.compiled_files() == compiled, "the model was not loaded from the image's cache"

    served = pipeline.results()
    mapped = json_lines(run_argand("map", write_csv(tmp_path / "rows.csv", rows)).stdout)
    assert [result["source"]["offset"] for result in served] == list(range(2000))
    for field in ("re", "im", "cluster"):
        assert [result[field] for result in served] == pytest.approx([result[field] for result in mapped])


def test_the_user_cannot_change_the_installed_code():
    container = Container()
    writable = subprocess.check_output(container.command(["find", "/usr", "-writable", "-not", "-type", "l"]))
    assert writable == b""
