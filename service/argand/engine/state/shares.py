"""This module takes chosen machines out of stored maps. It shares a file out among shards, and joins their shares.

Each machine lives on one shard, which is its *home*.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

import numpy as np
from msgspec.structs import replace

from argand.engine.roster import StoredRoster
from argand.engine.state.snapshot import (
    CheckpointError,
    StoredArray,
    StoredBlock,
    StoredFleet,
    StoredMap,
    StoredMapGroup,
    pack_arrays,
    unpack_arrays,
)
from argand.machines.table import Key
from argand.model.novelty.verdicts import PEERS, POOL

IsHome = Callable[[Key], bool]  # It says whether a machine lives on one particular shard.
Homes = Mapping[Key, int]  # For each chosen machine, this is the index of the source that it is taken from.
Picks = Sequence[tuple[int, int]]  # Each is the index of a source, and a row there.
Stored = dict[str, StoredArray]

POOLED_PART = "novelty"  # With two machines or more, its arrays have a row for the detector's pool too.


def share_of(map_group: StoredMapGroup, is_home: IsHome) -> StoredMapGroup:
    """Return the maps with only the machines that are at home.

    The baselines of each map's oldest machines stay too, because those are what a new machine borrows from.
    """
    homes = dict.fromkeys(filter(is_home, map_group.roster.machines), 0)
    return map_group if len(homes) == len(map_group.roster.machines) else gather([map_group], homes, lenders=PEERS)


def join(shares: Sequence[StoredMapGroup], home_of: Callable[[str], int]) -> StoredMapGroup:
    """Return the maps of several shards as one, with each machine from its home, or raise `CheckpointError`.

    Every shard may have a keyless stream. The one with the most readings is taken.
    """
    if any(_outline(share) != _outline(shares[0]) for share in shares):
        raise CheckpointError(
            "the shards hold different maps or formats; start every replica with the same release and --checkpoint"
        )
    machines = [share.roster.machines for share in shares]
    busiest = max(range(len(shares)), key=lambda shard: machines[shard].get(None, -1))
    homes = {key: busiest if key is None else home_of(key) for own in machines for key in own}
    return gather(shares, {key: home for key, home in homes.items() if key in machines[home]})


def gather(sources: Sequence[StoredMapGroup], homes: Homes, lenders: int = 0) -> StoredMapGroup:
    """Return the maps that the sources have in common, with just the machines in `homes`.

    The oldest `lenders` machines of the first source keep their baselines even if they are not chosen.
    """
    try:
        maps = [_gather_map(own, homes, lenders) for own in zip(*(each.maps for each in sources), strict=True)]
        return StoredMapGroup(_gather_roster([each.roster for each in sources], homes), maps)
    except (ValueError, TypeError, LookupError) as error:
        raise CheckpointError(f"it does not hold a map's machines: {error}") from None


def _outline(map_group: StoredMapGroup) -> list[object]:
    """Return what must be equal for machines to pass from one map group to another."""
    return [
        (each.id, each.layout, each.fleet.sensor_types.get("type"), each.fleet.known.format) for each in map_group.maps
    ]


def _gather_roster(rosters: Sequence[StoredRoster], homes: Homes) -> StoredRoster:
    kinds = [
        replace(own[0], machines={k: own[home].machines[k] for k, home in homes.items() if k in own[home].machines})
        for own in zip(*(roster.kinds for roster in rosters), strict=True)
    ]
    machines = {key: rosters[home].machines[key] for key, home in homes.items()}
    odd_lists = {key: rosters[home].odd_lists[key] for key, home in homes.items() if key in rosters[home].odd_lists}
    return replace(rosters[0], kinds=kinds, machines=machines, odd_lists=odd_lists)


def _gather_map(maps: Sequence[StoredMap], homes: Homes, lenders: int) -> StoredMap:
    fleets = [each.fleet for each in maps]
    known_keys, watched_keys = [fleet.keys for fleet in fleets], [fleet.watched_keys for fleet in fleets]
    known = _find(known_keys, homes)
    watched = _find(watched_keys, dict.fromkeys(watched_keys[0][:lenders], 0) | dict(homes))
    numbered = list(enumerate(fleets))
    fleet = StoredFleet(
        keys=list(known),
        known=_gather_block([fleet.known for fleet in fleets], [*map(len, known_keys)], [*known.values()]),
        watched_keys=list(watched),
        watched=_gather_block([*map(_watched, fleets)], [*map(len, watched_keys)], [*watched.values()]),
        incident_count=max(fleet.incident_count for fleet in fleets),
        incidents=[each for n, fleet in numbered for each in fleet.incidents if homes.get(each.alert.key) == n],
        mutes=[mute for n, fleet in numbered for mute in fleet.mutes if homes.get(mute.key) == n],
        sensor_types=fleets[0].sensor_types,
        recurrences=fleets[0].recurrences,
        closed=[alert for n, fleet in numbered for alert in fleet.closed if homes.get(alert.key) == n],
    )
    clocks = _gather_rows([each.clocks for each in maps], [*map(len, known_keys)], [*known.values()])
    return replace(maps[0], fleet=fleet, clocks=clocks)


def _find(tables: Sequence[list[Key]], homes: Homes) -> dict[Key, tuple[int, int]]:
    """Return the source and the row of each chosen key that its home's table has. The oldest keys stay first."""
    rows = [{key: row for row, key in enumerate(keys)} for keys in tables]
    chosen = (key for keys in tables for key in keys if key in homes and key in rows[homes[key]])
    return {key: (homes[key], rows[homes[key]][key]) for key in chosen}


def _watched(fleet: StoredFleet) -> StoredBlock:
    if not isinstance(fleet.watched, StoredBlock):
        raise ValueError("their blocks are missing")
    return fleet.watched


def _gather_block(blocks: Sequence[StoredBlock], counts: Sequence[int], picks: Picks) -> StoredBlock:
    parts = {}
    for name in blocks[0].parts:
        gather_part = _gather_with_pool if name == POOLED_PART else _gather_rows
        parts[name] = gather_part([block.parts[name] for block in blocks], counts, picks)
    return StoredBlock(parts, blocks[0].format)


def _gather_with_pool(sources: Sequence[Stored], counts: Sequence[int], picks: Picks) -> Stored:
    """Gather the detector's rows, and keep the pool of the largest source, which most machines have taught."""
    rows = [(source, row + (row >= POOL)) for source, row in picks]
    if len(rows) > POOL:
        largest = counts.index(max(counts))
        # Where no source has a pool, the only machine of one starts it.
        rows.insert(POOL, (largest, min(POOL, counts[largest] - 1)))
    return _gather_rows(sources, [count + (count > POOL) for count in counts], rows)


def _gather_rows(sources: Sequence[Stored], counts: Sequence[int], picks: Picks) -> Stored:
    """Return the picked rows of every array. `counts` says how many rows each source must have."""
    starts, unpacked = [0, *accumulate(counts)], [*map(unpack_arrays, sources)]
    rows, gathered = np.array([starts[source] + row for source, row in picks], np.int64), Stored()
    for name in sources[0]:
        arrays = [each[name] for each in unpacked]
        if [*map(len, arrays)] != list(counts):
            raise ValueError(f"the state's {name} does not have a row for each")
        gathered |= pack_arrays({name: np.concatenate(arrays)[rows]})
    return gathered
