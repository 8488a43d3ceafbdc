"""A notifier serves its metrics and its health. No label takes its value from an alert or from the URL."""

import time
from collections.abc import Sequence
from typing import get_args

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    generate_latest,
)

from argand.notify.lanes import Pending
from argand.notify.receiver import Outcome

UNHEALTHY_AFTER_S = 60


class Monitor:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.waiting: Sequence[Pending] = ()
        self.failing_since_s: float | None = None  # The receiver has accepted nothing since it failed at this time.
        self._beat_s = time.monotonic()
        self.events = Counter("argand_notify_events", "Events, by what became of them.", ["outcome"], registry=registry)
        self.posts = Counter("argand_notify_posts", "Posts, by the receiver's answer.", ["outcome"], registry=registry)
        for counter, outcomes in (
            (self.events, ("delivered", "summarised", "counted", "dropped")),
            (self.posts, get_args(Outcome)),
        ):
            for outcome in outcomes:
                counter.labels(outcome)
        for name, meaning, measure in (
            ("waiting_events", "Events that have been read and not delivered.", lambda: len(self._undelivered())),
            ("longest_wait_seconds", "How long the oldest undelivered event has waited.", self._longest_wait_s),
            ("healthy", "Whether /healthz answers 200.", lambda: not self.problems()),
        ):
            Gauge(f"argand_notify_{name}", meaning, registry=registry).set_function(measure)
        ProcessCollector(registry=registry)

    def beat(self) -> None:
        """Record that the notifier is in touch with Kafka."""
        self._beat_s = time.monotonic()

    def note_post(self, outcome: Outcome) -> None:
        self.posts.labels(outcome).inc()
        self.failing_since_s = None if outcome == "accepted" else self.failing_since_s or time.monotonic()

    def stand_by(self) -> None:
        self.waiting, self.failing_since_s = (), None

    def problems(self) -> list[str]:
        """Return a line for each reason why /healthz fails."""
        troubles = {"Kafka has not been read": self._beat_s, "no post has been accepted": self.failing_since_s}
        lasted = {what: time.monotonic() - since_s for what, since_s in troubles.items() if since_s is not None}
        return [f"{what} for {seconds:.0f} s\n" for what, seconds in lasted.items() if seconds > UNHEALTHY_AFTER_S]

    def _undelivered(self) -> list[Pending]:
        return [pending for pending in self.waiting if not pending.is_delivered]

    def _longest_wait_s(self) -> float:
        now_s = time.monotonic()
        return now_s - min((pending.read_s for pending in self._undelivered()), default=now_s)


def build_app(monitor: Monitor) -> web.Application:
    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(monitor.registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthz(_: web.Request) -> web.Response:
        problems = monitor.problems()
        return web.Response(status=503, text="".join(problems)) if problems else web.Response(text="ok\n")

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz)])
    return app
