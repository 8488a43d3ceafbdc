"""The service behind a proxy that delays, drops and reorders its requests."""

import asyncio

import pytest
from aiokafka import errors

from argand.kafka.client import writer as writers
from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.ports import Partition
from argand.kafka.runtime.transaction import begin
from argand.kafka.settings import ClusterSettings
from tests.kafka.harness import as_messages, wait_for
from tests.kafka.proxy import DELAY, OVERTAKE, Api, Network
from tests.support import blobs


@pytest.fixture
def network(broker):
    with Network(broker.address) as network:
        yield network


def test_a_commit_that_arrives_during_the_next_transaction_loses_nothing(pipeline, network):
    """In a backlog a transaction has several batches, and the late commit arrives after the first."""
    messages, total = as_messages(blobs(25_000)), 0
    pipeline.create()
    for _ in range(4):
        pipeline.produce(messages)
        total += len(messages)
    network.set_trap(DELAY, Api.END_TXN)  # the first commit has no results
    traps = [network.set_trap(fault, Api.END_TXN) for fault in (OVERTAKE, DELAY) * 2]
    replica = pipeline.serve(f"--brokers={network.proxy().address}").wait_ready()
    wait_for(lambda: pipeline.committed() == total, "the input to be consumed")
    assert all(trap.is_set() for trap in traps)
    assert replica.stop() == 0
    assert [result["source"]["offset"] for result in pipeline.results()] == list(range(total))
    assert replica.log.read_text().count("is serving") == 1


async def test_a_writer_that_was_fenced_cannot_take_a_new_epoch(pipeline):
    pipeline.create()
    cluster = KafkaCluster(ClusterSettings(brokers=pipeline.address))
    async with cluster.writer(pipeline.group) as old:
        await old.bump_epoch()
        async with cluster.writer(pipeline.group) as new:
            with pytest.raises(errors.InvalidProducerEpoch):
                await old.bump_epoch()
            await new.begin()
            await new.send(Partition(pipeline.input, 0), [(None, b'"new"')])
            await new.commit()
    assert pipeline.wait_results(1, pipeline.input) == ["new"]


async def test_a_writer_takes_a_new_epoch_before_its_sequence_numbers_overflow(pipeline, monkeypatch):
    monkeypatch.setattr(writers, "MAX_SEQUENCE", 15)
    pipeline.create()
    sequences = []
    async with KafkaCluster(ClusterSettings(brokers=pipeline.address)).writer(pipeline.group) as writer:
        for start in range(0, 50, 10):
            await begin(writer)
            await writer.send(Partition(pipeline.input, 0), [(None, b"%d" % n) for n in range(start, start + 10)])
            await writer.commit()
            sequences.append(sum(writer._producer._txn_manager._sequence_numbers.values()))
    assert sequences == [10, 20, 10, 20, 10]
    assert await asyncio.to_thread(pipeline.wait_results, 50, pipeline.input) == list(range(50))
