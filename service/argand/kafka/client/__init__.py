"""This package implements `kafka/ports.py` with aiokafka, which no other package imports."""
