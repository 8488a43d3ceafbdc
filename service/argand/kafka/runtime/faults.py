"""Failures that are not the broker's absence: the record behind one, and one that keeps coming back."""

import logging
import traceback
from collections.abc import Sequence

from argand.kafka.ports import describe
from argand.readings.reading import Record, Rejected
from argand.telemetry.stats import ServiceStats

CAREFUL_RECORDS = 50_000  # more than one transaction can hold
# Records that fail in a row are the cause if a good one follows. With none to follow, only a few are taken to be.
MOST_IN_A_ROW, MOST_UNPROVEN = 1000, 10
REPEATS = 3

log = logging.getLogger(__name__)


class ProcessingError(Exception):
    """Argand's own code failed on some records, and the engine cannot be trusted."""


class Faults:
    """Those of a shard, or of the replica itself. It outlasts their restarts."""

    def __init__(self, name: str, stats: ServiceStats) -> None:
        self._name, self._stats = name, stats
        self._careful_for = self._in_a_row = self._committed_in_a_row = self._repeats = 0
        self._place: str | None = None
        self.culprits: dict[tuple[int, int], Rejected] = {}  # by input partition and offset

    @property
    def is_careful(self) -> bool:
        """Whether to take one record at a time."""
        return self._careful_for > 0

    def blame(self, records: Sequence[Record], error: Exception) -> ProcessingError:
        """The next attempt takes these one by one, and the one after that rejects any that failed alone."""
        first, self._careful_for = records[0], CAREFUL_RECORDS
        cause = f"{type(error).__name__}: {error}"[:300]
        if self._in_a_row >= MOST_IN_A_ROW:
            self._acquit()
        if len(records) == 1:
            self._in_a_row += 1
            self.culprits[first.partition, first.offset] = Rejected("unprocessable", f"Argand failed on it ({cause})")
        among = f", or one of the {len(records) - 1:,} after it" * (len(records) > 1)
        return ProcessingError(f"{cause!r} on the record at partition {first.partition}, offset {first.offset}{among}")

    def check_unproven(self) -> None:
        """Call this before committing rejections that no good record has followed."""
        if self._in_a_row > MOST_UNPROVEN:
            reason = next(reversed(self.culprits.values()), "")
            self._acquit()
            raise ProcessingError(f"every record fails, so none is to blame: {reason}")

    def _acquit(self) -> None:
        self.culprits.clear()
        self._in_a_row = self._committed_in_a_row

    def note_progress(self, records: int, has_results: bool) -> None:
        self._careful_for -= records
        self._in_a_row = self._committed_in_a_row = self._in_a_row * (not has_results)
        self.forget_failures()

    def forget_failures(self) -> None:
        self._place, self._repeats = None, 0
        self._stats.stuck.pop(self._name, None)

    def note_failure(self, error: BaseException, place: str, has_restored: bool) -> None:
        """A time-out passes for an outage, unless the broker has just answered a whole restore."""
        if isinstance(error, ConnectionError) or (is_transient(error) and not has_restored):
            return
        self._place, self._repeats = place, self._repeats + 1 if place == self._place else 1
        if self._repeats >= REPEATS:
            self._stats.stuck[self._name] = f"it keeps failing at {place}: {describe(error)}"
        if self._repeats == REPEATS:
            log.error("%s has failed %d times at %s: %s", self._name, REPEATS, place, describe(error), exc_info=error)


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def is_transient(error: BaseException) -> bool:
    return isinstance(error, OSError) or getattr(error, "retriable", False)


def is_from_client(error: BaseException) -> bool:
    """Whether the Kafka client raised it, which after fencing it does with errors of any type."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(
        frame.f_globals.get("__name__", "").startswith("argand.kafka.client") for frame in frames
    ) and not isinstance(error, ProcessingError)
