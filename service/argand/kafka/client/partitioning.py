"""This module assigns each key to a partition, and so each machine to a shard."""

from functools import lru_cache

from aiokafka.partitioner import murmur2


@lru_cache(maxsize=32_768)
def partition_for(key: str, partitions: int) -> int:
    """Return the partition that Kafka's Java producer would choose. Stored maps depend on this, so never change it."""
    return int(murmur2(key.encode()) & 0x7FFFFFFF) % partitions
