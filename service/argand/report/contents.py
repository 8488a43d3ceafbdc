"""A report holds the answers that the page would get from a server, as far as they fit in one file."""

import heapq
from dataclasses import asdict
from sqlite3 import Connection

from argand.engine.view import EngineView
from argand.page.answers import fleet, incidents, maps, past
from argand.page.answers.fleet import Link
from argand.page.store.facts import Json
from argand.page.store.fleet import add_news
from argand.page.store.histories import history
from argand.page.store.incidents import histories_of
from argand.page.store.pyramid import Range
from argand.report.failures import Score
from argand.summaries.summariser import news_of

HISTORY_CELLS, FEWEST_POINTS = 200_000, 4  # The machines share so many points times sensors.
HEAD_CELLS = 3
MOST_CHARTED, MOST_MAPS, MOST_FAILURES = 300, 50, 10_000
POINTS_OF_ALL_MAPS = 8000


def contents(db: Connection, view: EngineView, score: Score | None) -> Json:
    largest = heapq.nlargest(MOST_MAPS, view.maps(), key=lambda each: each.readings_learned)
    for each in largest:
        add_news(db, news_of(each, view.model))
    listed, timeline = fleet.fleet(db), incidents.in_range(db, None, Range())
    machines = list(filter(None, (fleet.latest(db, each["key"]) for each in listed["machines"])))
    points = max(
        HISTORY_CELLS // max(sum(len(each["sensor_names"]) + HEAD_CELLS for each in machines), 1), FEWEST_POINTS
    )
    worst = heapq.nlargest(MOST_CHARTED, timeline["incidents"], key=lambda each: each["severity"])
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
        "failures": [
            asdict(each) | {"verdict": None if each.lead is None else score.lead_text(each.lead)}
            for each in score.failures[:MOST_FAILURES]
        ]
        if score
        else [],
    }
