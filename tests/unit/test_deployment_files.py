"""What the deployment files promise, checked without a container engine."""

import json
import re
import tomllib
from itertools import chain
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]
SERVERS = [name for name, service in SERVICES.items() if "ports" in service]


def dockerfile_arguments(instruction: str) -> list[str]:
    return re.findall(rf"^{instruction} (.+)$", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE)


def addresses_by_listener(variable: str) -> dict[str, str]:
    return dict(listener.split("://") for listener in SERVICES["kafka"]["environment"][variable].split(","))


def in_grafana(path: str | Path) -> str:
    """The text of a file that is mounted in Grafana's container."""
    sources = {Path(mount.split(":")[1]): mount.split(":")[0] for mount in SERVICES["grafana"]["volumes"]}
    return (ROOT / sources[Path(path).parent] / Path(path).name).read_text()


@pytest.mark.parametrize("name", SERVERS)
def test_ports_are_published_on_loopback_only(name):
    assert all(port.startswith("127.0.0.1:") for port in SERVICES[name]["ports"])


@pytest.mark.parametrize("name", [*SERVERS, "notify"])
def test_every_server_has_a_health_check(name):
    assert SERVICES[name]["healthcheck"]["test"][0] == "CMD"


@pytest.mark.parametrize("name", SERVICES)
def test_every_service_restarts_and_can_have_replicas(name):
    assert SERVICES[name]["restart"] == "unless-stopped"
    assert "container_name" not in SERVICES[name]


def test_images_are_pinned_to_a_patch_release():
    images = [service["image"] for service in SERVICES.values() if "image" in service] + dockerfile_arguments("FROM")
    assert [image for image in images if not re.search(r":v?\d+\.\d+\.\d+", image)] == []


def test_the_tests_run_the_kafka_that_compose_runs():
    version = re.search(r'^KAFKA_VERSION = "(.+?)"', (ROOT / "deploy/local-kafka").read_text(), re.MULTILINE)[1]
    assert SERVICES["kafka"]["image"] == f"apache/kafka:{version}"


def test_servers_keep_their_data_in_named_volumes():
    mounts = {
        name: [mount.split(":")[1] for mount in service.get("volumes", []) if mount.split(":")[0] in COMPOSE["volumes"]]
        for name, service in SERVICES.items()
    }
    assert mounts["kafka"] == [SERVICES["kafka"]["environment"]["KAFKA_LOG_DIRS"]]
    assert f"--storage.tsdb.path={mounts['prometheus'][0]}" in SERVICES["prometheus"]["command"]
    assert f"--storage.path={mounts['alertmanager'][0]}" in SERVICES["alertmanager"]["command"]
    assert mounts["grafana"] == ["/var/lib/grafana"]


def test_grafana_lets_visitors_look_and_nobody_log_in():
    environment = SERVICES["grafana"]["environment"]
    assert environment["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    assert environment["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert environment["GF_AUTH_DISABLE_LOGIN_FORM"] == "true"
    assert environment["GF_AUTH_BASIC_ENABLED"] == "false"


def test_grafana_finds_the_dashboard_and_its_data_source():
    home = Path(SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    [provider] = yaml.safe_load(in_grafana("/etc/grafana/provisioning/dashboards/provider.yml"))["providers"]
    assert Path(provider["options"]["path"]) == home.parent

    [source] = yaml.safe_load(in_grafana("/etc/grafana/provisioning/datasources/prometheus.yml"))["datasources"]
    assert {panel["datasource"]["uid"] for panel in json.loads(in_grafana(home))["panels"]} == {source["uid"]}
    assert source["url"] == "http://prometheus:" + SERVICES["prometheus"]["ports"][0].split(":")[-1]
    scraping = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]


def test_kafka_advertises_addresses_that_containers_and_the_host_can_reach():
    bound = addresses_by_listener("KAFKA_LISTENERS")
    advertised = addresses_by_listener("KAFKA_ADVERTISED_LISTENERS")
    assert advertised["CONTAINERS"] == "kafka" + bound["CONTAINERS"]
    assert SERVICES["argand"]["environment"]["ARGAND_BROKERS"] == advertised["CONTAINERS"]
    assert SERVICES["feed"]["environment"]["ARGAND_BROKERS"] == advertised["CONTAINERS"]
    assert SERVICES["kafka"]["ports"] == [advertised["HOST"] + bound["HOST"]]


def test_prometheus_and_the_published_port_lead_to_the_service_and_the_notifier():
    jobs = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())["scrape_configs"]
    ports = {name: str(found["port"]) for job in jobs for found in job["dns_sd_configs"] for name in found["names"]}
    assert ports == {name: SERVICES[name]["environment"]["ARGAND_HTTP_PORT"] for name in ("argand", "notify")}
    assert {SERVICES[name]["environment"]["ARGAND_HTTP_HOST"] for name in ports} == {"0.0.0.0"}
    assert ports["argand"] == SERVICES["argand"]["ports"][0].split(":")[-1]


@pytest.mark.parametrize("name", ["alertmanager", "prometheus"])
def test_links_lead_to_the_published_port(name):
    published = SERVICES[name]["ports"][0].rpartition(":")[0]
    assert f"--web.external-url=http://{published}" in SERVICES[name]["command"]


def test_the_service_s_alerts_and_prometheus_s_lead_to_alertmanager():
    address = "alertmanager:" + SERVICES["alertmanager"]["ports"][0].split(":")[-1]
    notify, service = (SERVICES[name]["environment"] for name in ("notify", "argand"))
    assert notify["ARGAND_URL"] == f"${{NOTIFY_URL:-http://{address}}}"
    assert all(notify[name] == service[name] for name in ("ARGAND_BROKERS", "ARGAND_OUTPUT_TOPIC"))
    alerting = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())["alerting"]
    assert alerting["alertmanagers"] == [{"static_configs": [{"targets": [address]}]}]


def test_the_service_is_given_time_for_its_last_checkpoint():
    assert int(SERVICES["argand"]["stop_grace_period"].removesuffix("s")) > 20


def test_the_image_does_not_run_as_root():
    assert int(dockerfile_arguments("USER")[-1]) > 0


def test_the_build_context_holds_what_the_dockerfile_copies():
    copied = {source for arguments in dockerfile_arguments("COPY") for source in arguments.split()[:-1]}
    let_in = set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert copied == let_in
    assert all((ROOT / source).exists() for source in copied)


def test_every_dependency_is_pinned_within_its_range():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values())):
        if requirement.name != "argand":
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement
