"""This module presents the service's counters as Prometheus metrics. No label takes its value from a message."""

from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from argand.engine.notices import NoticeKind
from argand.engine.view import Totals
from argand.readings.reading import RejectionKind
from argand.telemetry.stats import Histogram, ServiceStats

ERROR_KINDS = (
    *get_args(RejectionKind),
    *get_args(NoticeKind),
    "kafka",
    "internal",
    "input_recreated",
    "input_truncated",
)


def registry_for(stats: ServiceStats) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(StatsCollector(stats))
    ProcessCollector(registry=registry)
    return registry


class StatsCollector(Collector):
    def __init__(self, stats: ServiceStats) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        stats = self._stats
        yield _counters("argand_messages", "Input records, by committed outcome.", "outcome", stats.messages)
        errors = {kind: stats.errors[kind] for kind in ERROR_KINDS}
        yield _counters("argand_errors", "Rejections, notices and failures, by kind.", "kind", errors)
        yield CounterMetricFamily(
            "argand_unlearned_records", "Published records that a restore could not replay.", stats.unlearned_records
        )
        yield CounterMetricFamily(
            "argand_expired_offsets", "Input offsets that expired before they were read.", stats.expired_offsets
        )
        yield CounterMetricFamily(
            "argand_forwarded_records", "Records passed to their key's shard.", stats.forwarded_records
        )
        yield CounterMetricFamily(
            "argand_unknown_values", "Values that were bad, null or absent.", stats.unknown_values
        )
        yield CounterMetricFamily("argand_incidents", "Incidents that have opened.", stats.incidents)
        totals = _combined([shard.committed.totals() for shard in stats.shards.values()])
        for name, meaning in (
            ("maps", "Maps that this replica holds."),
            ("clusters", "Clusters of those maps."),
            ("machines", "Machines that this replica watches."),
            ("open_alarms", "Open incidents."),
        ):
            yield GaugeMetricFamily(f"argand_{name}", meaning, getattr(totals, name))
        yield CounterMetricFamily(
            "argand_unwatched_readings", "Readings of machines beyond --max-keys.", stats.unwatched_readings
        )
        yield CounterMetricFamily(
            "argand_late_readings", "Readings that were older than their machine's latest.", stats.late_readings
        )
        yield GaugeMetricFamily(
            "argand_checkpoint_due_timestamp_seconds",
            "When unsaved progress should next be checkpointed, or 0 if there is none.",
            min(filter(None, (shard.checkpoint_due_time_s for shard in stats.shards.values())), default=0),
        )
        yield GaugeMetricFamily("argand_map_error", "Mean error of about the last 1,000 results.", stats.map_error)
        yield GaugeMetricFamily("argand_consumer_lag", "Input offsets waiting for this replica.", stats.lag or 0)
        is_out = any(shard.is_feed_out for shard in stats.shards.values())
        yield GaugeMetricFamily("argand_feed_outage", "1 while the whole feed is unusually quiet.", is_out)
        yield GaugeMetricFamily("argand_ready", "1 when /readyz succeeds.", stats.ready)
        yield GaugeMetricFamily("argand_shards", "Shards that this replica serves.", len(stats.shards))
        yield GaugeMetricFamily(
            "argand_last_checkpoint_timestamp_seconds",
            "When this replica last committed a checkpoint, or 0.",
            stats.last_checkpoint_time_s,
        )
        yield _histogram("argand_latency_seconds", "From a record's timestamp to its commit.", stats.latency_s)
        yield _histogram("argand_checkpoint_duration_seconds", "Time to commit a checkpoint.", stats.checkpoint_s)


def _combined(shards: list[Totals]) -> Totals:
    """Add up the shards' totals. The maps that they share count once, and so do their keyless streams."""
    are_maps_shared, has_keyless = any(s.are_maps_shared for s in shards), any(s.has_keyless for s in shards)
    maps, clusters = [shard.maps for shard in shards], [shard.clusters for shard in shards]
    return Totals(
        maps=max(maps) if are_maps_shared else sum(maps),
        clusters=max(clusters) if are_maps_shared else sum(clusters),
        machines=sum(shard.machines - shard.has_keyless for shard in shards) + has_keyless,
        open_alarms=sum(shard.open_alarms for shard in shards),
        has_keyless=has_keyless,
        are_maps_shared=are_maps_shared,
    )


def _counters(name: str, meaning: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family


def _histogram(name: str, meaning: str, histogram: Histogram) -> Metric:
    bounds = [*(str(float(bound)) for bound in histogram.upper_bounds), "+Inf"]
    buckets = list(zip(bounds, accumulate(histogram.counts.tolist()), strict=True))
    return HistogramMetricFamily(name, meaning, buckets=buckets, sum_value=histogram.total)
