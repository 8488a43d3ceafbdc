"""This package runs the service, and reaches brokers only through `kafka/ports.py`.

A *replica* is one process. It runs the *shards* that its consumer group gives it, each of which is some input
partitions, their engine and one transactional producer. Begin with `replica.py`, and then read `shard.py`.
"""
