"""The migrations form a chain, with one link from each released format to the next.

A link works on plain dicts and lists, and uses none of today's classes, which will have moved on. Each value is
migrated alone as it is read, because a state topic keeps a map in its old format until that map next changes.
"""

from collections.abc import Callable, Mapping
from typing import Any

from argand.engine.state import from_format_1, from_format_2

Link = Mapping[str, Callable[[Any], Any]]  # A link has a function for each `Storable.KIND`.

LINKS: tuple[Link, ...] = (from_format_1.LINK, from_format_2.LINK)
VERSION = len(LINKS) + 1


def migrate(value: Any, kind: str, version: int) -> Any:
    for link in LINKS[version - 1 :]:
        value = link[kind](value)
    return value
