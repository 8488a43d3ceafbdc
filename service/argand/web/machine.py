"""One machine, as the live map shows it."""

import numpy as np

from argand.engine.results import STATUSES, Result
from argand.engine.view import MapView
from argand.web import drawings
from argand.web.drawings import Json

MAX_SENSORS = 40


def describe_machine(found: MapView, key: str | None, sensor: str | None, trail: list[Result]) -> Json:
    """With a chart of the `sensor`, or else of the oddest that is to blame, or the first of all."""
    machine, names, cluster_names = found.machine(key), found.sensor_names(), found.cluster_names()
    oddest = np.argsort(-np.nan_to_num(machine.strangeness), kind="stable")[:MAX_SENSORS]
    charted = names.index(sensor) if sensor in names else next((j for j in oddest.tolist() if j in machine.blamed), 0)
    is_rate = found.sensor_types().get(names[charted]) == "total"
    return {
        "key": key,
        "map": found.id,
        "novelty": float(machine.novelty),
        "status": STATUSES[machine.status],
        "seen": int(machine.seen),
        "last_ts": found.time_ms(key),
        "mode": named_cluster(found.mode(key), cluster_names),
        "modes": [{"mode": named_cluster(mode, cluster_names), "since": at} for mode, at in found.recent_modes(key)],
        "sensor_count": len(names),
        "sensor_names": names,
        "sensors": [
            {
                "sensor": names[j],
                "value": float(machine.values[j]),
                "usual": float(machine.usual[j]),
                "strangeness": float(machine.strangeness[j]),
            }
            for j in sorted(oddest.tolist())
        ],
        "chart": drawings.chart(names[charted], is_rate, found.history(key).points(charted)),
        "trail": [drawings.point(result) for result in trail if result.map == found.id],
    }


def named_cluster(cluster: int | None, names: dict[int, str]) -> Json | None:
    return None if cluster is None or cluster < 0 else {"id": cluster, "name": names.get(cluster)}
