"""This module tracks where one shard stands in the running time of the whole feed (see `feed_clock.py`).

Each *source*, a partition on which readings arrive, has a *position* in that time, which advances as its machines
report. The feed's time is the furthest position in any shard. When a shard passes that time to its engine, the sources
that are behind it move up to it.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from argand.machines.feed import SHORTEST_SILENCE_MS, FeedTime

MAX_SOURCES = 16  # A note lists only this many sources, the furthest ones.
HARMLESS_LEAD_MS = SHORTEST_SILENCE_MS / 2  # A source may be this far ahead of the feed without seeming silent later.
MAX_DEFERRALS = 10  # See `FeedShare.take`.
_NOTE = re.compile(r"argand (\d{1,18})((?: \d{1,9}:\d{1,18}:-?\d{1,18})*)", re.ASCII)

Times = Mapping[int, FeedTime]  # by source partition


class Note(NamedTuple):
    """A note tells the other shards of this one's positions. It commits with the state, as an offset's metadata."""

    passed_ms: float  # how much of the feed's time the engine has had
    positions: Times

    def __str__(self) -> str:
        furthest = sorted(self.positions.items(), key=lambda item: item[1])[-MAX_SOURCES:]
        return f"argand {int(self.passed_ms)}" + "".join(f" {n}:{int(ran)}:{int(at)}" for n, (ran, at) in furthest)

    @staticmethod
    def parse(text: str) -> "Note | None":
        """Parse an offset's metadata, or return None if an earlier release or another program wrote it."""
        if not (found := _NOTE.fullmatch(text)):
            return None
        sources = (map(int, source.split(":")) for source in found[2].split())
        return Note(int(found[1]), {number: FeedTime(ran_ms, latest_ms) for number, ran_ms, latest_ms in sources})


class FeedShare:
    """This converts between the feed's time and the engine's own running `times`, which every method is given."""

    def __init__(self, notes: Mapping[int, Note], shard: int, times: Times) -> None:
        """Go on from the shard's note. Without one, begin at the most time that another shard has passed on."""
        note = notes.get(shard) or Note(max((each.passed_ms for each in notes.values()), default=0), {})
        self._passed_ms, self._deferrals = note.passed_ms, 0
        self._shifts_ms = {  # from each source's own running time to its position
            source: (note.positions[source].ran_ms if source in note.positions else note.passed_ms) - time.ran_ms
            for source, time in times.items()
        }

    def note(self, times: Times) -> Note:
        positions = {
            source: FeedTime(ran_ms + self._shifts_ms.get(source, self._passed_ms), latest_ms)
            for source, (ran_ms, latest_ms) in times.items()
        }
        return Note(self._passed_ms, positions)

    def take(self, feed_ms: float, times: Times) -> float:
        """Return how much time to pass to the engine now that the feed has run for `feed_ms`, which may be none.

        The engine sets that against what each source has run since the last call. So if a source is far ahead of the
        feed, as in a backlog, its lead would later seem to be time in which it was quiet. Such a call is deferred.
        After `MAX_DEFERRALS` it is made anyway, and the next one leaves the lead out.
        """
        positions = self.note(times).positions
        lead_ms = max((each.ran_ms for each in positions.values()), default=0) - feed_ms - HARMLESS_LEAD_MS
        self._deferrals += 1
        if (due_ms := feed_ms - self._passed_ms) <= 0 or (lead_ms > 0 and self._deferrals < MAX_DEFERRALS):
            return 0
        self._shifts_ms = {source: max(positions[source].ran_ms, feed_ms) - times[source].ran_ms for source in times}
        self._passed_ms, self._deferrals = feed_ms + max(lead_ms, 0), 0
        return due_ms
