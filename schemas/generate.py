"""This script writes the JSON Schemas and the AsyncAPI document beside this file, from Argand's pydantic models."""

import json
from importlib.metadata import version
from pathlib import Path

from argand.engine import wire
from argand.kafka.settings import ServiceSettings

DEFAULTS = ServiceSettings()
CHANNELS = {
    "reading": (wire.Reading, DEFAULTS.input_topic, "receive"),
    "result": (wire.Result, DEFAULTS.output_topic, "send"),
    "mode_change": (wire.ModeChange, DEFAULTS.modes_topic, "send"),
    "alert": (wire.Alert, DEFAULTS.alerts_topic, "send"),
    "rejection": (wire.Rejection, DEFAULTS.rejected_topic, "send"),
}


def documents() -> dict[str, str]:
    schemas = {
        f"{name}.schema.json": {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}
        for name, (model, _, _) in CHANNELS.items()
    }
    asyncapi = {
        "asyncapi": "3.0.0",
        "info": {"title": "Argand", "version": version("argand"), "description": "Topics have their default names."},
        "defaultContentType": "application/json",
        "channels": {
            name: {"address": topic, "messages": {name: {"payload": {"$ref": f"./{name}.schema.json"}}}}
            for name, (_, topic, _) in CHANNELS.items()
        },
        "operations": {
            f"{action}{name.title().replace('_', '')}": {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
            for name, (_, _, action) in CHANNELS.items()
        },
    }
    everything = schemas | {"asyncapi.json": asyncapi}
    return {name: json.dumps(document, indent=2, ensure_ascii=False) + "\n" for name, document in everything.items()}


if __name__ == "__main__":
    for name, text in documents().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
