"""A summariser follows an engine's outputs, and now and then gives a summary of them.

It is no part of the engine's state. Each checkpoint comes with a summary, so a replay gives back whatever it held.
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

INTERVAL_S, INTERVAL_S_A_MAP = 1, 0.0005
BYTES_A_SECOND = 256 * 1024  # A large summary puts the next one off.
IDLE_S = 1
MOST_CLOSE_UPS = 20
DESCRIBED_A_SECOND = 10  # Profiling a map takes about a millisecond, and the stream waits meanwhile.
DESCRIBE_AFTER_S, DESCRIBE_AFTER_GROWTH = 60, 1.05  # A young map changes quickly.
POINTS_BETWEEN_DESCRIPTIONS = 8
CENSUS_S, CENSUS_S_A_MAP = 60, 0.03


class Origin(NamedTuple):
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
        self._described: dict[str, tuple[float, int]] = {}  # This is when each map last was, and what it had learned.
        self._undescribed: set[str] = set()  # These maps have had readings since.
        self._urgent: set[str] = set()

    def add(self, output: Output, actions: Sequence[Action] = ()) -> None:
        for trace in output.traces:
            names = tuple(trace.sensors), frozenset(trace.totals)
            if names not in self._pending:
                self._pending[names] = Pending(Sensors(names[0], tuple(sorted(names[1]))), self._finest_ms)
            self._pending[names].add(trace)
        self._error_sum += output.tally.error_sum
        if any((counts := output.tally.by_outcome()).values()):
            self._messages.update(counts)
        for command in (each.command for each in actions if each.command.action != "acknowledge"):
            self._census_due_s = -math.inf
            self._urgent |= {command.map or "", *(each.id for each in filter(None, [self._view.map_for(command.key)]))}

    def is_due(self, now_s: float) -> bool:
        """Once the readings stop, the maps that they have changed are still to be described."""
        is_idle = now_s >= self._due_s + IDLE_S
        return now_s >= self._due_s if self._messages else is_idle and bool(self._undescribed)

    def take(self, now_s: float) -> Summary:
        """Call this only when the engine has given no output since the last that was added."""
        blocks = [(pending, pending.block()) for pending in self._pending.values()]
        census, maps = None, {each.id: each for each in self._view.maps()}
        if now_s >= self._census_due_s:
            census = [_census_of(each) for each in maps.values()]
            self._census_due_s = now_s + max(CENSUS_S, CENSUS_S_A_MAP * len(maps))
            self._described = {name: when for name, when in self._described.items() if name in maps}
        self._undescribed |= {map_id for _, block in blocks for map_id, _ in block.series}
        self._undescribed = maps.keys() & (self._undescribed | maps.keys() - self._described.keys())
        interval_s = max(INTERVAL_S, INTERVAL_S_A_MAP * len(maps))
        news = self._describe_maps(list(maps.values()), now_s, round(DESCRIBED_A_SECOND * interval_s))
        described, points = {each.id for each in news}, dict[str, bytes]()
        for map_id, own in (pair for pending, block in blocks for pair in pending.points(block)):
            points[map_id] = (own if map_id in described else own[-POINTS_BETWEEN_DESCRIPTIONS:]).tobytes()
        patience_ms, mapped = self._view.feed_patience_ms(), self._messages["mapped"]
        wait_s = max(interval_s, sum(len(block.rows) for _, block in blocks) / BYTES_A_SECOND)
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
        chosen = [*(each for each in maps if each.id in self._urgent), *sorted(stale, key=staleness, reverse=True)][
            :most
        ]
        self._urgent.clear()
        for each in chosen:
            self._described[each.id] = now_s, each.readings_learned
            self._undescribed.discard(each.id)
        return [news_of(each, self._view.model) for each in chosen]

    def _close_ups(self, blocks: list[tuple[Pending, Block]]) -> list[CloseUp]:
        oddest = [each for pending, block in blocks for each in pending.oddest(block, MOST_CLOSE_UPS)]
        oddest.sort(key=lambda each: each[:2], reverse=True)
        found = {key: self._view.map_holding(key) for *_, key in oddest[:MOST_CLOSE_UPS]}
        return [
            CloseUp(key, own.machine(key).strangeness.tolist(), own.open_as_now(key))
            for key, own in found.items()
            if own
        ]


def news_of(found: MapView, model: ModelSettings) -> MapNews:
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
