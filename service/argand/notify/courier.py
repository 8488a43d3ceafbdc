"""Delivers the topic's events one at a time, and commits each after its post.

A failed post is repeated for as long as it takes. The exception is an event that is refused for its content. That is
dropped, but only once a later one has been accepted, since a receiver that refuses everything is wrongly set up.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from argand.kafka.ports import Cluster, Partition, Reader
from argand.notify import styles
from argand.notify.events import Event, OpenIncidents, parse
from argand.notify.progress import Progress
from argand.notify.receiver import Answer, Receiver
from argand.notify.settings import NotifySettings

POLL_S = 0.5
FIRST_BACKOFF_S, MAX_BACKOFF_S = 0.5, 15
SLACK_INTERVAL_S = 1  # its limit for a webhook
RESEND_S, RESEND_BATCH = 10, 100  # Alertmanager forgets its alerts when it restarts
TRIES = 3  # before later events may go ahead of a refused one
MAX_WAITING = 1000

log = logging.getLogger(__name__)


class Stopped(Exception):
    """The notifier was told to stop, and no post is under way."""


class Pending(NamedTuple):
    partition: Partition
    offset: int
    event: Event

    def __str__(self) -> str:
        return f"{self.event.incident!r:.100} {self.event.event} ({self.partition} at {self.offset})"


class Courier:
    def __init__(
        self, settings: NotifySettings, receiver: Receiver, progress: Progress, stopping: asyncio.Event
    ) -> None:
        self._settings, self._receiver, self._progress, self._stopping = settings, receiver, progress, stopping
        self._open = OpenIncidents()
        self._next_post_s = self._next_resend_s = 0.0

    async def run(self, cluster: Cluster) -> None:
        await self._recall(cluster)
        open_in_history = set(self._open)
        log.info("delivering %s; open incidents: %d", self._settings.alerts_topic, len(self._open))
        waiting: list[Pending] = []
        retry_s = 0.0
        async with cluster.reader(self._progress.offsets) as reader:
            while True:
                await self._pause(POLL_S * (len(waiting) >= MAX_WAITING))
                if self._settings.style == "alertmanager" and time.monotonic() >= self._next_resend_s:
                    await self._progress.confirm()
                    await self._resend_open()
                fresh = await self._poll(reader, open_in_history) if len(waiting) < MAX_WAITING else []
                if fresh or (waiting and time.monotonic() >= retry_s):
                    await self._progress.confirm()
                    waiting = await self._deliver(waiting + fresh)
                    retry_s = time.monotonic() + MAX_BACKOFF_S
                positions = {partition: await reader.position(partition) for partition in self._progress.offsets}
                if not waiting and positions != self._progress.offsets:  # markers and junk would show as lag
                    await self._progress.commit(positions)

    async def _recall(self, cluster: Cluster) -> None:
        """Find the incidents that were open where the news begins."""
        for partition, start in sorted(self._progress.starts.items()):
            if start < (end := self._progress.news_start(partition)):
                async with cluster.reader({partition: start}) as reader:
                    while await reader.position(partition) < end:
                        await self._pause(0)
                        for record in (await reader.poll(POLL_S)).get(partition, ()):
                            if record.offset < end and (event := parse(record.value)):
                                self._open.note(event)

    async def _poll(self, reader: Reader, open_in_history: set[str]) -> list[Pending]:
        fresh = []
        for partition, records in (await reader.poll(POLL_S)).items():
            for record in records:
                is_news = record.offset >= self._progress.history_ends[partition]
                if (event := parse(record.value)) and (is_news or event.incident in open_in_history):
                    fresh.append(Pending(partition, record.offset, event))
                elif is_news:
                    log.warning("skipped a record that is not an alert (%s at %d)", partition, record.offset)
        return fresh

    async def _deliver(self, queue: Sequence[Pending]) -> list[Pending]:
        """Return those at its end that were refused."""
        refused: list[Pending] = []
        why = ""
        for pending in queue:
            if (answer := await self._post([pending.event], 1 if refused else TRIES)).outcome == "refused":
                refused.append(pending)
                why = answer.why
                continue
            if refused:
                await self._try_once_more(refused, pending)
            dealt_with, refused = [*refused, pending], []
            for each in dealt_with:
                self._open.note(each.event)
            await self._progress.commit({each.partition: each.offset + 1 for each in dealt_with})
            log.info("delivered %s", pending)
        if refused:
            text = "%s to %s. Events kept until it accepts one: %d. If it never does, check --url and --style"
            log.error(text, why, refused[0], len(refused))
            await self._progress.offer_handover()
        return refused

    async def _try_once_more(self, refused: Sequence[Pending], accepted: Pending) -> None:
        """The receiver may have been mended only just now."""
        is_out_of_order = False
        for pending in refused:
            if (answer := await self._post([pending.event])).outcome == "refused":
                log.error("dropped %s: %s, though it accepts other events", pending, answer.why)
            else:
                log.info("delivered %s", pending)
                is_out_of_order |= pending.event.key == accepted.event.key
        if is_out_of_order:  # a machine's last post must be its latest event
            await self._post([accepted.event])

    async def _resend_open(self) -> None:
        events = list(self._open.values())
        for first in range(0, len(events), RESEND_BATCH):
            if (answer := await self._post(events[first : first + RESEND_BATCH])).outcome == "refused":
                log.warning("%s when the open incidents were sent again", answer.why)
        self._next_resend_s = time.monotonic() + RESEND_S

    async def _post(self, events: Sequence[Event], tries: int = 1) -> Answer:
        """Go on until they are accepted, or have been refused `tries` times."""
        backoff_s = FIRST_BACKOFF_S
        while True:
            await self._pause(self._next_post_s - time.monotonic())
            answer = await self._receiver.post(self._body(events))
            self._next_post_s = time.monotonic() + SLACK_INTERVAL_S * (self._settings.style == "slack")
            if answer.outcome == "accepted":
                await self._progress.withdraw_handover()
                return answer
            if answer.outcome == "refused" and not (tries := tries - 1):
                return answer
            if answer.outcome in ("away", "wrong_url"):
                await self._progress.offer_handover()
            wait_s, backoff_s = max(backoff_s, answer.retry_after_s), min(2 * backoff_s, MAX_BACKOFF_S)
            level = logging.ERROR if answer.outcome == "wrong_url" else logging.WARNING
            log.log(level, "%s. Nothing is lost; trying again in %.4g s", answer.why, wait_s)
            await self._pause(wait_s)

    def _body(self, events: Sequence[Event]) -> object:
        page_url = self._settings.page_url
        if self._settings.style == "alertmanager":
            events = [self._open.with_first_kind(event) for event in events]
            return styles.as_alertmanager(events, page_url, self._settings.output_topic, self._receiver.now_ms())
        (event,) = events
        return styles.as_slack(event, page_url) if self._settings.style == "slack" else styles.as_json(event, page_url)

    async def _pause(self, seconds: float) -> None:
        if seconds > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), seconds)
        if self._stopping.is_set():
            raise Stopped
