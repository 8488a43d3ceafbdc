"""What `/api/...` serves, as plain data."""

from typing import Any

from msgspec.structs import asdict

from argand.engine.activity import Activity
from argand.engine.engine import WHOLE_TOPIC
from argand.engine.profiles import profiles

MAX_MAPS = 20  # profiling a map takes about a millisecond, and the stream waits meanwhile


def clusters(activity: Activity, key: str | None) -> dict[str, Any]:
    """The first few maps of this replica, or the one that has `key`."""
    mappers = {name: mapper for engine in activity.engines.values() for name, mapper in engine.mappers.items()}
    shown = [(name, mapper) for name, mapper in mappers.items() if key is None or name in (key, WHOLE_TOPIC)][:MAX_MAPS]
    return {
        "maps": len(mappers),
        "clusters": [
            {"key": name or None, **asdict(profile)} for name, mapper in shown for profile in profiles(mapper)
        ],
        "changes": [{"map": mapper.id, **asdict(change)} for _, mapper in shown for change in mapper.changes],
    }
