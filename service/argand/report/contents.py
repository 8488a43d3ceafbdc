"""A report holds the answers that the page would get from a server, as far as they fit in one file."""

import heapq
from dataclasses import asdict
from sqlite3 import Connection

from argand.engine.view import EngineView
from argand.page.answers import fleet, incidents, maps, past
from argand.page.answers.fleet import Link
from argand.page.store.facts import Json
from argand.page.store.fleet import add_description
from argand.page.store.histories import history
from argand.page.store.incidents import histories_of
from argand.page.store.pyramid import Range
from argand.report.failures import Score
from argand.summaries.summariser import description_of

# These limits keep a report to a few megabytes.
HISTORY_CELLS, MIN_POINTS = 200_000, 4  # The machines share this many points times sensors, but each gets a few points.
POINT_OVERHEAD_CELLS = 3  # A point's other fields count as this many sensors.
MAX_CHARTED = 300  # This many of the most severe incidents get finer charts of their own.
MAX_MAPS_DRAWN, POINTS_OF_ALL_MAPS = 50, 8000  # The largest maps are drawn, and share this many points.
MAX_FAILURES = 10_000


def contents(db: Connection, view: EngineView, score: Score | None) -> Json:
    """Return the data of a report, from which `report_source.js` answers the page's requests."""
    largest = heapq.nlargest(MAX_MAPS_DRAWN, view.maps(), key=lambda each: each.readings_learned)
    for each in largest:
        add_description(db, description_of(each, view.model))
    listed, timeline = fleet.fleet(db), incidents.in_range(db, None, Range())
    machines = list(filter(None, (fleet.latest(db, each["key"]) for each in listed["machines"])))
    cells_per_point = sum(len(each["sensor_names"]) + POINT_OVERHEAD_CELLS for each in machines)
    points = max(HISTORY_CELLS // max(cells_per_point, 1), MIN_POINTS)
    worst = heapq.nlargest(MAX_CHARTED, timeline["incidents"], key=lambda each: each["severity"])
    planes = [maps.plane(db, None, each.id, Range()) for each in largest]
    return {
        "overview": fleet.overview(db, Link()) | dict.fromkeys(["state", "heard_ts", "now_ts"]),
        "fleet": listed,
        "machines": [each | {"history": history(db, each["key"], Range(), None, points)} for each in machines],
        "timeline": timeline,
        "histories": {each["incident"]: histories_of(db, each) for each in worst},
        "planes": [
            each | {"points": each["points"][:: 1 + len(planes) * len(each["points"]) // POINTS_OF_ALL_MAPS]}
            for each in planes
        ],
        "comparison": past.comparison(db, Range()),
        "score": score and {"lines": list(score.lines()), "false_pages": score.false_pages},
        "failures": _failures(score) if score else [],
    }


def _failures(score: Score) -> list[Json]:
    return [
        asdict(each) | {"verdict": None if each.lead is None else score.lead_text(each.lead)}
        for each in score.failures[:MAX_FAILURES]
    ]
