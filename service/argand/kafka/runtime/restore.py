"""A restore brings an engine back to its shard's last commit.

It loads the checkpoint from the state topic, and then replays the input since without publishing anything.
"""

import asyncio
import logging

from argand.engine.engine import Engine
from argand.engine.notices import EVENTS
from argand.engine.output import Output
from argand.engine.state.compatibility import check_settings, stored_model
from argand.engine.state.migrations import VERSION
from argand.engine.state.snapshot import CheckpointError
from argand.kafka.decoding import Decoding
from argand.kafka.ports import Admin, Extent, Partition, Refused, may_be_same_id
from argand.kafka.runtime.decoded import Decoded
from argand.kafka.runtime.published_alerts import PublishedAlerts
from argand.kafka.runtime.reading_back import Rereader, read_range
from argand.kafka.runtime.router import RecordRouter
from argand.kafka.runtime.service import Service
from argand.kafka.runtime.state_topic import Head, Progress, ShardConfig, StateIndex
from argand.kafka.runtime.stored_state import read_incidents, read_index, read_maps
from argand.kafka.runtime.topics import Topics
from argand.machines.alerts import Alert
from argand.readings.settings import ReadingSettings
from argand.summaries.summariser import Origin, Summariser

log = logging.getLogger(__name__)


class Restore:
    """`run` fills in `engine`, `offsets`, `index` and `checkpoint_number`. Call it after fencing the last owner.

    `output` is for the first transaction: the maps that differ from their stored copies, and any alerts that are new.
    The `summariser` holds the replayed readings that the last owner had yet to summarise for the page.
    """

    def __init__(self, service: Service, admin: Admin, topics: Topics, shard: int) -> None:
        self._service, self._admin, self._topics, self._shard = service, admin, topics, shard
        self.engine = Engine(service.model, service.engine, service.fields)
        self.offsets: dict[Partition, int] = {}
        self.index, self.checkpoint_number = StateIndex(), 0
        self.output = Output()
        origin = Origin(shard, topics.shards, topics.input.name, service.settings.commit_interval)
        self.summariser = Summariser(self.engine.view, origin)
        self.is_upgrade = False
        self.config = ShardConfig(
            frozen=service.engine.frozen,
            shards=topics.shards,
            input_topic=topics.input.name,
            topic_ids={topic.name: topic.id for topic in topics.sources()},
            fields=service.fields.model_dump(),
            max_keys=service.engine.max_keys,
        )

    async def run(self) -> None:
        partition = self._topics.state.partition(self._shard)
        before = await self._admin.extents([partition])
        try:
            self.index = await read_index(self._service.cluster, self._admin, partition)
            await self._restore(partition)
        except CheckpointError:
            # A newer owner's checkpoint lets compaction remove ours as we read it, which looks like damage.
            if await self._admin.extents([partition]) != before:
                raise ConnectionAbortedError(f"another replica wrote to {partition} while it was being read") from None
            raise

    async def _restore(self, state: Partition) -> None:
        extents = await self._admin.extents(self._topics.read_by(self._shard))
        self.offsets = {partition: extent.start for partition, extent in extents.items()}
        if head := self.index.head():
            check_head(head, self._service, self._topics)
            self._check_partitions_are_known(head, extents)
            self.checkpoint_number, self.is_upgrade = head.number, head.format < VERSION
            self.engine.restore(head.snapshot)
            await read_maps(
                self._service.cluster, state, self.index, head, self.engine.restore_map_group, self.engine.restore_block
            )
            await read_incidents(self._service.cluster, state, self.index, self.engine.restore_incident)
            progress = list(self.index.progress(head))
            slices = [slice_ for each in progress for step in each.steps for slice_ in step.slices]
            surviving = {p: extent for p, extent in extents.items() if self._is_the_same_log(p, head)}
            already_open = self.engine.view.open_incidents() if head.format < VERSION else []
            known = {alert.incident for alert in already_open} | self.engine.view.incident_records().keys()
            await self._replay(head, progress, surviving)
            if head.format < VERSION and slices:
                await self._reconcile(head, already_open, known)
            self._resume(head.offsets | {slice_.partition: slice_.end for slice_ in slices}, surviving)
        else:  # Earlier commands are skipped, since they were meant for maps that are gone.
            control = self._topics.control.partition(0)
            self.offsets[control] = extents.pop(control).end
            await self._begin_without_state(extents)
        if (seed := self._service.seed) and (head is None or self._service.engine.frozen):
            own = self._topics.part_at_home(seed, self._shard)
            self.output.add_effects(self.engine.deploy(own, self._topics.at_home(self._shard)))
        elif seed:
            log.info("shard %d goes on from the state topic, which is newer than --checkpoint", self._shard)
        # A checkpoint file does not keep its field options, so any of its sensors may be one that is now left out.
        fields = self._service.fields
        old = (
            ReadingSettings(**head.config.fields)
            if head
            else ReadingSettings(key=fields.key, key_header=fields.key_header, ignore_kafka_key=fields.ignore_kafka_key)
        )
        self.output.add_effects(self.engine.follow_fields(old, fields))

    def _check_partitions_are_known(self, head: Head, extents: dict[Partition, Extent]) -> None:
        """Fail if the last owner read a partition that is too new for this replica's metadata.

        The next checkpoint would drop that partition's offset, and a later owner would publish all of it again.
        """
        for partition in sorted(head.offsets.keys() - extents.keys()):
            if may_be_same_id(self.config.topic_ids.get(partition.topic), head.config.topic_ids[partition.topic]):
                raise ConnectionAbortedError(f"the last owner read {partition}, which this replica has yet to hear of")

    def _mark_replayed(self, output: Output) -> None:
        """Mark replayed state as changed, without publishing its results or alerts again."""
        self.output.changed_maps |= output.changed_maps
        self.output.changed_blocks |= output.changed_blocks
        self.output.changed_incidents |= output.changed_incidents
        self.output.notices += [notice for notice in output.notices if notice.kind not in EVENTS]

    async def _begin_without_state(self, extents: dict[Partition, Extent]) -> None:
        """Apply --on-lost-state if the group has offsets. They commit with the state, so that must have been lost."""
        settings = self._service.settings
        group_offsets = await self._admin.group_offsets(settings.group, list(extents))
        committed = {partition: each.offset for partition, each in group_offsets.items()}
        if not any(offset > extents[partition].start for partition, offset in committed.items()):
            return
        if settings.on_lost_state == "stop":
            raise Refused(
                f"the group {settings.group} has already read {self._topics.input.name}, but {self._topics.state.name} "
                "has no state: it was deleted, or the group served another --output-topic. Give --on-lost-state resume "
                "to go on from the group's offsets with new maps (or those of --checkpoint), or --on-lost-state repeat "
                f"to publish everything again. Before a repeat, delete {settings.summaries_topic}, or the page counts "
                "those readings twice"
            )
        log.warning("shard %d has lost its state, and will %s", self._shard, settings.on_lost_state)
        if settings.on_lost_state == "resume":
            self._resume(self.offsets | committed, extents)
        else:  # The inbox is not read again, because repeating the input forwards its records anew.
            self._resume(
                self.offsets | committed, {p: e for p, e in extents.items() if p.topic != self._topics.input.name}
            )

    def _is_the_same_log(self, partition: Partition, head: Head) -> bool:
        """Say whether the checkpoint's offset for this partition still applies. Warn if its topic was recreated."""
        if may_be_same_id(head.config.topic_ids.get(partition.topic), self.config.topic_ids[partition.topic]):
            return partition in head.offsets
        log.warning("%s was deleted and created again; reading it from its start, with the same maps", partition)
        self._service.stats.errors["input_recreated"] += 1
        return False

    async def _replay(self, head: Head, progress: list[Progress], extents: dict[Partition, Extent]) -> None:
        """Give the engine the steps that were committed after the checkpoint, and count the records that are gone."""
        control = self._topics.control.partition(0)
        # Each step is paired with whether the page has had a summary of it. Steps of commands are not replayed.
        last_summary = max((number for number, each in enumerate(progress) if each.is_summarised), default=-1)
        steps = [(step, number <= last_summary) for number, each in enumerate(progress) for step in each.steps]
        steps = [
            (step, is_summarised)
            for step, is_summarised in steps
            if all(slice_.partition != control for slice_ in step.slices)
        ]
        slices = [slice_ for step, _ in steps for slice_ in step.slices]
        missing = sum(slice_.records for slice_ in slices)
        left = [slice_.partition for slice_ in slices if slice_.partition in extents]
        starts = {partition: max(head.offsets[partition], extents[partition].start) for partition in left}
        if steps:
            # The records must be replayed under the options that applied the first time.
            service, fields = self._service, ReadingSettings(**head.config.fields)
            settings = service.engine.model_copy(update={"max_keys": head.config.max_keys})
            self.engine.reconfigure(stored_model(head.snapshot.settings), settings, fields)
            router = RecordRouter(
                self._topics,
                self._shard,
                self.engine,
                Decoding(fields, service.registry, self._topics.input.name, is_replay=True),
                service.faults_of(self._shard),
            )
            skipped = {place for each in progress for place in each.without_schema}
            # With nothing left to read, a reader still needs a partition.
            async with service.cluster.reader(starts or {control: self.offsets[control]}) as reader:
                rereader = Rereader(reader)
                for step, is_summarised in steps:
                    parts = [Decoded() for _ in step.slices]
                    for (partition, _, end, _), part in zip(step.slices, parts, strict=True):
                        if partition in extents:
                            records = await rereader.read(partition, min(end, extents[partition].end))
                            while rest := records[len(part.records) :]:
                                part.extend(await router.decode(partition, rest, skipped))
                            missing -= len(records)
                    replayed = await router.process(parts, step.order)
                    self._mark_replayed(replayed.output)
                    if not is_summarised:
                        self.summariser.add(replayed.output)
                    missing += len(replayed.without_schema)
                    if step.passed:
                        self._mark_replayed(self.engine.pass_time(*step.passed))
                    await asyncio.sleep(0)
            self.engine.reconfigure(service.model, service.engine, service.fields)
        if missing:
            text = "%d published records have left the input or lost their schema, so what they taught the map is lost"
            log.warning(text, missing)
            self._service.stats.unlearned_records += missing

    async def _reconcile(self, head: Head, already_open: list[Alert], known: set[str]) -> None:
        """Make the engine's incidents agree with the alerts that an older release published after its checkpoint."""
        partition = self._topics.alerts.partition(self._shard)
        published = PublishedAlerts(self._topics, self._shard, head.format, already_open)
        await read_range(
            self._service.cluster, partition, *(await self._admin.extents([partition]))[partition], published
        )
        known |= published.incidents & self.engine.view.incident_records().keys()
        reconciled = self.engine.reconcile(published.alerts(), known)
        self._mark_replayed(reconciled)

    def _resume(self, committed: dict[Partition, int], extents: dict[Partition, Extent]) -> None:
        """Go on from the committed offsets, or from the nearest that still exist, and report any loss."""
        for partition, (start, end) in extents.items():
            if (offset := committed[partition]) < start:
                log.warning("%d offsets of %s expired before they were read", start - offset, partition)
                self._service.stats.expired_offsets += start - offset
            elif offset > end:
                log.warning("the broker has cut %s back from offset %d to %d", partition, offset, end)
                self._service.stats.errors["input_truncated"] += 1
            self.offsets[partition] = min(max(offset, start), end)


def check_head(head: Head, service: Service, topics: Topics) -> None:
    """Raise `CheckpointError` unless this replica's settings let it go on from the checkpoint."""
    stored, frozen = head.config, service.engine.frozen
    if stored.input_topic != topics.input.name:
        raise CheckpointError(
            f"it was learned from the topic {stored.input_topic}, and each service needs its own --group"
        )
    check_settings(head.snapshot.settings, service.model, service.engine)
    if stored.frozen != frozen:
        raise CheckpointError(f"it was made with other model settings: --frozen {stored.frozen} (now {frozen})")
    if stored.shards != topics.shards:
        raise CheckpointError(f"it was written with {stored.shards} partitions, and now has {topics.shards}")
