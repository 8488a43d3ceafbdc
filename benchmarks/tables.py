"""Prints figures as Markdown tables."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.measuring import spread


class Cost(NamedTuple):
    """Microseconds a message."""

    cpu: float
    wall: float

    @classmethod
    def of(cls, messages: float, cpu_s: float, wall_s: float) -> "Cost":
        return cls(cpu_s / messages * 1e6, wall_s / messages * 1e6)


Costs = Mapping[str, Sequence[Cost]]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
    print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def print_costs(title: str, subject: str, costs: Costs) -> None:
    rows = [[name, *(spread(figures, 2) for figures in zip(*runs, strict=True))] for name, runs in costs.items()]
    print_table(title, [subject, "CPU µs a message", "Wall µs a message"], rows)


def print_race(title: str, argand: Sequence[Cost], peers: Costs, target: float) -> None:
    """Argand's median rate must be `target` times the fastest peer's, on each clock."""
    print_costs(title, "Contender", {"Argand": argand, **peers})
    for clock, label in (("cpu", "CPU"), ("wall", "Wall")):
        medians = {name: _median(runs, clock) for name, runs in peers.items()}
        fastest = min(medians, key=medians.get)
        ratio = medians[fastest] / _median(argand, clock)
        print(f"- {label} time: {ratio:.2f}× the rate of {fastest}. Target ≥ {target:g}×: {verdict(ratio >= target)}.")
    print(flush=True)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def _median(runs: Sequence[Cost], clock: str) -> float:
    return statistics.median(getattr(cost, clock) for cost in runs)
