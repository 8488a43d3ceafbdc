"""This module scores a history's incidents against a column of known failures.

A failure is *caught* if an incident of its machine was open during it, or within the *horizon* before it. The opening
of any other incident is a *false page*. Times and lengths are milliseconds, or lines in a file with no times.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

from argand.readings.files.numbers import is_unknown
from argand.readings.times import span_text
from argand.readings.values import number_in
from argand.report.spans import WRONG_CLOCK_MS, Span

# These marks name no failure.
HEALTHY = frozenset({"ok", "normal", "healthy", "good", "nan", "no failure", "no fault"})
HORIZON_SHARE = 0.01  # The default horizon is this share of the history's length.
MAX_EXCUSED = 0.25  # If horizons cover more of the time than this, few pages could be false, and the score says so.
WEEK_MS, LINES_FOR_RATE = 7 * 86_400_000, 10_000  # False pages are given per week, or else per this many lines.


def is_failure(mark: str) -> bool:
    return not (is_unknown(mark) or mark.lower() in HEALTHY or number_in(mark) == 0)


@dataclass(slots=True)
class Failure:
    key: str | None
    label: str
    start: int
    end: int
    incident: str | None = None  # This is the first incident that caught the failure.
    # This is how long before the failure that incident opened. It is negative if it came later.
    lead: int | None = None


@dataclass(frozen=True)
class Score:
    failures: list[Failure]
    false_pages: list[str]  # These are ids of incidents.
    horizon: float
    length: int
    is_timed: bool
    excused: float  # This share of the failing machines' time is within the horizon before a failure.
    in_alarm: float  # This is the share of the failing machines' time that they spent in alarm.
    by_chance: float  # This many failures would be caught, on average, if they had come at random times.

    def lines(self) -> Iterator[str]:
        """Yield the score as sentences, for the terminal and the report."""
        leads = [failure.lead for failure in self.failures if failure.lead is not None]
        typical = f", typically {self.lead_text(median(leads))}" if leads else ""
        yield f"Caught {len(leads):,} of {len(self.failures):,} known failure(s){typical}."
        if self.failures:
            yield (
                f"Their machines were in alarm for {self.in_alarm:.1%} of the time, so {self.by_chance:,.1f} "
                "would have been caught by chance."
            )
        unit, size = ("a week", WEEK_MS) if self.is_timed else (f"in {LINES_FOR_RATE:,} lines", LINES_FOR_RATE)
        rate = len(self.false_pages) * size / max(self.length, 1)
        yield f"{len(self.false_pages):,} page(s) were false: {rate:,.2f} {unit}, from all machines together."
        yield f"An incident counts if it was open during a failure, or in the {self._text(self.horizon)} before it."
        if self.is_timed and self.excused > MAX_EXCUSED:
            share = f"{min(self.excused, 1):.0%} of the failing machines' time"
            yield f"That lead-up covers {share}, where no page counts as false. Try a shorter --horizon."

    def lead_text(self, lead: float) -> str:
        return f"{self._text(abs(lead))} {'before' if lead > 0 else 'after'} it began" if lead else "as it began"

    def _text(self, length: float) -> str:
        return span_text(length) if self.is_timed else f"{length:,.0f} line(s)"


class KnownFailures:
    """This collects the known failures. Consecutive rows of one machine with the same mark are one failure."""

    def __init__(self) -> None:
        self._failures: list[Failure] = []
        self._going_on: dict[str | None, Failure] = {}

    def add(self, key: str | None, place: int, mark: str | None) -> None:
        if mark is None or not is_failure(mark):
            self._going_on.pop(key, None)
        elif (failure := self._going_on.get(key)) and failure.label == mark:
            # One row with a wrong clock would otherwise stretch the failure over every false page.
            if abs(place - failure.end) <= WRONG_CLOCK_MS:
                failure.start, failure.end = min(failure.start, place), max(failure.end, place)
        else:
            self._going_on[key] = Failure(key, mark, place, place)
            self._failures.append(self._going_on[key])

    def score(
        self, spans: Mapping[str, Span], first: int, last: int, length: int, horizon: float | None, is_timed: bool
    ) -> Score:
        """Match the incidents' `spans` with the failures.

        The history runs from `first` to `last`. Its `length` leaves out the jumps of a wrong clock.
        """
        horizon = HORIZON_SHARE * length if horizon is None else horizon
        by_key, false_pages = defaultdict(list), []
        for failure in sorted(self._failures, key=lambda each: each.start):
            by_key[failure.key].append(failure)
        lead_ups = [horizon] * len(by_key) + [
            min(horizon, max(later.start - earlier.end, 0))
            for failures in by_key.values()
            for earlier, later in pairwise(failures)
        ]
        excused = sum(lead_ups) / max(length * len(by_key), 1)
        for incident, span in sorted(spans.items(), key=lambda each: each[1].paged):
            end = math.inf if span.end is None else span.end
            near = [each for each in by_key[span.key] if span.paged <= each.end and end >= each.start - horizon]
            # The alarm of one failure is no early warning of the next.
            for failure in near[:1] + [each for each in near[1:] if end >= each.start]:
                if failure.incident is None:
                    failure.incident, failure.lead = incident, failure.start - span.paged
            if not near and not span.is_inherited:
                false_pages.append(incident)
        alarms = defaultdict[str | None, list[tuple[float, float]]](list)
        for span in spans.values():
            alarms[span.key].append((span.paged, last if span.end is None else span.end))

        def share(key: str | None, before: float = 0, after: float = 0) -> float:
            """Return the share of the history that a machine's alarms cover, once each is widened by this much."""
            stretches = [(max(start - before, first), min(end + after, last)) for start, end in alarms[key]]
            return min(_covered(stretches) / max(length, 1), 1)

        in_alarm = fmean([share(key) for key in {each.key for each in self._failures}] or [0])
        # Failures of about the same length, to two digits, share one calculation.
        lengths = Counter((each.key, float(f"{each.end - each.start:.2g}")) for each in self._failures)
        by_chance = sum(count * share(key, own, horizon) for (key, own), count in lengths.items())
        return Score(self._failures, false_pages, horizon, length, is_timed, excused, in_alarm, by_chance)


def _covered(stretches: list[tuple[float, float]]) -> float:
    """Return the length of the union of these intervals."""
    total, reached = 0.0, -math.inf
    for start, end in sorted(stretches):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total
