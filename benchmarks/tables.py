"""This module prints figures as Markdown tables."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.measuring import spread


class Cost(NamedTuple):
    """This is the cost of one message, in microseconds."""

    cpu: float
    wall: float

    @classmethod
    def of(cls, messages: float, cpu_s: float, wall_s: float) -> "Cost":
        return cls(cpu_s / messages * 1e6, wall_s / messages * 1e6)


Costs = Mapping[str, Sequence[Cost]]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
    print(f"\n### {title}\n", *lines, "", sep="\n", flush=True)


def print_costs(title: str, subject: str, costs: Costs) -> None:
    rows = [[name, *(spread(figures, 2) for figures in zip(*runs, strict=True))] for name, runs in costs.items()]
    print_table(title, [subject, "CPU µs a message", "Wall µs a message"], rows)


def print_ratio(title: str, ours: Sequence[Cost], theirs: Sequence[Cost], target: float | None = None) -> None:
    """Print the ratio of two rates. It is taken within each round, because a slow spell of the machine slows both."""
    cpu, wall = ([b[clock] / a[clock] for a, b in zip(ours, theirs, strict=True)] for clock in range(2))
    goal = f" Target ≥ {target:g}: {verdict(statistics.median(cpu) >= target)}." if target else ""
    print(
        f"- {title}: {spread(cpu, 2)} times the rate by CPU time, and {spread(wall, 2)} by the clock.{goal}", flush=True
    )


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
