"""This module decides which keys get a *place*, and so any state, once `--max-keys` is reached.

A new key waits, and its readings are counted. It evicts a key that has had fewer than half as many, so one-off keys
never displace anything, and machines that report equally often never displace each other. An established machine is
never evicted.
"""

import math
import zlib
from collections.abc import Iterator, Sequence

from argand.engine.kinds import ESTABLISHED_READINGS
from argand.engine.maps import Maps
from argand.engine.notices import Notice
from argand.engine.output import Output
from argand.readings.batch import Batch
from argand.readings.reading import quoted

CANDIDATES = 256  # A newcomer is compared with this many of the keys that have places.
FEWEST_NEWCOMER_READINGS = 3  # A newcomer needs this many readings before it can evict a key.
# A search takes time in proportion to --max-keys. So the next waits until keys without places have sent this share of
# --max-keys readings.
REST_AFTER_FINDING, REST_AFTER_FAILING = 0.01, 0.2
KEYS_FULL = Notice(
    "keys_full",
    "--max-keys is reached, so a new key gets a place only from one that is seldom seen, or by `argand ctl forget`. "
    "If each record has a Kafka key of its own, give --key or --ignore-kafka-key",
)


def admit(maps: Maps, batch: Batch, output: Output) -> Iterator[Batch]:
    """Cut a batch into runs, each to be mapped before the next is asked for. Places change hands between runs."""
    start, limit, residents = 0, maps.settings.max_keys, maps.residents()
    if len(residents) + len(batch) > limit and maps.takes_new_keys():
        room = limit - len(residents)
        for row, key in enumerate(batch.keys.tolist()):
            if key in residents or maps.name_for(key) is None:
                continue
            room -= 1  # This may count too many, as the run may have had this key already.
            if room >= 0:
                continue
            if len(residents) < limit:
                yield batch.take(slice(start, row))
                start, residents = row, maps.residents()
                room = limit - len(residents) - (key not in residents)
                if room >= 0:
                    continue
            count, maps.search_rest = _count_waiting(maps, key, output), max(maps.search_rest - 1, 0)
            if count >= FEWEST_NEWCOMER_READINGS and maps.search_rest == 0:
                yield batch.take(slice(start, row))
                start = row
                _make_room(maps, key, batch.timestamp(row), count, output)
                residents, room = maps.residents(), 0
    yield batch.take(slice(start, len(batch)))


def _count_waiting(maps: Maps, key: str | None, output: Output) -> int:
    """Count a reading of a key that has no place, and return its count. The counts are an LRU cache, by digest."""
    digest = _digest(key)
    maps.waiting[digest] = count = maps.waiting.pop(digest, 0) + 1
    if len(maps.waiting) > max(maps.settings.max_keys, CANDIDATES):
        del maps.waiting[next(iter(maps.waiting))]
    output.notices.append(KEYS_FULL)
    return count


def _make_room(maps: Maps, newcomer: str | None, ts: int | None, count: int, output: Output) -> None:
    """Evict the candidate that was seen least and longest ago, if the newcomer has had over twice as many readings."""
    seen, _, key = min(_candidates(maps, newcomer, count), key=lambda each: each[:2])
    has_found = 2 * seen < count and seen < ESTABLISHED_READINGS
    maps.search_rest = int(maps.settings.max_keys * (REST_AFTER_FINDING if has_found else REST_AFTER_FAILING))
    if has_found:
        maps.forget(key, ts, output)
        del maps.waiting[_digest(newcomer)]
        text = f"{quoted(key)} was forgotten after {seen} reading(s), to make room for {quoted(newcomer)}"
        output.notices.append(Notice("key_evicted", text))


def _candidates(maps: Maps, newcomer: str | None, count: int) -> Sequence[tuple[int, float, str | None]]:
    """Return some keys that have places, each after its count of readings and its last time.

    They are picked from a sorted list, because a restore may change the order of the keys.
    """
    keys = sorted(maps.residents(), key=lambda key: (key is not None, key))
    first, found = (_digest(newcomer) + count * CANDIDATES) % len(keys), []
    for key in (keys[first:] + keys[:first])[:CANDIDATES]:
        sightings = ((each.fleet.sightings(key), maps.clocks.time_ms(each, key)) for each in maps.holding(key))
        seen, last_ms = next(sightings, (0, math.nan))
        found.append((seen, -math.inf if math.isnan(last_ms) else last_ms, key))
    return found


def _digest(key: str | None) -> int:
    return zlib.crc32((key or "").encode())
