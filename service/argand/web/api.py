"""What `/api/...` serves, as plain data."""

from typing import Any

from msgspec.structs import asdict

from argand.engine.activity import Activity
from argand.engine.profiles import profiles


def clusters(activity: Activity) -> dict[str, Any]:
    mappers = [mapper for engine in activity.engines.values() for mapper in engine.mappers.values()]
    return {
        "clusters": [profile for mapper in mappers for profile in profiles(mapper)],
        "changes": [{"map": mapper.id, **asdict(change)} for mapper in mappers for change in mapper.changes],
    }
