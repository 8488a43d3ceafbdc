"""Opens what a release stored. `pin.py` says how it was made."""

import json
import lzma
import math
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
    """What a frozen map keeps exactly. The error, the novelty and the mode come from today's rules."""
    return [[each[name] for name in ("id", "key", "ts", "source", "map", "re", "im", "cluster")] for each in results]


def assert_goes_on(results, expected):
    """A map that learns does so by today's rules, from the same places and clusters."""
    assert [each[:5] for each in places(results)] == [each[:5] for each in places(expected)]
    settled = [(ours, theirs) for ours, theirs in zip(results, expected, strict=True) if theirs["cluster"]]
    parents = {c["cluster"]: c["other"] for each in results for c in each.get("cluster_changes", ())}
    near = [math.dist((a["re"], a["im"]), (b["re"], b["im"])) < 0.1 for a, b in settled]
    same = [b["cluster"] in (a["cluster"], parents.get(a["cluster"])) for a, b in settled]
    assert min(sum(near), sum(same)) >= 0.85 * len(settled), (sum(near), sum(same), len(settled))


def warming(results):
    return [each["source"] for each in results if each["status"] == "warming"]


def turns(alerts):
    """Each incident's opening and closing, by its id."""
    return [(a["key"], a["incident"], a["event"], a["resolution"]) for a in alerts if a["event"] != "updated"]
