"""Draws readings on their map with Matplotlib."""

import io
import math
from collections import Counter
from collections.abc import Sequence
from datetime import date
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import dates, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from argand.engine.results import Result
from argand.engine.view import MapView
from argand.model.field_of_values import field_of_values
from argand.storage import write_file

MAX_POINTS = 40_000
MAX_CATEGORIES = 20
MAX_LABEL_LENGTH = 30
FIGURE_OPTIONS: dict[str, Any] = {"figsize": (8.5, 7), "layout": "constrained"}
# Okabe and Ito's colours stay distinct under colour blindness. Further categories get other marker shapes.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#B8A800")
MARKERS = "o^s"
OTHER_COLOUR = "#B0B0B0"


class PlotSample:
    """Keeps an even sample of a run's results, so that a long file needs no more memory than a short one."""

    def __init__(self, colour_column: str | None) -> None:
        self._colour_column = colour_column
        self._points: list[tuple[Result, str | None]] = []
        self._seen, self._stride = 0, 1

    def add(self, result: Result, colour_value: str | None) -> None:
        if self._seen % self._stride == 0:
            self._points.append((result, colour_value if self._colour_column else _as_text(result.cluster)))
        self._seen += 1
        if len(self._points) > MAX_POINTS:
            self._points, self._stride = self._points[::2], 2 * self._stride

    def save(self, path: Path, title: str, limit: float, learned: MapView) -> None:
        results = [result for result, _ in self._points]
        is_shown = worth_drawing([each.map for each in results], [each.status for each in results], learned)
        points = list(compress(self._points, is_shown))
        places = np.array([(result.re, result.im) for result, _ in points])
        figure = Figure(**FIGURE_OPTIONS)
        axes = figure.subplots()
        axes.set_title(title, parse_math=False)
        _draw(axes, learned, limit, places, [value for _, value in points], self._colour_column)
        save_figure(figure, path, dpi=130)


def worth_drawing(map_ids: Any, statuses: Any, learned: MapView) -> NDArray[np.bool_]:
    """Choose a map's results. Those from the warm-up, when the map still moved, are left out if they are the fewer."""
    is_own = np.asarray(map_ids) == learned.id
    if not is_own.any():
        is_own = ~is_own
    is_settled = is_own & (np.asarray(statuses) != "warming")
    return np.asarray(is_settled if 2 * is_settled.sum() > is_own.sum() else is_own)


def draw_on_pyplot(
    axes: Axes | None,
    learned: MapView,
    limit: float,
    places: NDArray[np.float64],
    clusters: Sequence[Any],
    colours: Any,
    is_shown: NDArray[np.bool_] | None = None,
) -> Axes:
    """Draw on the given axes, or else in a new figure that a notebook shows. `colours` has a value for each place."""
    if colours is not None and (isinstance(colours, str) or len(colours) != len(places)):
        raise ValueError(f"color needs a label or a number for each of the {len(places):,} readings")
    candidates = np.arange(len(places)) if is_shown is None else np.flatnonzero(is_shown)
    if not len(candidates):
        raise ValueError("there are no readings to draw")
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.figure(**FIGURE_OPTIONS).subplots()
    # A random sample cannot fall in step with machines that report in turn, as every nth reading could.
    shown = np.random.default_rng(0).permutation(candidates)[:MAX_POINTS]
    every = list(clusters if colours is None else colours)
    values = [every[index] for index in shown]
    name = None if colours is None else str(getattr(colours, "name", None) or "color")
    if is_timed := any(isinstance(value, date) for value in values):  # Times get a colour bar, as numbers do.
        values = [dates.date2num(value) if isinstance(value, date) and value == value else None for value in values]
    _draw(axes, learned, limit, places[shown], list(map(_as_text, values)), name, is_timed)
    return axes


def save_figure(figure: Figure, path: Path, dpi: int | None = None) -> None:
    """Write a figure in the format that the path's suffix names."""
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:], dpi=dpi)
    write_file(path, image.getvalue())


def _draw(
    axes: Axes,
    learned: MapView,
    limit: float,
    places: NDArray[np.float64],
    values: list[str | None],
    name: str | None,
    is_timed: bool = False,
) -> None:
    """Draw the places in the colours of their values. With no `name` for them, the values are cluster ids."""
    with rc_context({"text.parse_math": False}):  # Matplotlib would take text between dollar signs for a formula.
        size = float(np.clip(30_000 / len(values), 5, 30))
        numbers = _as_numbers(values)
        if name and numbers is not None and (is_timed or len(set(values) - {None}) > MAX_CATEGORIES):
            dots = axes.scatter(places[:, 0], places[:, 1], s=size, c=numbers, cmap="viridis", linewidths=0)
            axes.figure.colorbar(
                dots, ax=axes, label=name, format=dates.DateFormatter("%Y-%m-%d %H:%M") if is_timed else None
            )
        else:
            _scatter_categories(axes, places, values, name or "cluster", size)
        badge = {"boxstyle": "circle", "facecolor": "white", "edgecolor": "#555555", "alpha": 0.85}
        for profile in learned.profiles():
            axes.text(profile.re, profile.im, str(profile.id), ha="center", va="center", size=8, bbox=badge)
        if (weights := learned.field_weights()) is not None:
            boundary = field_of_values(weights, points=90)
            axes.fill(boundary.real, boundary.imag, fill=False, color="#555555", ls="--")
            axes.text(0.02, 0.02, "dashed: field of values", transform=axes.transAxes, color="#555555")
        edges = (-1.03 * limit, 1.03 * limit)
        axes.set(xlabel="re", ylabel="im", xlim=edges, ylim=edges, aspect="equal", axisbelow=True)
        axes.grid(color="#EEEEEE")


def _scatter_categories(
    axes: Axes, places: NDArray[np.float64], values: list[str | None], title: str, size: float
) -> None:
    counts = Counter(value for value in values if value is not None)
    shown = sorted((value for value, _ in counts.most_common(MAX_CATEGORIES)), key=lambda value: (len(value), value))
    rank_of = {value: rank for rank, value in enumerate(shown)}
    ranks = np.array([rank_of.get(value or "", -1) for value in values])
    handles, labels = [], []
    for rank in np.unique(ranks).tolist():
        if rank < 0:
            colour, marker, label = OTHER_COLOUR, ".", "none" if len(shown) == len(counts) else "other"
        else:
            colour, marker, label = COLOURS[rank % len(COLOURS)], MARKERS[rank // len(COLOURS)], shown[rank]
        x, y = places[ranks == rank].T
        handles.append(axes.scatter(x, y, s=size, color=colour, marker=marker, alpha=0.6, linewidths=0))
        labels.append(label[:MAX_LABEL_LENGTH])
    axes.legend(handles, labels, title=title, loc="upper left", bbox_to_anchor=(1.01, 1), markerscale=7 / size**0.5)


def _as_text(value: Any) -> str | None:
    is_unknown = value is None or (isinstance(value, float) and math.isnan(value)) or type(value).__name__ == "NAType"
    return None if is_unknown else str(value)


def _as_numbers(values: list[str | None]) -> list[float] | None:
    try:
        return [float((value or "nan").replace(",", ".")) for value in values]
    except ValueError:
        return None
