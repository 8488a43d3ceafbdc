"""Draws a map's results to an image file."""

import io
from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from argand.engine.results import Result
from argand.engine.view import MapView
from argand.model.field_of_values import field_of_values
from argand.storage import write_file

MAX_POINTS = 40_000
MAX_CATEGORIES = 20
# Okabe and Ito's colours, which stay distinct under colour blindness. Marker shapes take over after them.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#B8A800")
MARKERS = "o^s"
OTHER = "#B0B0B0"


class MapPlot:
    """Keeps an even sample of the results, so that a long file needs no more memory than a short one."""

    def __init__(self, colour_column: str | None) -> None:
        self._column = colour_column
        self._points: list[tuple[Result, str | None]] = []
        self._seen, self._stride = 0, 1

    def add(self, result: Result, carried: str | None) -> None:
        if self._seen % self._stride == 0:
            cluster = None if result.cluster is None else str(result.cluster)
            self._points.append((result, carried if self._column else cluster))
        self._seen += 1
        if len(self._points) > MAX_POINTS:
            self._points, self._stride = self._points[::2], 2 * self._stride

    def save(self, path: Path, title: str, limit: float, learned: MapView) -> None:
        own = [point for point in self._points if point[0].map == learned.id] or self._points
        warm = [point for point in own if point[0].status != "warming"]
        points = warm if 2 * len(warm) > len(own) else own
        places = np.array([(result.re, result.im) for result, _ in points])
        with rc_context({"text.parse_math": False}):  # a dollar sign in a name is a dollar sign
            figure = Figure(figsize=(8.5, 7), layout="constrained")
            axes = figure.subplots()
            self._scatter(figure, axes, places, [value for _, value in points])
            for profile in learned.profiles():
                badge = {"boxstyle": "circle", "facecolor": "white", "edgecolor": "#555555", "alpha": 0.85}
                axes.text(profile.re, profile.im, str(profile.id), ha="center", va="center", size=8, bbox=badge)
            if (weights := learned.field_weights()) is not None:
                boundary = field_of_values(weights, points=90)
                axes.fill(boundary.real, boundary.imag, fill=False, color="#555555", ls="--", label="field of values")
                axes.legend(loc="lower left")
            edge = (-1.03 * limit, 1.03 * limit)
            axes.set(title=title, xlabel="re", ylabel="im", xlim=edge, ylim=edge, aspect="equal", axisbelow=True)
            axes.grid(color="#EEEEEE")
            save_figure(figure, path, dpi=130)

    def _scatter(self, figure: Figure, axes: Axes, places: np.ndarray, values: list[str | None]) -> None:
        size = float(np.clip(30_000 / len(values), 5, 30))
        counts = Counter(value for value in values if value is not None)
        numbers = _as_numbers(values)
        if self._column and numbers is not None and len(counts) > MAX_CATEGORIES:
            dots = axes.scatter(places[:, 0], places[:, 1], s=size, c=numbers, cmap=colormaps["viridis"], linewidths=0)
            figure.colorbar(dots, label=self._column)
            return
        shown = sorted((value for value, _ in counts.most_common(MAX_CATEGORIES)), key=lambda v: (len(v), v))
        rank_of = {value: rank for rank, value in enumerate(shown)}
        ranks = np.array([rank_of.get(value or "", -1) for value in values])
        handles, labels = [], []
        for rank in np.unique(ranks).tolist():
            colour, marker = (OTHER, ".") if rank < 0 else (COLOURS[rank % 7], MARKERS[rank // 7])
            x, y = places[ranks == rank].T
            handles.append(axes.scatter(x, y, s=size, color=colour, marker=marker, alpha=0.6, linewidths=0))
            labels.append(shown[rank][:30] if rank >= 0 else "none" if len(shown) == len(counts) else "other")
        figure.legend(
            handles, labels, title=self._column or "cluster", loc="outside right upper", markerscale=7 / size**0.5
        )


def save_figure(figure: Figure, path: Path, dpi: int | None = None) -> None:
    """Write a figure in the format that the path's suffix names."""
    figure.savefig(image := io.BytesIO(), format=path.suffix[1:], dpi=dpi)
    write_file(path, image.getvalue())


def _as_numbers(values: list[str | None]) -> list[float] | None:
    try:
        return [float((value or "nan").replace(",", ".")) for value in values]
    except ValueError:
        return None
