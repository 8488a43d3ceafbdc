"""The process's activity, as Prometheus metrics. No label takes its value from a message."""

from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from argand.engine.activity import Activity, Histogram
from argand.readings.reading import RejectionKind

ERROR_KINDS = (*get_args(RejectionKind), "new_field", "kafka", "input_recreated", "input_truncated")


def registry_for(activity: Activity) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(ActivityCollector(activity))
    ProcessCollector(registry=registry)
    return registry


class ActivityCollector(Collector):
    def __init__(self, activity: Activity) -> None:
        self._activity = activity

    def collect(self) -> Iterator[Metric]:
        now = self._activity
        yield _counters("argand_messages", "Input records, by committed outcome.", "outcome", now.messages)
        errors = {kind: now.errors[kind] for kind in ERROR_KINDS}
        yield _counters("argand_errors", "Rejected records and Kafka failures, by kind.", "kind", errors)
        yield CounterMetricFamily(
            "argand_unlearned_records", "Published records that a restore could not replay.", now.unlearned_records
        )
        yield CounterMetricFamily(
            "argand_expired_offsets", "Input offsets that expired before they were read.", now.expired_offsets
        )
        yield CounterMetricFamily(
            "argand_forwarded_records", "Records passed to their key's shard.", now.forwarded_records
        )
        yield CounterMetricFamily("argand_incidents", "Alarms that have opened.", now.incidents)
        mappers = [mapper for engine in now.engines.values() for mapper in engine.mappers.values()]
        yield GaugeMetricFamily("argand_maps", "Maps that this replica holds.", len(mappers))
        for name, meaning, counts in (
            ("argand_clusters", "Clusters of those maps.", (m.model.cluster_count for m in mappers)),
            ("argand_machines", "Machines that this replica watches.", (len(m.machines.slots) for m in mappers)),
            ("argand_open_alarms", "Machines in alarm.", (len(m.machines.open) for m in mappers)),
        ):
            yield GaugeMetricFamily(name, meaning, sum(counts))
        unwatched = sum(mapper.machines.unwatched_readings for mapper in mappers)
        yield CounterMetricFamily("argand_unwatched_readings", "Readings of machines beyond --max-keys.", unwatched)
        yield GaugeMetricFamily(
            "argand_checkpoint_due_timestamp_seconds",
            "When unsaved progress should next be checkpointed, or 0 if there is none.",
            min(now.checkpoint_due_times_s.values(), default=0),
        )
        yield GaugeMetricFamily("argand_map_error", "Mean error of about the last 1,000 results.", now.map_error)
        yield GaugeMetricFamily(
            "argand_consumer_lag", "Input offsets waiting for this replica.", sum(now.lag_by_shard.values())
        )
        yield GaugeMetricFamily("argand_ready", "1 when /readyz succeeds.", now.ready)
        yield GaugeMetricFamily("argand_shards", "Shards that this replica serves.", len(now.engines))
        yield GaugeMetricFamily(
            "argand_last_checkpoint_timestamp_seconds",
            "When this replica last committed a checkpoint, or 0.",
            now.last_checkpoint_time_s,
        )
        yield _histogram("argand_latency_seconds", "From a record's timestamp to its commit.", now.latency_s)
        yield _histogram("argand_checkpoint_duration_seconds", "Time to commit a checkpoint.", now.checkpoint_s)


def _counters(name: str, meaning: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family


def _histogram(name: str, meaning: str, histogram: Histogram) -> Metric:
    bounds = [*(str(float(bound)) for bound in histogram.upper_bounds), "+Inf"]
    buckets = list(zip(bounds, accumulate(histogram.counts.tolist()), strict=True))
    return HistogramMetricFamily(name, meaning, buckets=buckets, sum_value=histogram.total)
