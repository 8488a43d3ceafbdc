"""Writes options.md beside this file, from the commands themselves."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
from pydantic import BaseModel

from argand.cli.main import main
from argand.cli.options import RESEARCH_SECTION, SECTIONS, section_of

PAGE = Path(__file__).with_name("options.md")
TITLES = (*SECTIONS.values(), RESEARCH_SECTION)
CTL_HEADING = "## `argand ctl`"
HEAD = """\
# Options

<!-- Written by `python docs/generate_options.py`. Edit the options' descriptions in the code. -->

Each option is also an environment variable, except those listed under one `ctl` command: `--input-topic` is
`ARGAND_INPUT_TOPIC`. A flag wins over its variable. A repeatable option's variable is a list with commas.
Passwords have a variable and no flag.
"""


def commands(group: click.Group = main, path: str = "argand") -> Iterator[tuple[str, click.Command]]:
    """Every command that does something, with the words that call it."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def _models(command: click.Command) -> list[type[BaseModel]]:
    """The settings that were given to the command's `options` decorator."""
    return list(inspect.getclosurevars(command.callback).nonlocals.get("models", {}).values())


def _rows(command: click.Command) -> Iterator[tuple[str | None, str]]:
    """Each row of a table, with the title of the shared group that it belongs to, if any."""
    flags = {option.name: option for option in command.params if isinstance(option, click.Option)}
    for model in _models(command):
        for name, field in model.model_fields.items():
            option = flags.pop(name, None)
            row = _row(option) if option else f"| `ARGAND_{name.upper()}` | | {field.description} |"
            yield section_of(model, name), row
    for option in flags.values():
        yield None, _row(option)


def _row(option: click.Option) -> str:
    value = "" if option.is_flag else " " + option.make_metavar(click.Context(main)).strip("[]").replace("|", r"\|")
    meaning, _, default = (option.help or "").partition("  [default: ")
    note = " Repeatable." if option.multiple and "repeat" not in meaning.lower() else ""
    return f"| `{option.opts[0]}{value}` | {f'`{default[:-1]}` ' if default else ''}| {meaning}{note} |"


def _table(rows: list[str]) -> str:
    return "\n".join(["| Option | Default | Meaning |", "|---|---|---|", *dict.fromkeys(rows)])


def page() -> str:
    blocks, shared = [HEAD.rstrip()], defaultdict(list)
    for path, command in commands():
        groups = defaultdict(list)
        for title, row in _rows(command):
            groups[title].append(row)
            shared[title].append(row)
        arguments = command.collect_usage_pieces(click.Context(command))[1:]
        own = groups.pop(None, [])
        links = ", ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in TITLES if title in groups)
        summary = " ".join(inspect.cleandoc(command.help or "").split("\n\n")[0].split())
        usage, shares = " ".join([path, *arguments]), [f"Shared options: {links}."] if links else []
        if not path.startswith("argand ctl "):
            blocks += [f"## `{usage}`", summary, *shares]
        else:  # These commands all have the same shared options, which are listed once.
            if CTL_HEADING not in blocks:
                blocks += [CTL_HEADING, *shares]
            blocks += [f"### `{usage}`", summary]
        blocks += [_table(own)] if own else []
    blocks.append("## Shared options")
    for title in TITLES:
        blocks += [f"### {title}", _table(shared[title])]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
