"""This module applies operators' commands to a shard.

Every shard reads the control topic, and answers each command on the replies topic, in the transaction that applies it.
That transaction also ends a checkpoint, so a restore never has a command to replay. The records are:

    Topic     Key          Value
    control   command      a Command, in JSON
    control   ID#n         a chunk of the checkpoint that the command ID imports, sent just before the command
    replies   ID/SHARD#n   a chunk of a Reply, with whatever the command replaced
"""

import logging
from collections.abc import Sequence

import msgspec

from argand.engine.commands import Command, Reply
from argand.engine.engine import Engine
from argand.engine.output import Output
from argand.engine.state.snapshot import CheckpointError, Snapshot
from argand.kafka.ports import Admin, Cluster
from argand.kafka.runtime.chunks import Chunks, cut
from argand.kafka.runtime.reading_back import read_range
from argand.kafka.runtime.topics import COMMAND_KEY, Topics
from argand.kafka.runtime.transaction import Transaction
from argand.readings.reading import Record, quoted
from argand.summaries.messages import action_of

log = logging.getLogger(__name__)


class CommandHandler:
    def __init__(self, cluster: Cluster, admin: Admin, topics: Topics, shard: int, engine: Engine) -> None:
        self._cluster, self._admin, self._topics, self._shard, self._engine = cluster, admin, topics, shard, engine

    async def answer(self, records: Sequence[Record], transaction: Transaction) -> None:
        for record in records:
            if record.key != COMMAND_KEY:
                continue
            try:
                command = msgspec.json.decode(record.value or b"", type=Command)
            except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
                log.warning("offset %d of the control topic is no command: %s", record.offset, quoted(str(error)))
                continue
            output = await self._execute(command, record)
            reply = output.reply
            assert reply is not None
            transaction.add_output(output)
            if reply.outcome == "applied" and command.action not in ("status", "acknowledge"):
                log.info("shard %d applied command %s: %s", self._shard, command.id, reply.message or command.action)
                transaction.needs_checkpoint = True
            if action := action_of(command, reply, record.timestamp):
                transaction.actions.append(action)
            transaction.add_reply(
                cut(f"{command.id}/{self._shard}", reply, self._topics.limits[self._topics.replies.name])
            )

    async def _execute(self, command: Command, record: Record) -> Output:
        try:
            upload = await self._upload(command, record) if command.action == "import" else None
        except CheckpointError as error:
            return Output(reply=Reply("refused", f"cannot use the checkpoint: {error}"))
        return self._engine.execute(command, record.timestamp, upload)

    async def _upload(self, command: Command, record: Record) -> Snapshot:
        """Read the checkpoint that came with an import, and return this shard's part of it."""
        control, chunks = self._topics.control.partition(0), Chunks(command.id)
        start = max(command.upload_offset, (await self._admin.extents([control]))[control].start)
        await read_range(self._cluster, control, start, record.offset, chunks)
        return self._topics.part_at_home(chunks.take(command.id, Snapshot), self._shard)
