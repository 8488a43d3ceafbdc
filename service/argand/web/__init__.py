"""This package has the HTTP listener, the check of host names, the metrics and the health probes."""
