"""A summariser follows an engine's outputs, and now and then gives a summary of them.

It is not part of the engine's state. Each checkpoint is committed with a summary, so replaying the input since then
restores whatever the summariser held.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from argand.engine.output import Output
from argand.engine.result_columns import ERROR_DECIMALS
from argand.engine.view import EngineView, MapView
from argand.model.novelty.verdicts import WARMING
from argand.model.settings import ModelSettings
from argand.summaries.messages import Action, Block, CloseUp, MapCensus, MapNews, Sensors, Summary
from argand.summaries.pending import Pending
from argand.summaries.rows import SECOND_MS

INTERVAL_S, INTERVAL_S_PER_MAP = 1, 0.0005  # Summaries are this far apart, or this much for each map if that is longer.
BYTES_PER_SECOND = 256 * 1024  # A large summary delays the next, so that a shard's rows stay within this rate.
IDLE_S = 1  # With no new readings, a summary that only describes maps waits this much longer.
MAX_CLOSE_UPS = 20  # A summary has each sensor's score for this many of the most unusual machines.
DESCRIBED_PER_SECOND = 10  # Describing a map takes about a millisecond, and the stream waits meanwhile.
# A map is described again after this time, or once its count of readings has grown by this factor, because a young map
# changes quickly.
DESCRIBE_AFTER_S, DESCRIBE_AFTER_GROWTH = 60, 1.05
POINTS_BETWEEN_DESCRIPTIONS = 8  # A summary has only this many sampled readings of a map that it does not describe.
CENSUS_S, CENSUS_S_PER_MAP = 60, 0.03  # Censuses are this far apart, or this much for each map if that is longer.


class Origin(NamedTuple):
    """This says which shard of which service a summariser works for."""

    shard: int = 0
    shard_count: int = 1
    input_topic: str = ""
    commit_interval_s: float = 0


class Summariser:
    def __init__(self, view: EngineView, origin: Origin, finest_ms: int = SECOND_MS) -> None:
        self._view, self._origin, self._finest_ms = view, origin, finest_ms
        self._pending: dict[tuple[tuple[str, ...], frozenset[str]], Pending] = {}
        self._messages: Counter[str] = Counter()
        self._error_sum = 0.0
        self._due_s = self._census_due_s = -math.inf
        # This has, by map, when it was last described and how many readings it had learned by then.
        self._described: dict[str, tuple[float, int]] = {}
        self._undescribed: set[str] = set()  # These maps have had readings since they were last described.
        self._urgent: set[str] = set()  # People have acted on these maps, so the next summary describes them first.

    def add(self, output: Output, actions: Sequence[Action] = ()) -> None:
        for trace in output.traces:
            names = tuple(trace.sensors), frozenset(trace.totals)
            if names not in self._pending:
                self._pending[names] = Pending(Sensors(names[0], tuple(sorted(names[1]))), self._finest_ms)
            self._pending[names].add(trace)
        self._error_sum += output.tally.error_sum
        counts = output.tally.by_outcome()
        if any(counts.values()):
            self._messages.update(counts)
        for command in (each.command for each in actions if each.command.action != "acknowledge"):
            self._census_due_s = -math.inf
            if command.map:
                self._urgent.add(command.map)
            if found := self._view.map_for(command.key):
                self._urgent.add(found.id)

    def is_due(self, now_s: float) -> bool:
        """Say whether to take a summary. After the readings stop, one is due while changed maps are undescribed."""
        is_idle = now_s >= self._due_s + IDLE_S
        return now_s >= self._due_s if self._messages else is_idle and bool(self._undescribed)

    def take(self, now_s: float) -> Summary:
        """Return a summary of all that has been added, and start afresh.

        It also reads the engine's present state, so every output of the engine must have been added first.
        """
        blocks = [(pending, pending.block()) for pending in self._pending.values()]
        census, maps = None, {each.id: each for each in self._view.maps()}
        if now_s >= self._census_due_s:
            census = [_census_of(each) for each in maps.values()]
            self._census_due_s = now_s + max(CENSUS_S, CENSUS_S_PER_MAP * len(maps))
            self._described = {name: when for name, when in self._described.items() if name in maps}
        self._undescribed |= {map_id for _, block in blocks for map_id, _ in block.series}
        self._undescribed = maps.keys() & (self._undescribed | maps.keys() - self._described.keys())
        interval_s = max(INTERVAL_S, INTERVAL_S_PER_MAP * len(maps))
        news = self._describe_maps(list(maps.values()), now_s, round(DESCRIBED_PER_SECOND * interval_s))
        described, points = {each.id for each in news}, dict[str, bytes]()
        for map_id, own in (pair for pending, block in blocks for pair in pending.points(block)):
            points[map_id] = (own if map_id in described else own[-POINTS_BETWEEN_DESCRIPTIONS:]).tobytes()
        patience_ms, mapped = self._view.feed_patience_ms(), self._messages["mapped"]
        wait_s = max(interval_s, sum(len(block.rows) for _, block in blocks) / BYTES_PER_SECOND)
        summary = Summary(
            shard=self._origin.shard,
            shard_count=self._origin.shard_count,
            input_topic=self._origin.input_topic,
            next_within_ms=1000 * (wait_s + self._origin.commit_interval_s),
            messages=dict(self._messages),
            error=round(self._error_sum / mapped, ERROR_DECIMALS) if mapped else None,
            patience_ms=float(patience_ms) if math.isfinite(patience_ms) else None,
            blocks=[block for _, block in blocks],
            points=points,
            maps=news,
            close_ups=self._close_ups(blocks),
            census=census,
        )
        self._due_s = now_s + wait_s
        self._pending, self._messages, self._error_sum = {}, Counter(), 0.0
        return summary

    def _describe_maps(self, maps: list[MapView], now_s: float, most: int) -> list[MapNews]:
        """Describe the maps that people have acted on, and then those that are most out of date."""

        def staleness(found: MapView) -> float:
            then_s, learned = self._described.get(found.id, (-math.inf, 0))
            growth = (found.readings_learned / max(learned, 1) - 1) / (DESCRIBE_AFTER_GROWTH - 1)
            return max((now_s - then_s) / DESCRIBE_AFTER_S, growth)

        stale = [each for each in maps if each.id in self._undescribed and each.id not in self._urgent]
        stale = [each for each in stale if not self._messages or staleness(each) >= 1]
        urgent = [each for each in maps if each.id in self._urgent]
        chosen = [*urgent, *sorted(stale, key=staleness, reverse=True)][:most]
        self._urgent.clear()
        for each in chosen:
            self._described[each.id] = now_s, each.readings_learned
            self._undescribed.discard(each.id)
        return [description_of(each, self._view.model) for each in chosen]

    def _close_ups(self, blocks: list[tuple[Pending, Block]]) -> list[CloseUp]:
        most_unusual = [each for pending, block in blocks for each in pending.most_unusual(block, MAX_CLOSE_UPS)]
        most_unusual.sort(key=lambda each: each[:2], reverse=True)
        found = {key: self._view.map_holding(key) for *_, key in most_unusual[:MAX_CLOSE_UPS]}
        return [
            CloseUp(key, own.machine(key).strangeness.tolist(), own.open_with_latest_values(key))
            for key, own in found.items()
            if own
        ]


def description_of(found: MapView, model: ModelSettings) -> MapNews:
    grid = model.grid_limit, model.grid_spacing
    return MapNews(found.id, found.name, found.is_learning, *grid, found.profiles(), found.cluster_changes())


def _census_of(found: MapView) -> MapCensus:
    keys, novelties, statuses, modes, _ = found.fleet()
    return MapCensus(
        found.id,
        found.name,
        found.cluster_names(),
        keys,
        (statuses == WARMING).tolist(),
        modes.tolist(),
        novelties.tolist(),
        [found.time_ms(key) for key in keys],
        found.mutes(),
    )
