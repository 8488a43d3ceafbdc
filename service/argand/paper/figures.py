"""This module draws the paper's figures. It always uses the first seeds, whatever those show."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from argand.model.field_of_values import field_of_values
from argand.paper.experiments import (
    BALL_RATES,
    BALL_STAGES,
    PASSES,
    Labels,
    Results,
    Run,
    balls,
    iris,
    lattice,
    lattice_neuron,
)

SEEDS_SHOWN = 4
STYLES = (("#0072B2", "o"), ("#E69F00", "^"), ("#009E73", "s"))  # These stay distinct under colour blindness.


def figures(results: Results) -> dict[str, Figure]:
    """Return each figure under its file's name."""
    return {
        "lattice.png": _lattice(results.lattice["quadratic"]),
        "iris-quadratic.png": _iris(results.iris["quadratic"], "Iris, quadratic neuron (figures 6 to 9)"),
        "iris-linear.png": _iris(results.iris["linear"], "Iris, linear neuron"),
        "balls.png": _balls(results.balls),
    }


def _lattice(runs: list[Run]) -> Figure:
    figure, panels = _figure_with_panels(
        "21 × 21 evenly spread points through random neurons (figures 1 to 4)", 2, SEEDS_SHOWN
    )
    rows = lattice()
    unit_rows = np.array([row / np.linalg.norm(row) for row in rows if row.any()])
    for seed, (before, after) in enumerate(panels.T):
        for axes, passes in ((before, 0), (after, PASSES)):
            _scatter(axes, runs[seed], passes, np.zeros(len(rows), np.int64), ["outputs"], f"seed {seed}")
        neuron = lattice_neuron(seed)
        boundary, unit = field_of_values(neuron.weights), neuron.outputs(unit_rows)
        before.fill(boundary.real, boundary.imag, fill=False, edgecolor="black", label="field of values")
        before.plot(unit.real, unit.imag, ".", color="#D55E00", markersize=2, label="inputs made unit length")
    return _with_legend(figure)


def _iris(runs: list[Run], title: str) -> Figure:
    figure, panels = _figure_with_panels(title, 2, SEEDS_SHOWN)
    for seed, column in enumerate(panels.T):
        for axes, passes in zip(column, (0, PASSES), strict=True):
            _scatter(axes, runs[seed], passes, iris()[1], ["setosa", "versicolor", "virginica"], f"seed {seed}")
    return _with_legend(figure)


def _balls(methods: dict[str, list[Run]]) -> Figure:
    figure, panels = _figure_with_panels("Two balls in six dimensions, seed 0 (figures 10 to 15)", len(BALL_RATES), 5)
    for name, (*maps, curve) in zip(BALL_RATES, panels, strict=True):
        run = methods[name][0]
        for axes, passes in zip(maps, (0, *BALL_STAGES), strict=True):
            _scatter(axes, run, passes, balls(0)[1], ["first ball", "second ball"], f"rate {name}")
        curve.plot(range(1, len(run.errors) + 1), run.errors, color="black", linewidth=0.8)
        curve.set(title=f"rate {name}, error", xlabel="pass", ylabel="½ Σ |d − y|²")
    return _with_legend(figure)


def _scatter(axes: Axes, run: Run, passes: int, labels: Labels, names: Sequence[str], title: str) -> None:
    axes.set(title=f"{title}, {f'{passes} passes' if passes else 'untrained'}", xlabel="Re y", ylabel="Im y")
    if passes not in run.outputs:
        axes.text(0.5, 0.5, "diverged", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return
    for label, (name, (colour, marker)) in enumerate(zip(names, STYLES, strict=False)):
        y = run.outputs[passes][labels == label]
        axes.scatter(y.real, y.imag, s=12, color=colour, marker=marker, linewidths=0, label=name)
    axes.locator_params(nbins=4)


def _figure_with_panels(title: str, rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(3.3 * columns, 3 * rows + 0.6), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns, squeeze=False)


def _with_legend(figure: Figure) -> Figure:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, markerscale=2)
    return figure
