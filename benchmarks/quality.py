"""Score how well the maps and clusters of Argand and its peers agree with labels that they never saw.

    python -m benchmarks.quality FOLDER [--shuffled a,b] [--ordered a,b] [--only a,b] [--window N] [--cache FOLDER]

FOLDER holds a CSV file for each set, gzipped or not, with numeric features and a `label` column. A score is the mean of
three runs, with the seeds 0, 1 and 2.

A shuffled run has 20,000 rows, repeated if need be. Only the last 2,000 (or half of a small set) are judged, and those
have not been seen before. An ordered run is one pass in recorded order, from row 0, 17 or 60. Its last three quarters
are cut into 20 blocks, and alternate blocks train the classifier that judges the rest. So a map that wanders loses.

The scores:
  Map       The balanced accuracy of 5 nearest neighbours on the coordinates.
  Clusters  The adjusted mutual information of `cluster` and the labels. Null counts as one more cluster.
  Modes     The same for `mode`.
  Ids       The number of cluster ids in the judged rows, for each label.
  Flicker   The number of changes of `mode`, for each change of the label.
  Movement  The median distance that the first half's points move during the second half, over their spread.

The other methods, of which all but the first two get standardised features:
  linear    Argand with `--neuron linear`.
  snap      Argand with `--rule snap`.
  MiniSom   It has 12 × 12 neurons, knows the stream's length, and starts from the first 500 rows' principal plane.
  PCA       It is refitted every 100 rows, to all the rows so far.
  t-SNE     It runs once, for 500 iterations, on at most 2,000 judged rows. So few can leave it behind an online method.
  DBSTREAM  River's, with a radius of 0.6 standard deviations. It is slow on wide sets.
  k-means   It has 8 clusters, and sees the whole stream first.
"""

import argparse
import warnings
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score, balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.mappers import MAPPERS, OWN_MAPPERS, Output

STREAM_ROWS, MAX_UNSEEN_ROWS, BLOCKS = 20_000, 2000, 20
FIRST_ROWS = (0, 17, 60)  # An ordered stream starts at each of these in turn, because a map depends on its start.
OFFLINE, MAX_OFFLINE_ROWS = "t-SNE", 2000


class Run(NamedTuple):
    """This is a method's output for the judged rows, with their labels and which of them teach the classifier."""

    output: Output
    labels: np.ndarray
    teaches: np.ndarray


def shuffled_stream(size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return row numbers that end with unseen rows, and which of those teach the classifier."""
    random = np.random.default_rng(seed)
    order, held = random.permutation(size), min(MAX_UNSEEN_ROWS, size // 2)
    repeats = np.concatenate([random.permutation(order[held:]) for _ in range(1 + STREAM_ROWS // (size - held))])
    return np.append(repeats[: STREAM_ROWS - held], order[:held]), np.arange(held) % 2 == 0


def ordered_stream(size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows go in order. Of the last three quarters, alternate blocks teach, so a map that wanders loses."""
    judged = 3 * size // 4
    return np.arange(FIRST_ROWS[seed], size), (BLOCKS * np.arange(judged) // judged) % 2 == 0


STREAMS = {"shuffled": shuffled_stream, "ordered": ordered_stream}


@lru_cache(maxsize=1)
def read_set(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a set's features and its labels."""
    if not (paths := sorted(folder.glob(f"{name}.csv*"))):
        raise SystemExit(f"{folder} has no {name}.csv or {name}.csv.gz")
    table = pd.read_csv(paths[0])
    labels = pd.factorize(table.pop("label"))[0]
    return table.to_numpy(float), labels


def run(folder: Path, name: str, order: str, mapper: str, seed: int, window: int | None = None) -> Run:
    features, labels = read_set(folder, name)
    rows, teaches = STREAMS[order](len(labels), seed)
    if mapper == OFFLINE:
        sample = np.linspace(0, len(teaches) - 1, min(MAX_OFFLINE_ROWS, len(teaches))).round().astype(int)
        rows, teaches = rows[-len(teaches) :][sample], teaches[sample]
    settings = {"window": window} if window else {}
    *columns, movement = MAPPERS[mapper](features[rows], seed, **settings)
    judged = [None if column is None else column[-len(teaches) :] for column in columns]
    return Run(Output(*judged, movement), labels[rows[-len(teaches) :]], teaches)


def cached_run(cache: Path | None, folder: Path, *case: str | int | None) -> Run:
    """Return `run(folder, *case)`, from the cache if there is one that holds it."""
    if cache is None:
        return run(folder, *case)
    path = cache / "-".join(str(part) for part in case if part is not None)
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        joblib.dump(tuple(run(folder, *case)), path)
    return Run(*joblib.load(path))


def judge(output: Output, labels: np.ndarray, teaches: np.ndarray) -> dict[str, float]:
    scores = {}
    if output.places is not None:
        regions = KNeighborsClassifier(5).fit(output.places[teaches], labels[teaches])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "y_pred contains classes")
            scores["Map"] = balanced_accuracy_score(labels[~teaches], regions.predict(output.places[~teaches]))
    if output.clusters is not None:
        scores["Clusters"] = adjusted_mutual_info_score(labels, output.clusters)
        scores["Ids"] = len(set(output.clusters) - {-1}) / len(set(labels))
    if output.modes is not None:
        scores["Modes"] = adjusted_mutual_info_score(labels, output.modes)
        scores["Flicker"] = np.count_nonzero(np.diff(output.modes)) / np.count_nonzero(np.diff(labels))
        scores["Movement"] = output.movement
    return scores


def names(text: str) -> list[str]:
    return text.split(",")


def parser_of_sets(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shuffled", type=names, default=[], help="sets, with commas")
    parser.add_argument("--ordered", type=names, default=[], help="the sets whose rows are in time order, with commas")
    parser.add_argument("--cache", type=Path, help="a folder that keeps each run; empty it when code or data change")
    return parser


def main() -> None:
    parser = parser_of_sets(__doc__)
    parser.add_argument("--only", type=names, default=list(MAPPERS), help=f"some of {','.join(MAPPERS)}")
    parser.add_argument("--window", type=int, help="for Argand's own methods")
    options = parser.parse_args()
    if unknown := set(options.only) - set(MAPPERS):
        parser.error(f"there is no method {min(unknown)}")
    if not options.shuffled + options.ordered:
        parser.error("name a set with --shuffled or --ordered")
    scores = []
    for order in STREAMS:
        for name, mapper in product(getattr(options, order), options.only):
            window = options.window if mapper in OWN_MAPPERS else None
            for seed in range(1 if mapper == OFFLINE else len(FIRST_ROWS)):
                judged = judge(*cached_run(options.cache, options.folder, name, order, mapper, seed, window))
                scores += [(f"{what}, {order}", mapper, name, score) for what, score in judged.items()]
    for title, rows in pd.DataFrame(scores, columns=["title", "mapper", "set", "score"]).groupby("title", sort=False):
        table = rows.pivot_table("score", "set", "mapper", sort=False)
        table.loc["mean"] = table.mean()
        print(f"{title}\n{table.round(3).to_string(index_names=False)}\n")


if __name__ == "__main__":
    main()
