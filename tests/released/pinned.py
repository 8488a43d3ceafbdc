"""Opens what a release stored. `pin_format_1.py` says how it was made."""

import json
import lzma
from pathlib import Path

import msgspec

from argand.engine.results import encode

FOLDER = Path(__file__).with_name("format-1")


def names(kind):
    return sorted(path.stem for path in FOLDER.glob(f"{kind}-*.xz"))


def pinned(name):
    return msgspec.msgpack.decode(lzma.decompress((FOLDER / f"{name}.xz").read_bytes()))


def plain(values):
    return json.loads(encode(values))


def places(results):
    """What an upgrade keeps exactly. Novelty is today's detector's."""
    return [{name: value for name, value in each.items() if name not in ("novelty", "status")} for each in results]


def warming(results):
    return [each["source"] for each in results if each["status"] == "warming"]


def turns(alerts):
    """Each incident's opening and closing, by its id."""
    return [(a["key"], a["incident"], a["event"], a["resolution"]) for a in alerts if a["event"] != "updated"]
