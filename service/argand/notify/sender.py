"""The sender reads the topic into a schedule, makes the posts that the schedule asks for, and commits its progress."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping, Sequence

from argand.kafka.ports import Cluster, Partition, Reader
from argand.kafka.runtime.stopping import cancel
from argand.notify import styles
from argand.notify.events import Event, OpenIncidents, parse
from argand.notify.lanes import Pending
from argand.notify.monitoring import Monitor
from argand.notify.progress import Progress
from argand.notify.receiver import Answer, Receiver
from argand.notify.schedule import LIMITS, MAX_WAITING, Post, Schedule
from argand.notify.settings import NotifySettings
from argand.readings.reading import Record

POLL_S = 0.5
TICK_S = 0.1
LIMITED_S = 1  # This is the least pause after a 429.
RESEND_S = 10  # Open incidents are sent again this often, because Alertmanager forgets them when it restarts.
WARNING_INTERVAL_S = 15

log = logging.getLogger(__name__)


class Stopped(Exception):
    """The notifier was told to stop, and no post is under way."""


class Sender:
    def __init__(
        self,
        settings: NotifySettings,
        receiver: Receiver,
        progress: Progress,
        monitor: Monitor,
        stopping: asyncio.Event,
    ) -> None:
        self._settings, self._receiver, self._progress = settings, receiver, progress
        self._monitor, self._stopping = monitor, stopping
        self._schedule, self._open = Schedule(LIMITS[settings.style]), OpenIncidents()
        self._positions = dict(progress.starts)
        self._posts: dict[asyncio.Task[Answer], Post] = {}
        self._next_resend_s = 0.0
        self._next_warning_s: dict[str, float] = {}

    async def run(self, cluster: Cluster) -> None:
        async with cluster.reader(self._positions) as reader:
            await self._catch_up(reader)
            log.info("delivering %s; open incidents: %d", self._settings.alerts_topic, len(self._open))
            reading = asyncio.create_task(self._read(reader))
            try:
                while self._posts or not self._stopping.is_set():
                    await self._turn()
                    await asyncio.wait([reading, *self._posts], timeout=TICK_S, return_when=asyncio.FIRST_COMPLETED)
                    if reading.done():
                        reading.result()
            finally:
                await cancel(reading, *self._posts)
        raise Stopped

    async def _catch_up(self, reader: Reader) -> None:
        """Read as far as this group had got before, to find the open incidents and the events that still wait."""
        cursors = self._progress.cursors
        history: dict[str, list[Pending]] = {}
        recent = []
        while any(self._positions[p] < max(cursor.read_end, cursor.history_end) for p, cursor in cursors.items()):
            if self._stopping.is_set():
                raise Stopped
            for pending in await self._poll(reader):
                cursor, event = cursors[pending.partition], pending.event
                # What a failing notifier delivered went to another URL, so here it is history.
                is_done, is_inherited = cursor.is_done(pending.offset), self._progress.is_inherited
                is_history = pending.offset < cursor.history_end or (is_done and is_inherited)
                if is_history and event.event == "closed":
                    history.pop(event.incident, None)
                elif is_done and not is_inherited:
                    continue
                elif is_history:
                    history.setdefault(event.incident, []).append(pending)
                else:
                    recent.append(pending)
        still_open = [pending for events in history.values() for pending in events]
        for pending in (*sorted(still_open, key=lambda pending: pending.offset), *recent):
            self._schedule.add(pending)
        self._progress.advance(self._positions, self._schedule.waiting())
        await self._progress.commit()

    async def _read(self, reader: Reader) -> None:
        while True:
            if len(self._monitor.waiting) >= MAX_WAITING:
                await asyncio.sleep(POLL_S)
                continue
            for pending in await self._poll(reader):
                self._schedule.add(pending)

    async def _poll(self, reader: Reader) -> list[Pending]:
        """Read more events. The caller must schedule them before it awaits anything, or a commit could skip them."""
        fetched = await reader.poll(POLL_S)
        self._positions = {partition: await reader.position(partition) for partition in self._positions}
        self._monitor.beat()
        return list(self._events_in(fetched, time.monotonic()))

    def _events_in(self, fetched: Mapping[Partition, Sequence[Record]], now_s: float) -> Iterator[Pending]:
        for partition, records in fetched.items():
            cursor = self._progress.cursors[partition]
            for record in records:
                if event := parse(record.value):
                    # The kind is among the labels that identify an alert to Alertmanager, so it must not change.
                    as_opened = self._open.note(event)
                    event = as_opened if self._settings.style == "alertmanager" else event
                    yield Pending(partition, record.offset, event, now_s)
                elif record.offset >= max(cursor.read_end, cursor.history_end):
                    log.warning("skipped a record that is not an alert (%s at %d)", partition, record.offset)

    async def _turn(self) -> None:
        """Take the answers that have come, commit, and start the posts that are due."""
        ended = [(self._posts.pop(task), task.result()) for task in list(self._posts) if task.done()]
        for post, answer in ended:
            self._take_answer(post, answer)
        if self._settings.style == "alertmanager" and time.monotonic() >= self._next_resend_s:
            await self._resend_open()
        self._monitor.waiting = waiting = self._schedule.waiting()
        has_advanced = self._progress.advance(self._positions, waiting)
        due = [] if self._stopping.is_set() else list(self._schedule.start_posts(time.monotonic()))
        if has_advanced or due:
            await self._progress.commit()
        if ended:
            is_failing = self._monitor.failing_since_s is not None and waiting
            await (self._progress.offer_handover() if is_failing else self._progress.withdraw_handover())
        for post in due:
            events = [pending.event for pending in post.events]
            self._posts[asyncio.create_task(self._post(events, post.is_counts_only))] = post

    def _take_answer(self, post: Post, answer: Answer) -> None:
        now_s, first = time.monotonic(), post.events[0]
        what = str(first) if len(post.events) == 1 else f"{len(post.events)} events in one post, from {first}"
        if answer.outcome == "accepted":
            self._schedule.accepted(post, now_s)
            if post.is_counts_only:
                log.info("posted the counts of %s", what)
            else:
                is_summary = self._settings.style == "slack" and len(post.events) > 1
                self._monitor.events.labels("summarised" if is_summary else "delivered").inc(len(post.events))
                log.info("delivered %s", what)
            return
        if answer.outcome == "limited":
            given_up = self._schedule.limited(post, now_s, wait_s := max(answer.retry_after_s, LIMITED_S))
            consequence = f"Nothing is lost; trying again in {wait_s:.4g} s"
        else:
            given_up = self._schedule.failed(post, now_s, answer.retry_after_s)
            advice = "It accepts other events" if first.strikes else "If it accepts nothing, check --url and --style"
            consequence = f"Keeping {what} for another try. {advice}"
        if not given_up:
            self._warn_of_failure(answer, consequence)
            return
        self._monitor.failing_since_s = None  # The receiver works, and there may be no further post to show it.
        if not post.is_alone:
            self._monitor.events.labels("counted").inc(len(given_up))
            log.warning("only the counts of %d events were posted; their summary failed: %s", len(given_up), answer.why)
        else:
            self._monitor.events.labels("dropped").inc()
            log.error("dropped %s: %s, though it accepts other events", what, answer.why)

    def _warn_of_failure(self, answer: Answer, consequence: str) -> None:
        """Log a failed post, but each cause only now and then: an outage can fail thousands of posts."""
        if time.monotonic() >= self._next_warning_s.get(answer.why, 0):
            self._next_warning_s[answer.why] = time.monotonic() + WARNING_INTERVAL_S
            log.warning("%s. %s", answer.why, consequence)

    async def _resend_open(self) -> None:
        """Send the open incidents to Alertmanager again.

        No other post starts meanwhile, so an incident cannot be sent as open after it has been sent as closed.
        """
        await self._progress.commit()
        events = [event for event in self._open.values() if event.key not in self._schedule.lanes]
        size, give_up_s, wait_s = LIMITS["alertmanager"].events_in_post, time.monotonic() + RESEND_S, 0.0
        for first in range(0, len(events), size):
            if self._stopping.is_set():
                break
            if (answer := await self._post(events[first : first + size])).outcome != "accepted":
                self._warn_of_failure(answer, "The open incidents will be sent again")
                wait_s = answer.retry_after_s
                if answer.outcome == "limited" or time.monotonic() > give_up_s:
                    break
        self._next_resend_s = time.monotonic() + max(RESEND_S, wait_s)

    async def _post(self, events: Sequence[Event], is_counts_only: bool = False) -> Answer:
        body = styles.as_slack_counts(events, self._settings.page_url) if is_counts_only else self._body(events)
        answer = await self._receiver.post(body)
        self._monitor.note_post(answer.outcome)
        return answer

    def _body(self, events: Sequence[Event]) -> object:
        page_url = self._settings.page_url
        match self._settings.style, events:
            case "json", [event]:
                return styles.as_json(event, page_url)
            case "slack", [event]:
                return styles.as_slack(event, page_url)
            case "slack", _:
                return styles.as_slack_summary(events, page_url)
        return styles.as_alertmanager(events, page_url, self._settings.output_topic, self._receiver.now_ms())
