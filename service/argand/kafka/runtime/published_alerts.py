"""This module reads back the alerts that a shard has published, for the first restore after an upgrade.

A replay normally finds the very incidents that were published. One that follows an upgrade runs another detector, so
only the alerts topic can tell which were opened or closed after the last checkpoint.
"""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from argand.engine.state.migrations import migrate
from argand.kafka.client.partitioning import partition_for
from argand.kafka.runtime.topics import Topics
from argand.machines.alerts import Alert
from argand.readings.reading import Record


class PublishedAlerts:
    """This keeps the last event of each machine's latest incident of each kind on each map."""

    def __init__(self, topics: Topics, shard: int, version: int, already_open: Iterable[Alert]) -> None:
        self._topics, self._shard, self._version = topics, shard, version
        self._latest = {(alert.map, alert.subject): alert for alert in already_open}
        self.incidents: set[str] = set()  # These are the ids of all incidents on the topic.

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            with suppress(ValueError, LookupError, TypeError):  # anyone may have written to the topic
                alert = msgspec.convert(
                    migrate(msgspec.json.decode(record.value or b""), "alert", self._version), Alert
                )
                self.incidents.add(alert.incident)
                last = self._latest.get((alert.map, alert.subject))
                if self._is_ours(alert) or (last and last.incident == alert.incident):
                    self._latest.pop((alert.map, alert.subject), None)
                    self._latest[alert.map, alert.subject] = alert

    def alerts(self) -> list[Alert]:
        """Return the events that were kept, oldest first."""
        return list(self._latest.values())

    def _is_ours(self, alert: Alert) -> bool:
        if alert.key is not None:
            return partition_for(alert.key, self._topics.shards) == self._shard
        return alert.source is not None and alert.source["partition"] % self._topics.shards == self._shard
