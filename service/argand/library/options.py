"""Checks keyword arguments with the settings models that check the command line's options."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, get_origin

import numpy as np
from pydantic import BaseModel, ValidationError

Settings = TypeVar("Settings", bound=BaseModel)


def settings_from(model: type[Settings], options: Mapping[str, Any]) -> Settings:
    """Build a model from those options that it has, or raise ValueError. A repeatable option may be one string."""
    own = {}
    for name, field in model.model_fields.items():
        if name in options:
            value = options[name].item() if isinstance(options[name], np.generic) else options[name]
            own[name] = (value,) if isinstance(value, str) and get_origin(field.annotation) is tuple else value
    try:
        return model(**own)
    except ValidationError as error:
        problem = error.errors()[0]
        where = f"{problem['loc'][0]}: " if problem["loc"] else ""
        raise ValueError(where + problem["msg"].removeprefix("Value error, ")) from None


def with_keyword_hint(message: str) -> str:
    """Add how to give, in Python, the first command-line flag that a message names."""
    if found := re.search(r"(?<!\S)--([a-z][a-z-]+)", message):
        return f"{message.removesuffix('.')} (in Python, {found[0]} is the keyword {found[1].replace('-', '_')})"
    return message
