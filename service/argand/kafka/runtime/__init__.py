"""Replicas, shards, commits and restore. It talks to brokers only through the ports."""
