"""Shards, commits and restore. No other package imports aiokafka."""
