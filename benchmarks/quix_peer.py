"""Run Quix Streams, exactly once, around a model that answers for each scaled reading and then learns from it.

python -m benchmarks.quix_peer BROKERS GROUP INPUT OUTPUT {minisom,minisom+trees} FEATURES

It runs in the environment that `peer_environments` makes, where Argand is not installed.
"""

import itertools
import sys
from collections.abc import Callable

import numpy as np
from quixstreams import Application

COMMIT_S = 1.0
PATIENCE_S = 60
DECAY_STEPS = 10_000_000


def with_minisom(width: int) -> Callable[[dict], dict]:
    from minisom import MiniSom

    som, steps = MiniSom(12, 12, width, sigma=3, random_seed=0), itertools.count()

    def place(message: dict) -> dict:
        x = np.array(message["features"])
        cell = som.winner(x)
        som.update(x, cell, next(steps), DECAY_STEPS)
        return {"id": message.get("id"), "re": int(cell[0]), "im": int(cell[1])}

    return place


def with_minisom_and_trees(width: int) -> Callable[[dict], dict]:
    """Give each reading a place and a novelty, as Argand does. The trees are River's defaults."""
    from river.anomaly import HalfSpaceTrees

    on_map, trees = with_minisom(width), HalfSpaceTrees(limits=dict.fromkeys(range(width), (-3.0, 3.0)), seed=0)

    def place(message: dict) -> dict:
        x = dict(enumerate(message["features"]))
        novelty = trees.score_one(x)
        trees.learn_one(x)
        return on_map(message) | {"novelty": novelty}

    return place


def main(brokers: str, group: str, input_topic: str, output_topic: str, model: str, width: str) -> None:
    app = Application(
        broker_address=brokers,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=COMMIT_S,
        consumer_extra_config={"fetch.queue.backoff.ms": 50},  # the default can starve a busy consumer for a second
        producer_extra_config={"linger.ms": 100},
        loglevel="WARNING",
    )
    place = {"minisom": with_minisom, "minisom+trees": with_minisom_and_trees}[model](int(width))
    readings = app.dataframe(app.topic(input_topic, value_deserializer="json"))  # its JSON is orjson
    readings.apply(place).to_topic(app.topic(output_topic, value_serializer="json"))
    app.run(timeout=PATIENCE_S)


if __name__ == "__main__":
    main(*sys.argv[1:])
