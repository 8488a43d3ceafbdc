"""Where a shard takes operators' commands.

Every shard reads the control topic, and answers each command on the replies topic, in the transaction that
applies it. That transaction also holds a checkpoint, so a restore never has a command to replay.

    control   `command`: a Command in JSON. ID#n: the checkpoint that import ID brings, sent just before it.
    replies   ID/SHARD#n: a Reply, with whatever the command replaced.
"""

import logging
from collections.abc import Sequence

import msgspec

from argand.engine.checkpoint import Checkpoint, CheckpointError
from argand.engine.commands import Command, Reply, apply, import_maps
from argand.engine.engine import Engine
from argand.kafka.chunks import Chunks, cut
from argand.kafka.ports import Admin, Cluster
from argand.kafka.reading_back import read_range
from argand.kafka.topics import Topics
from argand.kafka.transaction import Transaction
from argand.readings.reading import Record, quoted

COMMAND_KEY = b"command"

log = logging.getLogger(__name__)


class Desk:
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
            if command.action == "import":
                reply = await self._import(command, record)
            else:
                reply = apply(self._engine, command, record.timestamp)
            if reply.outcome == "applied" and command.action != "status":
                log.info("shard %d applied command %s: %s", self._shard, command.id, reply.message or command.action)
                transaction.needs_checkpoint = True
            transaction.add_reply(cut(f"{command.id}/{self._shard}", reply))

    async def _import(self, command: Command, record: Record) -> Reply:
        control, upload = self._topics.control.partition(0), Chunks(command.id)
        start = max(command.upload_offset, (await self._admin.extents([control]))[control].start)
        await read_range(self._cluster, control, start, record.offset, upload)
        try:
            checkpoint = upload.take(command.id, Checkpoint)
        except CheckpointError as error:
            return Reply("refused", f"cannot use the checkpoint: {error}")
        checkpoint.maps = self._topics.maps_at_home(checkpoint, self._shard)
        return import_maps(self._engine, command, checkpoint, record.timestamp)
