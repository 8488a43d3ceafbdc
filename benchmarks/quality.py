"""How well maps and clusters agree with labels that they never saw: Argand beside its peers.

    python -m benchmarks.quality FOLDER [--shuffled a,b] [--ordered a,b] [--seeds N] [--only NAME] [--window N]

FOLDER holds CSV files, gzipped or not, of numeric features and a `label` column. Each set that is named is scored
shuffled, or in its recorded order.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score, balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.mappers import MAPPERS, Output

STREAM_ROWS, MAX_UNSEEN_ROWS, BLOCKS = 20_000, 2000, 20


def shuffled_stream(size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers that end with unseen rows, and which of those teach the classifier."""
    random = np.random.default_rng(seed)
    order, held = random.permutation(size), min(MAX_UNSEEN_ROWS, size // 2)
    repeats = np.concatenate([random.permutation(order[held:]) for _ in range(1 + STREAM_ROWS // (size - held))])
    return np.append(repeats[: STREAM_ROWS - held], order[:held]), np.arange(held) % 2 == 0


def ordered_stream(size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Every row in order. Of the last three quarters, alternate blocks teach, so a map that wanders loses."""
    judged = 3 * size // 4
    return np.arange(size), (BLOCKS * np.arange(judged) // judged) % 2 == 0


def judge(output: Output, labels: np.ndarray, teaches: np.ndarray) -> dict[str, float]:
    labels, scores = labels[-len(teaches) :], {}
    if output.places is not None:
        places = output.places[-len(teaches) :]
        guesses = KNeighborsClassifier(5).fit(places[teaches], labels[teaches]).predict(places[~teaches])
        scores["Map"] = balanced_accuracy_score(labels[~teaches], guesses)
    if output.clusters is not None:
        scores["Clusters"] = adjusted_mutual_info_score(labels, output.clusters[-len(teaches) :])
    if output.modes is not None:
        modes = output.modes[-len(teaches) :]
        scores["Modes"] = adjusted_mutual_info_score(labels, modes)
        scores["Flicker"] = np.count_nonzero(np.diff(modes)) / np.count_nonzero(np.diff(labels))
        scores["Movement"] = output.movement
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shuffled", default="", help="sets, with commas")
    parser.add_argument("--ordered", default="", help="the sets whose rows are in time order, with commas")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=MAPPERS)
    parser.add_argument("--window", type=int, help="for Argand")
    options = parser.parse_args()
    mappers = MAPPERS | {"Argand": partial(MAPPERS["Argand"], window=options.window)}
    warnings.filterwarnings("ignore", "y_pred contains classes")
    scores = []
    for path in sorted(options.folder.glob("*.csv*")):
        name, table = path.name.partition(".")[0], pd.read_csv(path)
        labels, features = pd.factorize(table.pop("label"))[0], table.to_numpy(float)
        for order, stream in (("shuffled", shuffled_stream), ("ordered", ordered_stream)):
            if name not in getattr(options, order).split(","):
                continue
            for seed in range(options.seeds):
                rows, teaches = stream(len(table), seed)
                for mapper in [options.only] if options.only else MAPPERS:
                    judged = judge(mappers[mapper](features[rows], seed), labels[rows], teaches)
                    scores += [(f"{what}, {order}", mapper, name, score) for what, score in judged.items()]
    for title, rows in pd.DataFrame(scores, columns=["title", "mapper", "set", "score"]).groupby("title", sort=False):
        table = rows.pivot_table("score", "set", "mapper", sort=False)
        table.loc["mean"] = table.mean()
        print(f"{title}\n{table.round(3).to_string(index_names=False)}\n")


if __name__ == "__main__":
    main()
