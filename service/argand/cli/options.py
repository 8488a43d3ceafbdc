"""Settings models as command-line options. A flag wins over its ARGAND_* variable, and that over the default."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from pydantic import BaseModel, SecretStr, ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource

Settings = TypeVar("Settings", bound=BaseModel)
Command = Callable[..., None]

METAVARS = {int: "N", float: "X", Path: "PATH"}


def options(**models: type[BaseModel]) -> Callable[[Command], Command]:
    """Give a command an option for each field of each model, and call it with the validated models."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**flags: Any) -> None:
            settings = {
                argument: _load(model, {name: flags.pop(name) for name in _flagged(model)})
                for argument, model in models.items()
            }
            command(**settings, **flags)

        for model in reversed(models.values()):
            for name, field in reversed(_flagged(model).items()):
                _option(name, field)(run)
        return run

    return decorate


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _flagged(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """A secret has only its variable, because any user of the machine can read a command line."""
    fields = model.model_fields.items()
    return {name: field for name, field in fields if SecretStr not in (field.annotation, *get_args(field.annotation))}


def _option(name: str, field: FieldInfo) -> Callable[[Command], Command]:
    kinds = [field.annotation, *get_args(field.annotation)]
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    shows_default = field.default not in (None, ()) and field.default is not False
    return click.option(
        flag(name),
        name,
        help=f"{field.description}  [default: {field.default}]" if shows_default else field.description,
        metavar=f"[{'|'.join(choices)}]" if choices else next((METAVARS[k] for k in kinds if k in METAVARS), None),
        multiple=_is_repeatable(field),
        is_flag=field.annotation is bool or None,
        default=None,
    )


def _is_repeatable(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is tuple


class Environment(EnvSettingsSource):
    def prepare_field_value(self, field_name: str, field: FieldInfo, value: Any, value_is_complex: bool) -> Any:
        """A repeatable option's variable is a list with commas, not JSON."""
        return value.split(",") if value and _is_repeatable(field) else value


def _load(model: type[Settings], flags: dict[str, Any]) -> Settings:
    as_settings = type(model.__name__, (model, BaseSettings), {})
    values = Environment(as_settings, env_prefix="ARGAND_", env_ignore_empty=True, case_sensitive=False)()
    try:
        return model(**values | {name: value for name, value in flags.items() if value not in (None, ())})
    except ValidationError as error:
        problem = error.errors()[0]
        where = f"{flag(str(problem['loc'][0]))}: " if problem["loc"] else ""
        raise click.UsageError(where + problem["msg"].removeprefix("Value error, ")) from None
