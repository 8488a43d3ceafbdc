"""Holds the imports to the table in docs/architecture.md."""

import ast
import gc
import re
from functools import cache
from pathlib import Path

import pytest

from argand.engine.engine import Engine
from argand.model.settings import ModelSettings

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "service/argand"
LAYERS = re.findall(r"^\| `(\w+)(?:\.py)?` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)
CORE = LAYERS[: LAYERS.index("telemetry")]
NETWORK_AND_CLOCKS = {"aiohttp", "aiokafka", "asyncio", "http", "prometheus_client", "socket", "ssl", "time", "urllib"}


@cache
def nodes(layer):
    # Python 3.11's parser fails if a finaliser that runs inside it formats a traceback, which parses source too.
    gc.collect()
    paths = [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]
    return [node for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]


def imports(layer):
    """The full name of everything that the layer imports, at any depth of its code."""
    for node in nodes(layer):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape these checks"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def libraries(layer):
    return {name.split(".")[0] for name in imports(layer)}


def test_the_table_names_every_part():
    parts = {path.relative_to(SOURCE).parts[0].removesuffix(".py") for path in SOURCE.rglob("*.py")}
    assert set(LAYERS) == parts - {"__init__", "__main__"}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_only_up_the_table(layer):
    used = {name.split(".")[1] for name in imports(layer) if name.startswith("argand.")}
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])


@pytest.mark.parametrize("layer", CORE)
def test_the_core_knows_no_network_and_no_clock(layer):
    assert not libraries(layer) & NETWORK_AND_CLOCKS
    calls = {node.func.attr for node in nodes(layer) if isinstance(getattr(node, "func", None), ast.Attribute)}
    assert not calls & {"now", "utcnow", "today"}


def test_only_the_client_package_imports_aiokafka():
    assert [layer for layer in LAYERS if "aiokafka" in libraries(layer)] == ["kafka"]
    assert {path.parent.name for path in SOURCE.rglob("*.py") if b"from aiokafka" in path.read_bytes()} == {"client"}


@pytest.mark.parametrize("layer", LAYERS[LAYERS.index("engine") + 1 :])
def test_the_engine_is_closed(layer):
    private = tuple(
        f"argand.engine.{module}."
        for module in ("maps", "map_group", "mapper", "fleet", "clocks", "silence", "operations", "interventions")
    )
    assert [name for name in imports(layer) if name.startswith(private)] == []


def test_an_engine_shows_nothing_but_its_view():
    assert [name for name in vars(Engine(ModelSettings())) if not name.startswith("_")] == ["view"]
