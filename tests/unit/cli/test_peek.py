import json
import random
import re
import shlex
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from argand.cli.peek import _profile_records, command
from argand.engine.engine import Engine
from argand.model.settings import ModelSettings
from argand.preview.dry_run import DryRun
from argand.preview.sample_profile import SampleProfile
from argand.readings.messages import decode_json
from argand.readings.reading import Rejected
from argand.readings.settings import ReadingSettings
from tests.support import reading, run_argand

PUMPS = "".join(
    json.dumps({"pump": f"p{n % 2}", "ts": 1772438400 + n, "vib": {"rms": n * 7 % 11}, "hours": n + n % 2 * 900}) + "\n"
    for n in range(40)
)


@pytest.fixture
def peek(tmp_path):
    def run(text, *arguments, status=0):
        (path := tmp_path / "my pumps").write_text(text)
        result = CliRunner().invoke(command, [str(path), *arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def rows(output):
    return [re.split(r"  +", line) for line in output.splitlines()]


def test_fields_keys_rejections_and_a_command_that_agrees(peek):
    output = peek(PUMPS + 'oops\n{"pump": "p0", "features": [1, 2]}\n', "--key", "pump")
    assert ["pump", "text", "key", "41", "'p0', 'p1'"] in rows(output)
    assert ["vib.rms", "number", "feature", "40", "0 to 10"] in rows(output)
    assert "Keys (2): 'p0' (21), 'p1' (20)" in output
    assert "Times: 2026-03-02T08:00:00Z to 2026-03-02T08:00:39Z." in output
    assert "line 41: the message is not JSON" in output
    assert "line 42: the map has 2 named features" in output
    assert re.findall(r"--ignore (\S+)", output) == ["hours"]
    assert "Would map 40 readings and reject 2." in output
    assert "Mapped 40 readings and rejected 2." in run_argand(*shlex.split(output.splitlines()[-1])[1:]).stderr


def test_a_key_is_suggested_only_where_there_is_none(peek):
    assert "add --key pump." in peek(PUMPS)
    assert "add --key" not in peek(PUMPS.replace('{"pump"', '{"key": "a", "pump"'))


def test_the_command_has_the_key_of_machines_that_take_turns(peek):
    assert shlex.split(peek(PUMPS).splitlines()[-1])[-2:] == ["--key", "pump"]
    states = "ts,state,a\n" + "".join(f"{1772438400 + n},{'idle' if n < 20 else 'busy'},{n % 7}\n" for n in range(40))
    assert "--key" not in peek(states).splitlines()[-1]


def test_peek_and_map_warn_alike_of_counters_and_labels(peek, tmp_path):
    table = "n,a,label,kind\n" + "".join(f"{n},{n * 7 % 11}.5,{n % 3},{n % 2}\n" for n in range(20))
    warnings = re.findall("Warning: .*", peek(table))
    assert [re.search(r"--ignore (\w+)", warning)[1] for warning in warnings] == ["n", "label", "kind"]
    assert re.findall("Warning: .*", run_argand("map", tmp_path / "my pumps").stderr) == warnings


def test_a_table_with_one_sensor_a_row(peek):
    table = "asset;tag;value\n" + "".join(f"p7;vib;{n % 3},5\np7;rpm;{1480 - n}\n" for n in range(50))
    output = peek(table, "--count", "20")
    assert "the first 20 rows" in output
    assert ["tag", "text", "sensor", "20", "'vib', 'rpm'"] in rows(output)
    assert ["vib", "number", "feature", "10", "0.5 to 2.5"] in rows(output)


def test_influx_lines_are_recognised(peek):
    assert "Read as Influx line protocol." in peek("pump,asset=p7 vib=2.4 1772438400000000000\n")


def test_text_is_escaped(peek):
    output = peek(json.dumps({"\x1b[2J\n.label": 1, "key": "\x07\u202e"}) + "\n")
    assert all(line.isprintable() for line in output.split("\n"))
    assert r"\x1b[2J\n.label" in output


def test_nothing_to_map_fails_and_shows_the_fields(peek):
    output = peek('{"state": "idle"}\n', status=1)
    assert ["state", "text", "left out", "1", "'idle'"] in rows(output)
    assert "argand map" not in output


def test_neither_the_model_nor_pyarrow_is_loaded():
    check = "import sys, argand.cli.peek; print({'numba', 'pyarrow'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("seed", range(5))
def test_a_dry_run_rejects_what_an_engine_rejects(seed):
    chance = random.Random(seed)
    shapes = [[1, 2], [1], {"a": 1, "b": 2}, {"b": 1, "c": 2}, {"c": 1}, {"d": 1}, {"a": [1, 2]}]
    readings = [reading(shape) for shape in chance.choices(shapes, [chance.random() for _ in shapes], k=80)]
    readings += [reading([1] * length) for length in (3, 4, 4, 4)]
    predicted = list(map(DryRun(300).outcome, readings))
    real = Engine(ModelSettings()).process(readings).outcomes
    reasons = [[isinstance(each, Rejected) and each.reason for each in outcomes] for outcomes in (predicted, real)]
    assert reasons[0] == reasons[1]
    assert any(reasons[0])


@pytest.mark.parametrize("seed", range(5))
def test_a_window_is_suggested_for_what_oscillates_and_not_for_what_wanders(peek, seed):
    steps = np.random.default_rng(seed).normal(size=(1000, 3))
    rows = np.column_stack(
        [np.sin(np.arange(1000) * np.pi / 20) + 0.3 * steps[:, 0], steps[:, 1].cumsum(), steps[:, 2]]
    )
    text = "vib,level,noise\n" + "\n".join(",".join(map(str, row)) for row in rows.tolist())
    assert re.search(r"'vib' oscillates, with a cycle of about (38|39|40|41) .* --window 1[12]\d", peek(text))
    assert "--window" not in peek(text, "--ignore", "vib")


def test_a_window_is_suggested_for_a_list_of_features(peek):
    assert "--window 60" in peek("\n".join(json.dumps([np.sin(n * np.pi / 10), 1]) for n in range(500)))


def test_a_topic_of_standard_messages_shows_its_fields():
    value, sample = b'{"key": "p7", "features": {"vib": 2.4}}', SampleProfile(max_age_s=300)
    record = SimpleNamespace(partition=0, offset=0, timestamp=0, key=None, value=value, headers=())
    _profile_records([record], ReadingSettings(), decode_json, sample)
    assert {name: summary.role for name, summary in sample.fields.items()} == {"key": "key", "vib": "feature"}
