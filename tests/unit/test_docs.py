"""Holds the README and the manual to the code. The recipes and the paper's examples have tests of their own."""

import doctest
import importlib
import re
import shlex
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from click.testing import CliRunner

from argand.cli.feed import FeedSettings
from argand.cli.main import main
from argand.engine import wire
from argand.readings.pumps import MODES, SENSORS, WORN_PUMP
from argand.telemetry.stats import ServiceStats
from argand.web.server import monitoring_routes
from docs import generate_options

ROOT = Path(__file__).parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / "service").with_suffix("").parts)
    for path in sorted(ROOT.glob("service/**/*.py"))
    if b">>> " in path.read_bytes()
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
WORN = f"simulated-pump-{WORN_PUMP}"


def blocks(page, *languages):
    return [code for language, code in FENCED.findall(PAGES[page]) if language in languages]


def prose(page):
    return FENCED.sub("", PAGES[page])


def command_lines(page):
    """The arguments of each `argand` command, in a block or in the text."""
    lines = "".join(blocks(page, "sh", "console")).replace("\\\n", "").splitlines()
    for line in lines + re.findall(r"`([^`]+)`", prose(page)):
        if found := re.match(r"\s*(?:\$ |docker compose exec (?:-T )?argand )?argand ([^#<>|]+)", line, re.DOTALL):
            yield shlex.split(found[1])


def check_usage(command, arguments):
    """Parse without opening any file. The text may name a command or an option and leave its value out."""
    context = click.Context(command)
    if isinstance(command, click.Group):
        if arguments and arguments != ["--help"]:
            subcommand = command.get_command(context, arguments[0])
            assert subcommand, f"there is no command {arguments[0]}"
            check_usage(subcommand, arguments[1:])
        return
    values, extra, _ = command.make_parser(context).parse_args(list(arguments))
    assert not extra
    for option in command.params:
        if isinstance(value := values.get(option.name), str) and (option.metavar or "").startswith("["):
            assert value in option.metavar.strip("[]").split("|")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_help_lists_the_research_options_apart():
    for command in ("serve", "map", "demo"):
        everyday, research = CliRunner().invoke(main, [command, "--help"]).output.split("\nResearch:\n")
        assert "--sensitivity" in everyday
        for option in ("--rule", "--neuron", "--grid-spacing", "--grid-limit", *["--passes"] * (command == "map")):
            assert option in research and option not in everyday
    assert CliRunner().invoke(main, ["--help"]).output.split("\nResearch:\n")[1].split()[0] == "paper"


def test_the_options_page_is_current():
    assert PAGES["docs/options.md"] == generate_options.page(), "run `python docs/generate_options.py`"


def run_examples(page):
    """Run a page's Python blocks in order, and return the names that they define."""
    names = {}
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), names)
    return names


# The README's one block needs a broker, so tests/kafka/test_example.py runs it.
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python") and page != "README.md"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert any(getattr(value, "__module__", "").startswith("argand") for value in run_examples(page).values())


@pytest.fixture(scope="module")
def guide():
    """What the examples of docs/coordinates.md define."""
    return SimpleNamespace(**run_examples("docs/coordinates.md"))


def test_the_guide_finds_the_worn_pump_among_its_peers(guide):
    assert len(guide.distances) == 8
    assert guide.distances[WORN] > 2 * guide.distances.drop(WORN).max()


def test_the_guide_finds_when_the_wear_began(guide):
    worn = guide.pumps[guide.pumps.key == WORN]
    # The pump is worn when it runs at full speed with the flow of part load.
    began = worn.ts[(worn.speed_rpm > 2900) & (worn.flow_m3_h < 100)].min()
    assert f"{began:%H:%M} on {began.day} {began:%B}" == "09:20 on 3 March"
    assert set(guide.alike.key) == {WORN}
    assert began <= guide.alike.ts.min() <= began + timedelta(minutes=5)


def test_the_guide_s_region_holds_the_throttled_readings_and_no_others(guide):
    throttled = (guide.pumps.speed_rpm - MODES["throttled"].sensors()[SENSORS.index("speed_rpm")]).abs() < 60
    assert throttled[guide.inside].all()
    assert guide.inside[throttled].mean() > 0.95
    assert len(guide.hours) == 8


def test_the_readme_s_consumer_has_ten_lines():
    (consumer,) = blocks("README.md", "python")
    assert len(consumer.splitlines()) == 10


def test_the_readme_agrees_with_the_compose_file():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    (consumer,), commands = blocks("README.md", "python"), "".join(blocks("README.md", "sh"))
    broker, service = (
        re.sub(r"\$\{\w+:-(\d+)}:\d+", r"\1", services[name]["ports"][0]) for name in ("kafka", "argand")
    )
    variables = services["argand"]["environment"]
    assert f'"{broker}"' in consumer
    assert f'["{variables["ARGAND_OUTPUT_TOPIC"]}"]' in consumer
    assert f"http://{service}/metrics" in commands
    assert "docker compose exec -T argand argand feed -\n" in commands
    assert FeedSettings().topic == variables["ARGAND_INPUT_TOPIC"]


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_docstring_examples_give_what_they_show(module):
    outcome = doctest.testmod(importlib.import_module(module), verbose=False)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("line", sorted({shlex.join(line) for page in PAGES for line in command_lines(page)}))
def test_command_lines_parse(line):
    check_usage(main, shlex.split(line))


@pytest.mark.parametrize("line", ["sevre", "serve --topic t", "serve --rule best", "map a b", "ctl status --all"])
def test_a_wrong_command_line_would_be_caught(line):
    with pytest.raises((AssertionError, click.UsageError)):
        check_usage(main, line.split())


def test_example_messages_fit_the_wire_models():
    reading, result, changes, mode_change, alert, rejection = blocks("docs/messages.md", "json")
    wire.Reading.model_validate_json(reading)
    wire.Result.model_validate_json(result)
    assert wire.Result.model_validate_json(f"{result.rstrip().removesuffix('}')}, {changes}}}").cluster_changes
    wire.ModeChange.model_validate_json(mode_change)
    wire.Alert.model_validate_json(alert)
    wire.Rejection.model_validate_json(rejection)


async def test_the_table_of_metrics_is_what_is_served():
    (app := web.Application()).add_routes(monitoring_routes(ServiceStats()))
    async with TestClient(TestServer(app)) as client:
        served = await (await client.get("/metrics")).text()
    first_cells = " ".join(re.findall(r"^\| (`argand_[^|]*)", PAGES["docs/operating.md"], re.MULTILINE))
    assert sorted(re.findall(r"argand_\w+", first_cells)) == sorted(re.findall(r"# TYPE (argand_\w+)", served))


def test_relative_links_resolve():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
            path, _, anchor = link.partition("#")
            target = ((ROOT / page).parent / path).resolve() if path else (ROOT / page).resolve()
            if not target.exists() or (anchor and anchor not in anchors(str(target.relative_to(ROOT.resolve())))):
                broken.append(f"{page}: {link}")
    assert not broken


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page.startswith("docs/") and f"]({page})" not in PAGES["README.md"]] == []
