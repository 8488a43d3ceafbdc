"""A real Schema Registry for tests: Apicurio, in memory, on loopback."""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.kafka.broker import HOST, START_TIMEOUT_S, free_port, require

# Each version, with the path of Confluent's API in it. Apicurio 3.3 would need Java 21.
APICURIO_2, APICURIO_3 = "2.3.1.Final", "3.0.9"
CONFLUENT_API = {APICURIO_2: "/apis/ccompat/v6", APICURIO_3: "/apis/ccompat/v7"}
JVM_OPTIONS = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
OPTIONS = [f"-Dquarkus.http.host={HOST}", "-Dapicurio.rest.deletion.artifact.enabled=true"]


def fetch(version: str) -> Path:
    """Return its jar, whose folder appears beside Kafka's in the cache whole or not at all."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "argand"
    if not (folder := cache / f"apicurio-{version}").is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache, prefix="fetching-") as scratch:
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{version}:tar.gz:all"
            command = ["mvn", "--batch-mode", "--quiet", "dependency:copy", artifact, f"-DoutputDirectory={scratch}"]
            subprocess.run(command, cwd=scratch, check=True)
            (unpacked := Path(scratch, "app")).mkdir()
            subprocess.run(["tar", "-xzf", *Path(scratch).glob("*.tar.gz")], cwd=unpacked, check=True)
            unpacked.rename(folder)
    return folder / f"apicurio-registry-app-{version}-runner.jar"


class Apicurio:
    def __init__(self, version: str, port: int) -> None:
        self._root = f"http://{HOST}:{port}"
        self.url = self._root + CONFLUENT_API[version]

    def call(self, method: str, path: str, body: bytes | None = None, headers: dict | None = None):
        """Its own API, which is what its serializers use."""
        request = urllib.request.Request(f"{self._root}/apis/registry/v2{path}", body, headers or {}, method=method)
        with urllib.request.urlopen(request, timeout=30) as reply:
            return json.loads(reply.read() or "null")

    def add(self, name: str, schema: dict | str, kind: str = "AVRO", references=()) -> dict:
        """Return the new artifact's description, with its `globalId` and `contentId`."""
        content = {"content": schema if isinstance(schema, str) else json.dumps(schema), "references": references}
        headers = {"X-Registry-ArtifactId": name, "X-Registry-ArtifactType": kind}
        headers["Content-Type"] = "application/create.extended+json"
        return self.call("POST", "/groups/plant/artifacts", json.dumps(content).encode(), headers)


@contextmanager
def running_apicurio(version: str, folder: Path) -> Iterator[Apicurio]:
    require("java", "mvn")
    jar, port, log = fetch(version), free_port(), folder / "apicurio.log"
    command = ["java", *JVM_OPTIONS, *OPTIONS, f"-Dquarkus.http.port={port}", "-jar", jar]
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        registry, deadline = Apicurio(version, port), time.monotonic() + START_TIMEOUT_S
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                registry.call("GET", "/search/artifacts")
                break
            time.sleep(0.2)
        else:
            raise RuntimeError(f"Apicurio did not start. Its log ends:\n{log.read_text(errors='replace')[-4000:]}")
        yield registry
    finally:
        process.kill()
        process.wait()
