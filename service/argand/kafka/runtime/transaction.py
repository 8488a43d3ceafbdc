"""Everything that one commit publishes, and the order in which it is sent."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping

from argand.engine.output import Output
from argand.engine.results import MAX_ORIGINAL_BYTES, Outcome, encode, encode_rejection
from argand.kafka.ports import Admin, KeyAndValue, Partition, Writer
from argand.kafka.runtime.router import Processed, parcels
from argand.kafka.runtime.state_topic import Slice
from argand.kafka.runtime.topics import Topics
from argand.readings.reading import MAX_TEXT_LENGTH, Offset, Rejected


class Transaction:
    def __init__(self, topics: Topics, shard: int) -> None:
        self._topics, self._shard = topics, shard
        self._outgoing: defaultdict[Partition, list[KeyAndValue]] = defaultdict(list)
        self.needs_checkpoint = False
        self.slices: list[Slice] = []
        self._outcomes: list[Outcome] = []
        self.output = Output(self._outcomes)  # all that the engine gave out for this transaction
        self.record_times_ms: list[int] = []
        self.forwarded = 0

    def add(self, partition: Partition, processed: Processed) -> None:
        # What comes from one partition goes to one partition, which keeps each key's order.
        results = self._outgoing[self._topics.output.partition(partition.number)]
        last_rejected = None
        for record, outcome in zip(processed.records, processed.output.outcomes, strict=True):
            if isinstance(outcome, Rejected):
                # A batch's bytes go out once, however many of its items are rejected.
                room, last_rejected = 0 if record is last_rejected else MAX_ORIGINAL_BYTES, record
                source = Offset(record.partition, record.offset, outcome.item)
                rejection = encode_rejection(outcome, source, record.value or b"", room)
                key = record.key and record.key[:MAX_TEXT_LENGTH]
                self._outgoing[self._topics.rejected.partition(partition.number)].append((key, rejection))
            elif outcome is not None:
                results.append((record.key, encode(outcome)))
        if inbox := self._topics.inbox:
            for home, strays in processed.strays.items():
                self._outgoing[inbox.partition(home)] += parcels(strays)
                self.forwarded += len(strays)
        self.add_output(processed.output)
        self.record_times_ms += [record.timestamp for record in processed.records]

    def add_output(self, output: Output) -> None:
        """Publish its alerts and changes of mode, and keep it to be counted once it has committed."""
        for topic, events in ((self._topics.alerts, output.alerts), (self._topics.modes, output.mode_changes)):
            keyed = ((None if event.key is None else event.key.encode(), encode(event)) for event in events)
            self._outgoing[topic.partition(self._shard)] += keyed
        self._outcomes += output.outcomes
        self.output.alerts += output.alerts
        self.output.notices += output.notices
        self.output.changed_maps |= output.changed_maps
        self.output.unwatched_readings += output.unwatched_readings

    @property
    def record_count(self) -> int:
        return len(self._outcomes) + self.forwarded

    def add_reply(self, records: Iterable[KeyAndValue]) -> None:
        self._outgoing[self._topics.replies.partition(0)] += records

    async def commit(
        self, writer: Writer, admin: Admin, state: Iterable[KeyAndValue], group: str, offsets: Mapping[Partition, int]
    ) -> None:
        await writer.begin()
        async with asyncio.TaskGroup() as sends:
            for partition, records in self._outgoing.items():
                if records:
                    sends.create_task(writer.send(partition, records))
            sends.create_task(writer.send(self._topics.state.partition(self._shard), state))
            if consumed := {p: offset for p, offset in offsets.items() if p.topic != self._topics.control.name}:
                sends.create_task(writer.send_offsets(group, consumed))
            sends.create_task(self._check_input(admin))
        await writer.commit()

    async def _check_input(self, admin: Admin) -> None:
        """A reader goes on in silence at its old offset of a recreated topic. Such results must not commit."""
        now = await admin.topic(self._topics.input.name)
        if now is None or now.id != self._topics.input.id:
            raise LookupError(f"the topic {self._topics.input.name} was deleted")
