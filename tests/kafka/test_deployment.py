"""The compose file's own commands, environment and health checks, run as plain processes on loopback.

Only addresses and folders are swapped for ones that exist outside a container.
"""

import asyncio
import json
import math
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from aiokafka import AIOKafkaConsumer
from prometheus_client.parser import text_string_to_metric_families

from tests.kafka.broker import LOCAL_KAFKA, LocalKafka, free_port, require
from tests.kafka.harness import Pipeline, wait_for
from tests.kafka.paging import alert, publish

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
PROMETHEUS_CONFIG = ROOT / "deploy/prometheus/prometheus.yml"
RULES = ROOT / "deploy/prometheus/rules.yml"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/argand.json").read_text())
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel["targets"]
}
MAPPED = 'argand_messages_total{outcome="mapped"}'
PATIENCE_S = 120


def swapped(text: str, swaps: dict[str, str]) -> str:
    text = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", text)  # a variable takes its default
    for inside, outside in swaps.items():
        text = text.replace(inside, outside)
    return text


@dataclass
class Container:
    """A compose service's process, outside its container."""

    name: str
    swaps: dict[str, str]
    process: subprocess.Popen
    log: Path

    def is_healthy(self) -> bool:
        return passes_health_check(self.name, self.swaps)

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert self.process.poll() is None, f"{self.name} exited:\n{self.log.read_text()}"
            assert time.monotonic() < deadline, f"gave up waiting for {self.name}:\n{self.log.read_text()}"
            time.sleep(0.5)


def environment_of(name: str, swaps: dict[str, str]) -> dict[str, str]:
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("ARGAND_")}
    own = {key: swapped(value, swaps) for key, value in SERVICES[name].get("environment", {}).items()}
    return inherited | own | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def passes_health_check(name: str, swaps: dict[str, str]) -> bool:
    command = [swapped(word, swaps) for word in SERVICES[name]["healthcheck"]["test"][1:]]
    check = subprocess.run(command, env=environment_of(name, swaps), capture_output=True, timeout=PATIENCE_S)
    return check.returncode == 0


@contextmanager
def running(name: str, entrypoint: list[str], swaps: dict[str, str], folder: Path) -> Iterator[Container]:
    command = entrypoint + [swapped(word, swaps) for word in SERVICES[name]["command"]]
    log = folder / f"{name}.log"
    with log.open("wb") as output:
        environment = environment_of(name, swaps) | {"ARGAND_PAGE_DIR": str(folder / "page")}  # The image sets it.
        process = subprocess.Popen(command, env=environment, cwd=folder, stdout=output, stderr=output)
    try:
        yield Container(name, swaps, process, log)
    finally:
        process.kill()
        process.wait()


def broker_properties() -> dict[str, str]:
    """The properties that Kafka's image makes of its environment, less those that hold an address or a folder."""
    return {
        variable.removeprefix("KAFKA_").lower().replace("_", "."): value
        for variable, value in SERVICES["kafka"]["environment"].items()
        if variable.startswith("KAFKA_") and not any(word in variable for word in ("LISTENER", "VOTERS", "LOG_DIRS"))
    }


def get(port: int, path: str) -> str:
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


@dataclass
class Stack:
    kafka: LocalKafka
    service: Container
    feed: Container
    http_port: int

    def metrics(self) -> str:
        return get(self.http_port, "/metrics")

    def mapped(self) -> float:
        samples = (sample for family in text_string_to_metric_families(self.metrics()) for sample in family.samples)
        return sum(s.value for s in samples if s.name == "argand_messages_total" and s.labels["outcome"] == "mapped")


@pytest.fixture(scope="module")
def stack(tmp_path_factory) -> Iterator[Stack]:
    """Kafka, the service and the feed, once readings are being mapped."""
    folder = tmp_path_factory.mktemp("stack")
    with LocalKafka(folder / "kafka", broker_properties()) as kafka:
        http_port = free_port()
        swaps = {"8000": str(http_port), "0.0.0.0": "127.0.0.1", "kafka:19092": kafka.address}
        with (
            running("argand", ["argand"], swaps, folder) as service,
            running("feed", ["argand"], swaps, folder) as feed,
        ):
            stack = Stack(kafka, service, feed, http_port)
            service.wait_until(service.is_healthy)
            feed.wait_until(lambda: service.process.poll() is not None or stack.mapped())
            assert service.process.poll() is None, service.log.read_text()
            yield stack


def compose_command() -> list[str]:
    if shutil.which("docker") and subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0:
        return ["docker", "compose"]
    if shutil.which("docker-compose") is None and shutil.which("micromamba") is None:
        pytest.skip("Docker Compose is not installed, and .ci/run needs micromamba to install it")
    require("docker-compose")
    return ["docker-compose"]


@pytest.mark.parametrize("service_port", ["8000", "8000-8003"])
def test_compose_accepts_the_file(service_port):
    command = [*compose_command(), "config", "--format=json"]
    environment = os.environ | {"SERVICE_PORT": service_port}
    config = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert config.returncode == 0, config.stderr
    ports = json.loads(config.stdout)["services"]["argand"]["ports"]
    assert [(port["host_ip"], port["published"]) for port in ports] == [("127.0.0.1", service_port)]


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "config", PROMETHEUS_CONFIG],
        ["check", "rules", RULES],
        ["test", "rules", RULES.with_suffix(".test.yml")],
    ],
    ids=["config", "rules", "rule tests"],
)
def test_promtool_passes_the_prometheus_files(arguments):
    require("promtool")
    check = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr


def test_compose_passes_options_on_from_its_environment():
    options = {"ARGAND_ALLOWED_HOST": "argand.example,plant.example", "ARGAND_COMMIT_INTERVAL": "2"}
    command = [*compose_command(), "config", "--format=json"]
    config = subprocess.run(command, cwd=ROOT, env=os.environ | options, capture_output=True, check=True)
    assert json.loads(config.stdout)["services"]["argand"]["environment"].items() >= options.items()


@pytest.mark.parametrize("name", ["argand", "notify"])
def test_the_health_check_fails_when_the_process_is_down(name):
    assert not passes_health_check(name, {SERVICES[name]["environment"]["ARGAND_HTTP_PORT"]: str(free_port())})


async def test_the_feed_comes_out_as_coordinates(stack):
    topic = SERVICES["argand"]["environment"]["ARGAND_OUTPUT_TOPIC"]
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=stack.kafka.address, auto_offset_reset="earliest", isolation_level="read_committed"
    ) as consumer:
        result = json.loads((await asyncio.wait_for(consumer.getone(), PATIENCE_S)).value)
    assert result.keys() >= {"re", "im", "error"}
    assert result["source"]["offset"] == 0


def test_promtool_accepts_the_live_metrics(stack, notifier_port):
    require("promtool")
    for metrics in (stack.metrics(), get(notifier_port, "/metrics")):
        check = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True, text=True)
        assert check.returncode == 0, check.stdout + check.stderr


@pytest.fixture(scope="module")
def alertmanager_port(tmp_path_factory) -> Iterator[int]:
    require("prometheus-alertmanager", "amtool")
    folder, port = tmp_path_factory.mktemp("alertmanager"), free_port()
    swaps = {"=/alertmanager": f"={folder}", "=/etc/": f"={ROOT}/deploy/", ":9093": f":{port}"}
    entrypoint = ["prometheus-alertmanager", f"--web.listen-address=127.0.0.1:{port}"]
    with running("alertmanager", entrypoint, swaps, folder) as container:
        container.wait_until(container.is_healthy)
        yield port


def firing(alertmanager_port: int, name: str) -> list[dict]:
    return [each for each in json.loads(get(alertmanager_port, "/api/v2/alerts")) if name in each["labels"].values()]


@pytest.fixture(scope="module")
def notifier_port(stack, alertmanager_port, tmp_path_factory) -> Iterator[int]:
    port = free_port()
    swaps = {"8001": str(port), "0.0.0.0": "127.0.0.1", "kafka:19092": stack.kafka.address}
    swaps["alertmanager:9093"] = f"127.0.0.1:{alertmanager_port}"
    with running("notify", ["argand"], swaps, tmp_path_factory.mktemp("notify")) as container:
        container.wait_until(container.is_healthy)
        yield port


def test_an_alert_reaches_alertmanager(stack, alertmanager_port, notifier_port, tmp_path):
    topic = SERVICES["argand"]["environment"]["ARGAND_OUTPUT_TOPIC"] + ".alerts"
    publish(Pipeline(stack.kafka.address, tmp_path), alert("opened", "by-hand"), topic=topic)
    [page] = wait_for(lambda: firing(alertmanager_port, "by-hand"), "the alert")
    assert page["generatorURL"] == "http://127.0.0.1:8000/#incident=by-hand&key=pump-7"


@dataclass
class Prometheus:
    port: int

    def ask(self, path: str, **parameters: str) -> dict:
        answer = json.loads(get(self.port, f"/api/v1/{path}?{urlencode(parameters)}"))
        assert answer["status"] == "success", answer
        return answer["data"]

    def query(self, expression: str) -> list[dict]:
        return self.ask("query", query=expression)["result"]


@pytest.fixture(scope="module")
def prometheus(stack, alertmanager_port, notifier_port, tmp_path_factory) -> Iterator[Prometheus]:
    """Prometheus at a quicker pace, once its rules have seen the service make progress.

    Its rules have one more alert, which always fires, so that the dashboard's panel of alerts has one to show.
    """
    require("prometheus", "promtool")
    folder = tmp_path_factory.mktemp("prometheus")
    config = yaml.safe_load(
        PROMETHEUS_CONFIG.read_text().replace("alertmanager:9093", f"127.0.0.1:{alertmanager_port}")
    )
    config["global"] |= {"scrape_interval": "1s", "evaluation_interval": "1s"}
    for job, port in zip(config["scrape_configs"], (stack.http_port, notifier_port), strict=True):
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}"]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    rules = yaml.safe_load(RULES.read_text())
    rules["groups"][0]["rules"].append({"alert": "ArgandAlways", "expr": "vector(1)"})
    (folder / RULES.name).write_text(yaml.safe_dump(rules))

    prometheus = Prometheus(free_port())
    address = f"127.0.0.1:{prometheus.port}"
    swaps = {"=/prometheus": f"={folder}/data", "/etc/prometheus": str(folder), "127.0.0.1:9090": address}
    entrypoint = ["prometheus", f"--web.listen-address={address}", "--rules.alert.resend-delay=1s"]
    with running("prometheus", entrypoint, swaps, folder) as container:
        container.wait_until(container.is_healthy)
        container.wait_until(lambda: prometheus.query("instance:argand_records:rate2m > 0"))
        yield prometheus


def test_prometheus_scrapes_the_service_and_the_notifier(prometheus):
    assert prometheus.query(f"{MAPPED} > 0")
    assert sorted(series["metric"]["job"] for series in prometheus.query("up == 1")) == ["argand", "argand-notify"]


def test_prometheus_s_alerts_reach_alertmanager(prometheus, alertmanager_port):
    [page] = wait_for(lambda: firing(alertmanager_port, "ArgandAlways"), "Prometheus's alert")
    assert page["generatorURL"].startswith(f"http://127.0.0.1:{prometheus.port}/")


def test_the_rules_run_on_series_that_the_service_has(prometheus):
    [group] = prometheus.ask("rules")["groups"]
    assert {rule["name"]: rule.get("lastError") for rule in group["rules"] if rule["health"] != "ok"} == {}
    expressions = " ".join(rule["query"] for rule in group["rules"])
    selectors = set(re.findall(r"\b(?:argand_\w+|up\b)(?:\{.*?\})?", expressions)) - {"argand_records"}
    assert selectors
    assert [selector for selector in selectors if not prometheus.query(selector)] == []


@pytest.mark.parametrize("name", QUERIES)
def test_each_dashboard_query_returns_data(name, prometheus):
    if "process_" in QUERIES[name] and sys.platform != "linux":
        pytest.skip("the process's metrics come from /proc")
    found = prometheus.query(QUERIES[name].replace("$__rate_interval", "5m"))
    assert found
    assert all(math.isfinite(float(series["value"][1])) for series in found), found


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--data=data"], "java is not on PATH"),
        (["--fetch-only"], "mvn is not on PATH"),
        (["--data=data", "--set=oops"], "expected KEY=VALUE"),
        (["--data=data", "--port=70000"], "expected a port"),
        ([], "required: --data"),
    ],
)
def test_local_kafka_says_what_it_lacks(arguments, complaint, tmp_path):
    bare_machine = os.environ | {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, LOCAL_KAFKA, *arguments]
    node = subprocess.run(command, cwd=tmp_path, env=bare_machine, capture_output=True, text=True)
    assert node.returncode != 0
    assert complaint in node.stderr
    assert "Traceback" not in node.stderr


def test_local_kafka_refuses_a_port_in_use(tmp_path):
    node = LocalKafka(tmp_path)
    with socket.create_server(("127.0.0.1", node.port)), pytest.raises(RuntimeError, match="is in use"):
        node.start()
