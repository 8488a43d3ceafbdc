"""Turns settings models into options. A flag wins over its ARGAND_* variable, and that wins over the default."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from pydantic import BaseModel, SecretStr, ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource

from argand.model.settings import RESEARCH

Settings = TypeVar("Settings", bound=BaseModel)
Command = Callable[..., None]

METAVARS = {int: "N", float: "X", Path: "PATH"}
RESEARCH_SECTION = "Research"
# The options that several commands share are listed under these headings, by the class that declares them.
SECTIONS = {
    "ClusterSettings": "Kafka connection",
    "ServiceNames": "Service names",
    "ReadingSettings": "Fields",
    "FileSettings": "Tables",
    "RegistrySettings": "Schema Registry",
    "ModelSettings": "Model",
    "EngineSettings": "Maps",
    "HttpSettings": "HTTP",
    "AccessSettings": "Acting on the page",
    "PageSettings": "History",
    "CtlSettings": "Waiting for an answer",
}


class SectionedOption(click.Option):
    def __init__(self, *arguments: Any, section: str | None, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.section = section


class SectionedCommand(click.Command):
    """A command whose help lists its own options, then the shared ones by section, and then those for research."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section in (None, *SECTIONS.values(), RESEARCH_SECTION):
            own = [option for option in self.get_params(ctx) if getattr(option, "section", None) == section]
            if records := [record for option in own if (record := option.get_help_record(ctx))]:
                with formatter.section(section or "Options"):
                    formatter.write_dl(records)


def section_of(model: type[BaseModel], name: str) -> str | None:
    if RESEARCH in model.model_fields[name].metadata:
        return RESEARCH_SECTION
    owner = next(base for base in model.__mro__ if name in inspect.get_annotations(base))
    return SECTIONS.get(owner.__name__)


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
                _option(name, field, section_of(model, name))(run)
        return run

    return decorate


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _flagged(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """Return the fields that get a flag. A secret gets none, because any user of a machine can read command lines."""
    fields = model.model_fields.items()
    return {name: field for name, field in fields if SecretStr not in (field.annotation, *get_args(field.annotation))}


def _option(name: str, field: FieldInfo, section: str | None) -> Callable[[Command], Command]:
    kinds = [field.annotation, *get_args(field.annotation)]
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    shows_default = field.default not in (None, ()) and field.default is not False
    return click.option(
        flag(name),
        name,
        cls=SectionedOption,
        section=section,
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
        """Read a repeatable option's variable as a list with commas, where pydantic would expect JSON."""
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
