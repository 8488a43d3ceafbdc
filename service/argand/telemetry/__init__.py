"""These are the counters behind the metrics and the health probes."""
