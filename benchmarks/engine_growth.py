"""This module measures how a message's cost grows in the engine alone, with no broker, decoding or encoding."""

import time
from array import array
from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np
from msgspec.structs import replace

from argand.engine.engine import Engine
from argand.engine.settings import WHOLE_TOPIC, EngineSettings
from argand.engine.state.snapshot import StoredBlock, StoredMapGroup, pack_arrays, unpack_arrays
from argand.kafka.runtime.router import step_records
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout, Line, Reading
from benchmarks.tables import Cost, print_costs
from tests.support import blobs

WARM_UP = 5000
SIMULATED_ROWS = 10_000


def report_features(widths: Sequence[int], messages: int, runs: int) -> None:
    costs = {}
    for width in widths:
        stream = _stream(blobs(SIMULATED_ROWS, features=width), ["machine"])
        engine = _warmed(stream)
        costs[f"{width:,}"] = [_time(engine, stream, messages) for _ in range(runs)]
    print_costs("Features: simulated readings through the engine, after warm-up", "Features", costs)


def report_keys(rows: np.ndarray, key_counts: Sequence[int], messages: int, runs: int) -> None:
    """Keys take turns. Each begins with a copy of one warmed-up state, as it would after a restore."""
    saved = _warmed(_stream(rows, ["machine"])).snapshot_map_group(WHOLE_TOPIC)
    for title, new_engine in (("one shared map", _with_shared_map), ("a map for each key", _with_own_maps)):
        costs = {}
        for key_count in key_counts:
            keys = [f"machine-{number}" for number in range(key_count)]
            engine, stream = new_engine(saved, keys), _stream(rows, keys)
            _time(engine, stream, key_count)
            costs[f"{key_count:,}"] = [
                _time(engine, stream, max(messages, step_records(key_count))) for _ in range(runs)
            ]
        print_costs(f"Keys, with {title}: through the engine, after warm-up", "Keys", costs)


def report_length(rows: np.ndarray, messages: int, runs: int) -> None:
    """The short stream is the first tenth of the long one."""
    tenths = []
    for _ in range(runs):
        engine, stream = Engine(ModelSettings()), _stream(rows, ["machine"])
        tenths.append([_time(engine, stream, messages) for _ in range(10)])
    costs = {
        f"{messages:,}": [run[0] for run in tenths],
        f"{10 * messages:,}": [Cost(*np.mean(run, axis=0)) for run in tenths],
        "its last tenth": [run[-1] for run in tenths],
    }
    print_costs("Length of the stream: through the engine, from a new map", "Messages", costs)


def load_compiled_code(rows: np.ndarray) -> None:
    _warmed(_stream(rows, ["machine"]))


def _stream(rows: np.ndarray, keys: Sequence[str]) -> Iterator[Reading]:
    layout, values = Layout.shared(rows.shape[1], None, False), [array("d", row.tobytes()) for row in rows]
    return (Reading(layout, values[n % len(values)], None, keys[n % len(keys)], None, Line(n)) for n in count())


def _warmed(stream: Iterator[Reading]) -> Engine:
    engine = Engine(ModelSettings())
    _time(engine, stream, WARM_UP)
    return engine


def _repeated(block: StoredBlock, machines: int) -> StoredBlock:
    parts = {}
    for part, arrays in block.parts.items():
        rows = machines + (part == "novelty" and machines > 1)  # several machines have a pool besides
        parts[part] = pack_arrays({name: np.repeat(state, rows, 0) for name, state in unpack_arrays(arrays).items()})
    return StoredBlock(parts)


def _copied(saved: StoredMapGroup, keys: list[str]) -> StoredMapGroup:
    (stored,), (kind,), size = saved.maps, saved.roster.kinds, len(keys)
    machines = dict.fromkeys(keys, WARM_UP)
    known, watched = (_repeated(block, size) for block in (stored.fleet.known, stored.fleet.watched))
    fleet = replace(stored.fleet, keys=keys, known=known, watched_keys=keys, watched=watched, incidents=[])
    roster = replace(saved.roster, kinds=[replace(kind, machines=machines)], machines=machines)
    clocks = _repeated(StoredBlock({"": stored.clocks}), size).parts[""]
    return StoredMapGroup(roster, [replace(stored, fleet=fleet, clocks=clocks)])


def _with_shared_map(saved: StoredMapGroup, keys: list[str]) -> Engine:
    engine = Engine(ModelSettings())
    engine.restore_map_group(WHOLE_TOPIC, _copied(saved, keys))
    return engine


def _with_own_maps(saved: StoredMapGroup, keys: list[str]) -> Engine:
    engine = Engine(ModelSettings(), EngineSettings(map_per="key"))
    for key in keys:
        engine.restore_map_group(key, _copied(saved, [key]))
    return engine


def _time(engine: Engine, stream: Iterator[Reading], messages: int) -> Cost:
    """Time the engine on batches of the size that it gets from a backlog. Making the readings is not timed."""
    size = step_records(engine.view.map_group_count)
    cpu_s = wall_s = 0.0
    for done in range(0, messages, size):
        batch = list(islice(stream, min(size, messages - done)))
        cpu_began_s, wall_began_s = time.process_time(), time.perf_counter()
        outcomes = engine.process(batch).outcomes
        cpu_s += time.process_time() - cpu_began_s
        wall_s += time.perf_counter() - wall_began_s
        assert not any(isinstance(outcome, Exception) for outcome in outcomes)
    return Cost.of(messages, cpu_s, wall_s)
