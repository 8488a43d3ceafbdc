"""Runs each recipe of docs/sources.md, as it is written there."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest

from argand.cli.options import options
from argand.engine.engine import Engine
from argand.engine.results import Result
from argand.kafka.decoding import Decoding
from argand.kafka.settings import RegistrySettings
from argand.model.settings import ModelSettings
from argand.readings.messages import MessageReader
from argand.readings.settings import ReadingSettings
from tests import protobuf
from tests.registry import MockRegistry, record_of
from tests.support import FakeRecord

PAGE = (Path(__file__).parents[3] / "docs/sources.md").read_text()
RECIPES = dict(re.findall(r"^### (.*?)\n(.*?)(?=^##)", PAGE, re.DOTALL | re.MULTILINE))
STEPS = re.compile(r"```\w+\n([^`]*)```\n```sh\nargand serve(.*)\n```\n(?:Key `(.*?)`|No key.*), features `(.*)`")


def settings_from(arguments):
    found = {}
    command = options(fields=ReadingSettings, registry=RegistrySettings)(lambda **settings: found.update(settings))
    click.command("serve")(command).main(shlex.split(arguments), standalone_mode=False)
    return found["fields"], found["registry"]


@pytest.mark.parametrize("title", RECIPES)
async def test_recipe(title):
    lines, arguments, key, features = STEPS.search(RECIPES[title]).groups()
    messages = lines.encode().splitlines()
    with MockRegistry() as mock:
        fields, registry = settings_from(re.sub(r"http://\S+", mock.url, arguments))
        if fields.format == "avro":
            messages = mock.serialize(record_of(pump="string", vib="double", rpm="int"), map(json.loads, messages))
        if fields.format == "protobuf":
            text = 'syntax = "proto3"; message Pump { string pump = 1; double vib = 2; int32 rpm = 3; }'
            pump = protobuf.classes(recipe=text)["Pump"]
            messages = protobuf.serialize(mock.url, [pump(**json.loads(each)) for each in messages])
        records, decoding = [FakeRecord(message) for message in messages], Decoding(fields, registry)
        await decoding.prepare(records)
    entries = MessageReader(fields, decoding.decode).read(records)[1]
    *skips, result = Engine(ModelSettings(), fields=fields).process(entries).outcomes
    assert (skips, type(result), result.key) == ([None] * len(skips), Result, key)

    pieces = entries[:-1] or entries  # the last of several only ends the round
    found = [
        f"{name}={value:g}"
        for piece in pieces
        for name, value in zip(piece.layout.names or range(piece.layout.count), piece.values, strict=True)
    ]
    assert found == features.split()


def test_the_telegraf_configuration_agrees_with_its_lines():
    recipe = RECIPES["MQTT, through Telegraf"]
    configuration = tomllib.loads(re.search(r"```toml\n([^`]*)", recipe)[1])
    (parsing,) = configuration["inputs"]["mqtt_consumer"][0]["topic_parsing"]
    tags = dict(zip(parsing["tags"].split("/"), ["plant", "p7", "vib"], strict=True))
    lines, arguments, *_ = STEPS.search(recipe).groups()
    assert all(f",{tag}={part}" in lines for tag, part in tags.items() if tag != "_")
    assert settings_from(arguments)[0].format == configuration["outputs"]["kafka"][0]["data_format"]
