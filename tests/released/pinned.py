"""These helpers open what a release stored. `pin.py` says how it was made."""

import json
import lzma
import math
import statistics
from pathlib import Path

import msgspec
import pytest

from argand.engine.results import encode

FOLDER = Path(__file__).parent

every_format = pytest.mark.parametrize("folder", sorted(path.name for path in FOLDER.glob("format-*")))


def names(kind):
    return sorted(f"{path.parent.name}/{path.stem}" for path in FOLDER.glob(f"format-*/{kind}-*.xz"))


def pinned(name):
    return msgspec.msgpack.decode(lzma.decompress((FOLDER / f"{name}.xz").read_bytes()))


def plain(values):
    return json.loads(encode(values))


def places(results):
    """Return the fields that a frozen map keeps. The error, the novelty and the mode come from today's rules."""
    return [[each[name] for name in ("id", "key", "ts", "source", "map", "re", "im", "cluster")] for each in results]


def movement(results, expected):
    return statistics.median(
        math.dist((a["re"], a["im"]), (b["re"], b["im"])) for a, b in zip(results, expected, strict=True)
    )


def assert_goes_on(results, expected):
    """Check that a learning map goes on from the same places and clusters, though it learns by today's rules."""
    assert [each[:5] for each in places(results)] == [each[:5] for each in places(expected)]
    settled = [(ours, theirs) for ours, theirs in zip(results, expected, strict=True) if theirs["cluster"]]
    parents = {c["cluster"]: c["other"] for each in results for c in each.get("cluster_changes", ())}
    same = [b["cluster"] in (a["cluster"], parents.get(a["cluster"])) for a, b in settled]
    assert sum(same) >= 0.85 * len(settled), (sum(same), len(settled))
    assert not settled or movement(*zip(*settled, strict=True)) < 0.05


def warming(results):
    return [each["source"] for each in results if each["status"] == "warming"]


def turns(alerts):
    """Return each incident's opening and closing, with its id."""
    return [(a["key"], a["incident"], a["event"], a["resolution"]) for a in alerts if a["event"] != "updated"]
