"""These tests show ways in which aiokafka surprises its caller, and that Argand's client guards against each.

Each trap is stated beside its answer in `argand/kafka/client/`, `runtime/faults.py` or `runtime/chunks.py`. Others are
tested in `test_stalls.py`, `test_repeats.py`, `test_rented.py`, `test_network.py` and `test_security.py`.
"""

import asyncio
import struct

import pytest
from aiokafka import TopicPartition, errors
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from argand.kafka.client import deadlines
from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.ports import OutOfRange, Partition, Refused
from argand.kafka.settings import ClusterSettings
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import PATIENCE_S, Pipeline

TRANSACTIONAL, CONTROL = 0x10, 0x20


def cluster_of(pipeline):
    return KafkaCluster(ClusterSettings(brokers=pipeline.address))


async def test_a_refused_send_fails_before_the_commit(pipeline):
    pipeline.create(**{"max.message.bytes": "200"})
    async with cluster_of(pipeline).writer(pipeline.group) as writer:
        await writer.begin()
        with pytest.raises(errors.MessageSizeTooLargeError):
            await writer.send(Partition(pipeline.input, 0), [(None, bytes(range(256)))])


async def test_a_fenced_writer_commits_nothing(pipeline):
    pipeline.create()
    cluster, partition = cluster_of(pipeline), Partition(pipeline.input, 0)
    async with cluster.writer(pipeline.group) as old:
        await old.begin()
        await old.send(partition, [(None, b'"old"')])
        async with cluster.writer(pipeline.group) as new:
            with pytest.raises(Exception) as failure:
                await old.commit()
            assert not isinstance(failure.value, Refused)  # which would end the service; any other type is retried
            await new.begin()
            await new.send(partition, [(None, b'"new"')])
            await new.commit()
    assert pipeline.wait_results(1, pipeline.input) == ["new"]


async def test_clients_of_a_dead_broker_give_up_and_leave_no_task(tmp_path, monkeypatch):
    with LocalKafka(tmp_path / "kafka") as broker, Pipeline(broker.address, tmp_path) as pipeline:
        pipeline.create()
        cluster, partition = cluster_of(pipeline), Partition(pipeline.input, 0)
        before = asyncio.all_tasks()
        async with (
            asyncio.timeout(PATIENCE_S),
            cluster.admin(),
            cluster.member(pipeline.group, pipeline.input),
            cluster.reader({partition: 0}),
            cluster.writer(pipeline.group) as writer,
        ):
            await writer.begin()
            await writer.send(partition, [(None, b"1")])
            broker.kill()
            monkeypatch.setattr(deadlines, "DEADLINE_S", 0.5)
            with pytest.raises(TimeoutError):
                await writer.commit()
        if left := asyncio.all_tasks() - before:
            _, left = await asyncio.wait(left, timeout=10)
        assert not left


def test_a_control_batch_that_compaction_emptied_is_passed_over():
    KafkaCluster(ClusterSettings())  # connects to nothing, but must mend the fetcher
    # A batch of format 2 that is all header: 49 bytes follow the length, and the count of records is 0.
    emptied = struct.pack(">qiibIhiqqqhii", 0, 49, 0, 2, 0, TRANSACTIONAL | CONTROL, 0, -1, 0, 7, 0, -1, 0)
    builder = DefaultRecordBatchBuilder(2, 0, 1, 7, 0, 0, 1000)
    builder.append(0, 0, None, b"kept", [])
    fetched = MemoryRecords(emptied + struct.pack(">q", 1) + bytes(builder.build())[8:])
    records = PartitionRecords(TopicPartition("state", 0), fetched, [], 0, None, None, False, READ_COMMITTED)
    assert [(record.offset, record.value) for record in records] == [(1, b"kept")]


async def test_polling_buffered_records_lets_other_tasks_run(pipeline):
    pipeline.create()
    pipeline.produce([b"1"] * 20, **{"linger.ms": 1000})
    async with cluster_of(pipeline).reader({Partition(pipeline.input, 0): 0}) as reader:
        for _ in range(20):
            turn = asyncio.Event()
            asyncio.get_running_loop().call_soon(turn.set)
            assert await reader.poll(PATIENCE_S, limit=1)
            assert turn.is_set()


async def test_an_offset_outside_the_log_is_not_reset_in_silence(pipeline):
    pipeline.create()
    async with cluster_of(pipeline).reader({Partition(pipeline.input, 0): 5}) as reader:
        with pytest.raises(OutOfRange):
            await reader.poll(PATIENCE_S)


async def test_a_topic_that_could_not_be_created_is_reported(pipeline):
    async with cluster_of(pipeline).admin() as admin:
        with pytest.raises(Refused, match=r"segment\.bytes"):
            await admin.ensure(pipeline.input, 1, {"segment.bytes": "many"})
