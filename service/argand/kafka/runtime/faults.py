"""This module handles failures other than a broker's absence: poison records, and failures that keep coming back.

A *poison record* is one on which Argand's own code fails. To find it, the shard restores and then *isolates* records by
taking them one at a time. After another restore, it rejects the one that failed alone as `unprocessable`.
"""

import logging
import traceback
from collections.abc import Sequence

from argand.kafka.ports import describe
from argand.readings.reading import Record, Rejected
from argand.telemetry.stats import ServiceStats

ISOLATED_RECORDS = 50_000  # So many are taken one at a time after a failure. It is more than one transaction holds.
# When records fail in a row, the fault may not be theirs. A good record after them confirms that it is, and without
# one only a few are rejected.
MAX_POISON_IN_A_ROW, MAX_UNCONFIRMED = 1000, 10
STUCK_AFTER_FAILURES = 3  # After this many failures at one position, /healthz fails.

log = logging.getLogger(__name__)


class ProcessingError(Exception):
    """Argand's own code failed on some records, and the engine cannot be trusted."""


class Faults:
    """This tracks the failures of one shard, or of the replica itself, across restores."""

    def __init__(self, name: str, stats: ServiceStats) -> None:
        self._name, self._stats = name, stats
        self._left_to_isolate = self._in_a_row = self._committed_in_a_row = self._repeats = 0
        self._position: str | None = None
        self.poison_records: dict[tuple[int, int], Rejected] = {}  # by input partition and offset

    @property
    def is_isolating(self) -> bool:
        """This is true while records must be taken one at a time."""
        return self._left_to_isolate > 0

    def blame(self, records: Sequence[Record], error: Exception) -> ProcessingError:
        """Start isolating records after a failure on these, and return the error to raise. A lone record is poison."""
        first, self._left_to_isolate = records[0], ISOLATED_RECORDS
        cause = f"{type(error).__name__}: {error}"[:300]
        if self._in_a_row >= MAX_POISON_IN_A_ROW:
            self._clear_poison_records()
        if len(records) == 1:
            self._in_a_row += 1
            self.poison_records[first.partition, first.offset] = Rejected(
                "unprocessable", f"Argand failed on it ({cause})"
            )
        among = f", or one of the {len(records) - 1:,} after it" if len(records) > 1 else ""
        return ProcessingError(f"{cause!r} on the record at partition {first.partition}, offset {first.offset}{among}")

    def check_unconfirmed(self) -> None:
        """Raise an error if too many poison records have had no good record after them. Call this before a commit."""
        if self._in_a_row > MAX_UNCONFIRMED:
            reason = next(reversed(self.poison_records.values()), "")
            self._clear_poison_records()
            raise ProcessingError(f"every record fails, so the fault is not in the records: {reason}")

    def _clear_poison_records(self) -> None:
        self.poison_records.clear()
        self._in_a_row = self._committed_in_a_row

    def note_progress(self, records: int, has_results: bool) -> None:
        """Record a commit of this many records."""
        self._left_to_isolate -= records
        if has_results:
            self._in_a_row = 0
        self._committed_in_a_row = self._in_a_row
        self.forget_failures()

    def forget_failures(self) -> None:
        self._position, self._repeats = None, 0
        self._stats.stuck.pop(self._name, None)

    def note_failure(self, error: BaseException, position: str, has_restored: bool) -> None:
        """Count a failure at this position, unless it looks like an outage.

        A time-out looks like one, except after a restore, which shows that the broker has just been answering.
        """
        if isinstance(error, ConnectionError) or (is_transient(error) and not has_restored):
            return
        self._position, self._repeats = position, self._repeats + 1 if position == self._position else 1
        if self._repeats >= STUCK_AFTER_FAILURES:
            self._stats.stuck[self._name] = f"it keeps failing at {position}: {describe(error)}"
        if self._repeats == STUCK_AFTER_FAILURES:
            text = "%s has failed %d times at %s: %s"
            log.error(text, self._name, self._repeats, position, describe(error), exc_info=error)


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def is_transient(error: BaseException) -> bool:
    return isinstance(error, OSError) or getattr(error, "retriable", False)


def is_from_client(error: BaseException) -> bool:
    """Say whether the error came from the Kafka client, going by its traceback.

    The type cannot tell: after fencing, aiokafka raises `IllegalOperation` or even `AssertionError`. An error of any
    type leads to a restore, so this decides only how it is logged and counted.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(
        frame.f_globals.get("__name__", "").startswith("argand.kafka.client") for frame in frames
    ) and not isinstance(error, ProcessingError)
