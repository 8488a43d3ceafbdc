"""This module checks that stored state can be used under the present settings."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from argand.engine.settings import EngineSettings
from argand.engine.state.snapshot import CheckpointError
from argand.model.settings import MAP_DEFINING, ModelSettings

FIXED = (*MAP_DEFINING, "map_per")  # Every other setting may change from one start to the next.


def settings_to_store(model: ModelSettings, engine: EngineSettings) -> dict[str, Any]:
    return model.model_dump() | {"map_per": engine.map_per}


def stored_model(stored: Mapping[str, Any]) -> ModelSettings:
    """Return the stored model settings. One that did not exist when they were stored takes its default."""
    try:
        return ModelSettings(**{name: value for name, value in stored.items() if name != "map_per"})
    except ValidationError as error:
        names = ", ".join(_flag(str(name)) for problem in error.errors() for name in problem["loc"][:1])
        raise CheckpointError(
            f"a newer release of Argand wrote it, with settings that this one lacks: {names}"
        ) from None


def check_settings(stored: Mapping[str, Any], model: ModelSettings, engine: EngineSettings) -> None:
    """Raise `CheckpointError` if a setting that defines the maps has changed."""
    then = settings_to_store(stored_model(stored), EngineSettings()) | dict(stored)
    now = settings_to_store(model, engine)
    if changed := [name for name in FIXED if then[name] != now[name]]:
        differences = [f"{_flag(name)} {_shown(then[name])} (now {_shown(now[name])})" for name in changed]
        raise CheckpointError(f"it was made with other model settings: {', '.join(differences)}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _shown(value: object) -> object:
    return "not set" if value is None else value
