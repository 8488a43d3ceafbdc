"""This module sums up the results over all seeds, as Markdown tables."""

from collections.abc import Iterator, Sequence

import numpy as np

from argand.paper.experiments import BALL_RATES, BALL_STAGES, PASSES, Results, Run, balls, iris, lattice
from argand.paper.measures import adjusted_rand_index, distance_correlation, movement, separable, silhouette

NONE = "–"


def tables(results: Results) -> str:
    """Return the tables of every experiment. A cell is a median with its quartiles, or a count of runs."""
    sections = {
        "Evenly spread points": _lattice_rows(results.lattice),
        "Iris": _iris_rows(results.iris),
        "Two balls: runs in which a line separates the classes": _separation_rows(results.balls),
        "Two balls: movement and error": _movement_rows(results.balls),
    }
    return "\n".join(f"### {title}\n\n{_markdown(*rows)}" for title, rows in sections.items())


def _lattice_rows(methods: dict[str, list[Run]]) -> Iterator[list[str]]:
    rows = lattice()
    yield ["Method", "Passes", "Distance correlation", "Silhouette"]
    yield ["the input itself", NONE, "1", f"{silhouette(rows.view(np.complex128).ravel()):.2f}"]
    for name, runs in methods.items():
        for passes in runs[0].outputs:
            outputs = [run.outputs[passes] for run in runs if passes in run.outputs]
            correlations = [distance_correlation(y, rows) for y in outputs]
            yield [name, str(passes), _quartiles(correlations), _quartiles([silhouette(y) for y in outputs])]


def _iris_rows(methods: dict[str, list[Run]]) -> Iterator[list[str]]:
    species = iris()[1]
    yield ["Method", "Passes", "Diverged", "Adjusted Rand index", "Runs that rose / fell by 0.05", "Setosa separable"]
    for name, runs in methods.items():
        # Before and after are measured on the same runs, so that they can be compared.
        finished = [run for run in runs if PASSES in run.outputs]
        scores: dict[int, list[float]] = {}
        stages = (0, PASSES) if 0 in runs[0].outputs else (PASSES,)
        for passes in stages:
            outputs = [run.outputs[passes] for run in finished]
            scores[passes] = [adjusted_rand_index(y, species) for y in outputs]
            gains = np.subtract(scores[passes], scores.get(0, scores[passes]))
            yield [
                name,
                str(passes),
                _count([PASSES not in run.outputs for run in runs]) if passes else NONE,
                _quartiles(scores[passes]),
                f"{sum(gains > 0.05)} / {sum(gains < -0.05)}" if len(scores) == 2 else NONE,
                _count([separable(y, species == 0) for y in outputs]),
            ]


def _separation_rows(methods: dict[str, list[Run]]) -> Iterator[list[str]]:
    first_ball, stages = balls(0)[1] == 0, (0, PASSES, *BALL_STAGES)
    yield [
        "Rate or method",
        "Before",
        *(f"Pass {passes}" for passes in stages[1:]),
        "Mixed before, separate at the end",
    ]
    for name, runs in methods.items():
        apart = [{passes: separable(y, first_ball) for passes, y in run.outputs.items()} for run in runs]
        counts = [_count([run[passes] for run in apart if passes in run]) for passes in stages]
        yield [name, *counts, _count([run.get(stages[-1], False) for run in apart if not run.get(0, True)])]


def _movement_rows(methods: dict[str, list[Run]]) -> Iterator[list[str]]:
    _, middle, end = BALL_STAGES
    yield ["Rate", f"Moved, passes 0 to {end}", f"Moved, {middle} to {end}", "First error", "Last error", "Error rose"]
    for name in BALL_RATES:
        runs = [run for run in methods[name] if end in run.outputs]
        yield [
            name,
            *(_quartiles([movement(run.outputs[start], run.outputs[end]) for run in runs]) for start in (0, middle)),
            *(_quartiles([run.errors[index] for run in runs], digits=3) for index in (0, -1)),
            f"in {np.mean([np.diff(run.errors) > 0 for run in runs]):.0%} of passes" if runs else NONE,
        ]


def _quartiles(values: Sequence[float], digits: int = 2) -> str:
    if not values:
        return NONE
    low, median, high = (f"{value:.{digits}f}" for value in np.percentile(values, [25, 50, 75]))
    return f"{median} ({low} to {high})"


def _count(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}" if outcomes else NONE


def _markdown(header: list[str], *rows: list[str]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *rows))
