"""Where a key belongs."""

from functools import lru_cache

from aiokafka.partitioner import murmur2


@lru_cache(maxsize=32_768)
def partition_for(key: str, partitions: int) -> int:
    """As Kafka's Java producer chooses. Stored maps are placed by this, so it must never change."""
    return int(murmur2(key.encode()) & 0x7FFFFFFF) % partitions
