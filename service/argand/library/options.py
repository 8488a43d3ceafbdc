"""Checks keyword arguments with the settings models that check the command line's options."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_origin

from pydantic import BaseModel, ValidationError

Settings = TypeVar("Settings", bound=BaseModel)


def settings_from(model: type[Settings], options: Mapping[str, Any]) -> Settings:
    """Build a model from those options that it has, or raise ValueError. A repeatable option may be one string."""
    own = {}
    for name, field in model.model_fields.items():
        if name in options:
            is_single = isinstance(options[name], str) and get_origin(field.annotation) is tuple
            own[name] = (options[name],) if is_single else options[name]
    try:
        return model(**own)
    except ValidationError as error:
        problem = error.errors()[0]
        where = f"{problem['loc'][0]}: " if problem["loc"] else ""
        raise ValueError(where + problem["msg"].removeprefix("Value error, ")) from None
