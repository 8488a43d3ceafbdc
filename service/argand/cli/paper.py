"""`argand paper` reruns the experiments of the paper that Argand's map comes from."""

from pathlib import Path

import click
from pydantic import BaseModel, Field

from argand.cli.options import options
from argand.cli.paths import check_paths
from argand.cli.running import needing_extra, one_line_errors
from argand.storage import write_file


class PaperSettings(BaseModel):
    out: Path = Field(Path("paper-results"), description="The folder for the figures and results.md.")
    seeds: int = Field(20, ge=4, le=10_000, description="How many seeds to run, counting from 0.")


@click.command("paper")
@options(settings=PaperSettings)
def command(settings: PaperSettings) -> None:
    """Rerun the experiments of Georgiou and Voigt (IJCNN 2013), draw their figures and print the results."""
    with needing_extra("paper"):
        from threadpoolctl import threadpool_limits

        from argand.offline.plot import save_figure
        from argand.paper.experiments import run_all
        from argand.paper.figures import figures
        from argand.paper.tables import tables

    # On a few hundred points, threads spend longer waiting for each other than working.
    with one_line_errors(), threadpool_limits(1):
        settings.out.mkdir(parents=True, exist_ok=True)
        click.echo(f"Running seeds 0 to {settings.seeds - 1}. The first run also compiles the model.", err=True)
        results = run_all(settings.seeds)
        report, drawn = tables(results), figures(results)
        check_paths({}, {name: settings.out / name for name in ["results.md", *drawn]})
        write_file(settings.out / "results.md", report.encode())
        for name, figure in drawn.items():
            save_figure(figure, settings.out / name)
    click.echo(report)
    click.echo(f"Wrote {', '.join(drawn)} and results.md to {settings.out}.", err=True)
