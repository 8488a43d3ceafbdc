"""The `argand` command. A subcommand's module is imported only when it runs, which keeps `--help` quick."""

import atexit
import gc
import importlib

import click

COMMANDS = {
    "serve": "Map a Kafka topic of readings to a topic of coordinates.",
    "page": "Serve the page of a service's whole fleet.",
    "map": "Map a file of readings, with no broker.",
    "peek": "Show how a topic or a file would be read.",
    "demo": "Map simulated pumps, with no broker.",
    "feed": "Send a file, or simulated pumps, to a topic.",
    "tail": "Print a topic's committed records.",
    "notify": "Post alerts to a URL, Slack or Alertmanager.",
    "ctl": "Act on a running service.",
}
RESEARCH_COMMANDS = {"paper": "Rerun the published experiments and draw their figures."}


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *RESEARCH_COMMANDS]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        # Imports and batches make many objects and few cycles, so by default the collector runs often and in vain.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        return importlib.import_module(f"argand.cli.{name}").command if name in self.list_commands(ctx) else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, commands in (("Commands", COMMANDS), ("Research", RESEARCH_COMMANDS)):
            with formatter.section(heading):
                formatter.write_dl(list(commands.items()))


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="argand")
def main() -> None:
    """Map sensor streams onto the complex plane with a single quadratic neuron.

    Each option is also an environment variable: --input-topic is ARGAND_INPUT_TOPIC.
    """
