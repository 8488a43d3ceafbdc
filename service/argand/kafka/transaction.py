"""Everything that one commit publishes, and the order in which it is sent."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from argand.engine.engine import Engine
from argand.engine.results import Result, encode, encode_rejection
from argand.kafka.ports import KeyAndValue, Topic, Writer
from argand.kafka.settings import ServiceSettings
from argand.kafka.state import Slice
from argand.readings.mapping import FieldMapping
from argand.readings.messages import read_records
from argand.readings.reading import MAX_TEXT_LENGTH, Offset, Record, Rejected


class Topics(NamedTuple):
    input: Topic
    output: Topic
    rejected: Topic
    state: Topic


class Transaction:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._outgoing: defaultdict[tuple[str, int], list[KeyAndValue]] = defaultdict(list)
        self.slices: list[Slice] = []
        self.outcomes: list[Result | Rejected] = []
        self.record_times_ms: list[int] = []
        self.skipped = 0

    def process(self, partition: int, records: Sequence[Record], mapping: FieldMapping, engine: Engine) -> None:
        messages = [record for record in records if record.value is not None]
        outcomes = engine.process(read_records(messages, mapping))
        results = self.outgoing(self._topics.output, partition)
        for record, outcome in zip(messages, outcomes, strict=True):
            if isinstance(outcome, Rejected):
                rejection = encode_rejection(outcome, Offset(partition, record.offset), record.value or b"")
                key = record.key and record.key[:MAX_TEXT_LENGTH]
                self.outgoing(self._topics.rejected, partition).append((key, rejection))
            else:
                results.append((record.key, encode(outcome)))
        self.outcomes += outcomes
        self.record_times_ms += [record.timestamp for record in messages]
        self.skipped += len(records) - len(messages)

    def outgoing(self, topic: Topic, partition: int) -> list[KeyAndValue]:
        """What comes from one input partition goes to one partition, which keeps each key's order."""
        return self._outgoing[topic.name, partition % topic.partitions]

    async def commit(self, writer: Writer, settings: ServiceSettings, offsets: Mapping[int, int]) -> None:
        await writer.begin()
        async with asyncio.TaskGroup() as sends:
            for (topic, partition), records in self._outgoing.items():
                if records:
                    sends.create_task(writer.send(topic, partition, records))
            sends.create_task(writer.send_offsets(settings.group, settings.input_topic, offsets))
        await writer.commit()
