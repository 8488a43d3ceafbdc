"""Replicas, shards, commits and restore. It reaches Kafka only through the ports."""
