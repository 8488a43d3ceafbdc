"""This module saves and restores a fleet. A large one is stored in blocks, which are written only if they change."""

import numpy as np

from argand.engine.fleet import Fleet
from argand.engine.state.snapshot import StoredBlock, StoredFleet, pack_arrays, unpack_arrays
from argand.machines.frame import NO_ROW
from argand.machines.table import MachineTable, Origins

BLOCK_COLUMNS = 64  # A block has this many machines × columns, and is then about 150 KB.
SMALLEST_BLOCK = 2  # A block has at least two machines, as the detector keeps its pool between the first two.


def save_fleet(fleet: Fleet, with_blocks: bool = True) -> StoredFleet:
    """Save a fleet. `with_blocks=False` leaves out its watched machines, unless they fit in one block."""
    size, everyone = _block_size(fleet), range(len(fleet.watched))
    return StoredFleet(
        keys=list(fleet.known.rows),
        known=save_block(fleet.known, range(len(fleet.known))),
        watched_keys=list(fleet.watched.rows),
        watched=save_block(fleet.watched, everyone) if with_blocks or len(everyone) <= size else size,
        incident_count=fleet.incidents.count,
        incidents=list(fleet.incidents.current.values()),
        mutes=fleet.mutes.all(),
        sensor_types=pack_arrays(fleet.types.state()),
        recurrences=list(fleet.incidents.recurrences),
        unlearned=fleet.novelty.unlearned,
    )


def save_block(table: MachineTable, rows: range) -> StoredBlock:
    return StoredBlock({name: pack_arrays(arrays) for name, arrays in table.state(rows).items()})


def restore_fleet(fleet: Fleet, stored: StoredFleet) -> Origins | None:
    """Fill a new fleet, or raise ValueError. Return the origins of its columns, which began as one for each sensor."""
    old = fleet.types.columns
    if stored.known.format > 1:
        fleet.types.restore(unpack_arrays(stored.sensor_types))
    origins = fleet.follow_columns(old, np.arange(len(fleet.sensors.names)))
    fleet.known.add(stored.keys)
    fleet.watched.add(stored.watched_keys)
    has_each_once = (len(fleet.known), len(fleet.watched)) == (len(stored.keys), len(stored.watched_keys))
    alarmed = {each.alert.key for each in stored.incidents}
    if not (has_each_once and alarmed <= fleet.watched.rows.keys() & fleet.known.rows.keys()):
        raise ValueError("its machines do not match their states")
    restore_block(fleet.known, range(len(fleet.known)), stored.known)
    if isinstance(stored.watched, StoredBlock):
        restore_block(fleet.watched, range(len(fleet.watched)), stored.watched)
    fleet.incidents.count, fleet.incidents.recurrences = stored.incident_count, list(stored.recurrences)
    fleet.novelty.unlearned = stored.unlearned
    fleet.incidents.current = {each.alert.subject: each for each in stored.incidents}
    for mute in stored.mutes:
        fleet.mutes.add(mute)
    return origins


def restore_block(table: MachineTable, rows: range, stored: StoredBlock) -> None:
    table.restore({name: unpack_arrays(arrays) for name, arrays in stored.parts.items()}, rows, stored.format)


def take_changed_blocks(fleet: Fleet) -> set[int]:
    """Return the numbers of the changed blocks. Block 0 changes with any, as it holds the detector's pool."""
    if len(fleet.watched.rows) <= SMALLEST_BLOCK:  # It is stored whole, as every map of one key is.
        return set()
    changed, size = fleet.watched.take_changes() - {NO_ROW}, _block_size(fleet)
    return {0, *(row // size for row in changed)} if changed else set()


def _block_size(fleet: Fleet) -> int:
    return max(BLOCK_COLUMNS // len(fleet.types.columns), SMALLEST_BLOCK)
