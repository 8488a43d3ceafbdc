"""The ports, on aiokafka. No other package imports it."""
