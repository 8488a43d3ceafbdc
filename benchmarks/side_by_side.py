"""This command draws the maps of Argand and its peers side by side, coloured by labels that none of them saw.

    python -m benchmarks.side_by_side FOLDER [--shuffled a,b] [--ordered a,b] [--cache FOLDER] --output FILE.png

Each panel shows the judged rows of the first run of `benchmarks.quality`, with that run's score.
"""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.quality import STREAMS, Run, cached_run, judge, parser_of_sets

TITLES = {"Argand": "Argand", "PCA": "Online PCA", "MiniSom": "MiniSom", "t-SNE": "Offline t-SNE"}
COLOURS = colormaps["tab20"](np.r_[0:20:2, 1:20:2])  # The ten strong colours come first.
MAX_POINTS, PANEL_INCHES = 2000, 2.6
JITTER = 0.35  # MiniSom's points are scattered within their cell, or each would hide the one before.


def draw_panel(axes: Axes, mapper: str, run: Run) -> None:
    random = np.random.default_rng(0)
    shown = random.permutation(len(run.labels))[:MAX_POINTS]
    places = run.output.places[shown]
    if mapper == "MiniSom":
        places = places + random.uniform(-JITTER, JITTER, places.shape)
    axes.scatter(*places.T, s=5, c=COLOURS[run.labels[shown] % len(COLOURS)], linewidths=0)
    axes.set_title(f"{TITLES[mapper]}: {judge(*run)['Map']:.2f}", fontsize=11)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_color("0.75")


def main() -> None:
    parser = parser_of_sets(__doc__)
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()
    if not (sets := [(name, order) for order in STREAMS for name in getattr(options, order)]):
        parser.error("name a set with --shuffled or --ordered")
    figure = Figure((PANEL_INCHES * len(TITLES), PANEL_INCHES * len(sets)), dpi=110, layout="constrained")
    for row, (name, order) in zip(figure.subplots(len(sets), len(TITLES), squeeze=False), sets, strict=True):
        row[0].set_ylabel(f"{name}, {order}", fontsize=11)
        for axes, mapper in zip(row, TITLES, strict=True):
            draw_panel(axes, mapper, cached_run(options.cache, options.folder, name, order, mapper, 0))
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(options.output, optimize=True)  # A palette keeps it small.


if __name__ == "__main__":
    main()
