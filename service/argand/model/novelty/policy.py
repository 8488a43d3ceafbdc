"""This module decides whether an incident is announced, and what is learned from it.

An incident is learned only if it was slight, keeps a schedule, has persisted, or a person says so. One that is like
such an incident, or like a mode of the machine's peers, is *excused*: it is followed and learned, but not announced
unless it goes further. A known fault is never learned. Any other incident teaches nothing, so it alarms each time that
it comes back. A *habit* is a past incident that is watched for a daily or weekly schedule.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from argand.model.novelty import peers
from argand.model.novelty.evidence import CALMED, CHANGED, MAY_BORROW, PERSISTED, SUSPECTED
from argand.model.novelty.explaining import (
    blame,
    examine,
    example_of,
    findings,
    latest_values,
    other_end,
)
from argand.model.novelty.learning import is_sentinel
from argand.model.novelty.limits import LONE_DEVIATION
from argand.model.novelty.signatures import ALIKE, SLIGHT, WORSE, Example, covers, likeness
from argand.model.novelty.state import (
    ANNOUNCED,
    AVERAGE,
    CLOSED,
    DEVIATION,
    DRAFT,
    EXCUSED,
    IN_FORCE,
    LEVEL,
    RECORDS,
    RUN,
    Record,
    State,
)
from argand.model.novelty.step import MOST_TAUGHT, MOST_TAUGHT_WHEN_NORMAL
from argand.model.novelty.teaching import forget_relations
from argand.model.novelty.tracker import Tracker
from argand.model.novelty.verdicts import Ending, Event, IncidentEvent
from argand.model.settings import WARM_UP_READINGS
from argand.model.ticks import DAY_MS, HOUR_MS

RELAPSE = 100  # An incident is a relapse if it opens within so many readings of the last, and names its leading sensor.
MOST_RELAPSES = 3  # At most so many relapses in a row lengthen the calm that closes an incident.
ROUTINE_VISITS = 4  # A habit that has come so many times on schedule is routine.

# These fields of a machine and of its sensors are cleared when an incident closes.
INCIDENT_FIELDS = (
    "evidence", "worst_novelty", "duration_ms", "trend", "peak_trend", "calm_readings", "updates", "is_known_fault",
    "is_abrupt",
)  # fmt: skip
SENSOR_INCIDENT_FIELDS = (
    "is_named", "is_news", "shows_fault", "symptom", "own_shift", "own_strangeness", "announced", "quiet_readings",
    "signature",
)  # fmt: skip


class Policy:
    """The decisions that the compiled loop stops for. Each `row` is a machine's row in the tracker's state."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.faults: Sequence[Example] = ()
        self.marked_normal: Callable[[int], Sequence[Example]] = lambda row: ()

    def decide(self, row: int, decision: int) -> IncidentEvent | None:
        """Make the decision that a reading called for, and return the event to publish, if there is one."""
        it = self.tracker[row]
        if decision == MAY_BORROW:
            peers.borrow(self.tracker, row)
        elif decision == SUSPECTED:
            self.begin(row, EXCUSED)  # `_announce` then looks for an excuse, and announces it if there is none.
        if decision in (SUSPECTED, CHANGED):
            return self._announce(row)
        if decision == CALMED:
            # On a machine's first day, a change that creeps in and passes is taken for its daily cycle.
            is_first_day = it.machine["age_ms"] - it.machine["duration_ms"] < DAY_MS and not it.machine["is_abrupt"]
            is_routine = it.machine["incident"] == EXCUSED or self._note_visit(row) or is_first_day
            return self.close(row, "new_mode" if is_routine else "recovered")
        return self.close(row, "persisted") if decision == PERSISTED else None

    def begin(self, row: int, incident: int) -> None:
        """Open an incident as ANNOUNCED or EXCUSED, and name the sensors to blame for its strangest reading."""
        it = self.tracker[row]
        machine, sensors, values = it.machine, it.sensors, it.sensors["worst"].copy()
        named, strangeness = blame(self.tracker, row, values)
        sensors["own_strangeness"], assessed = examine(self.tracker, row, values, named)
        is_soon = machine["closed_at"] > 0 and machine["seen"] - machine["closed_at"] < RELAPSE
        is_relapse = is_soon and machine["leading_sensor"] in named
        machine["relapses"] = min(machine["relapses"] + 1, MOST_RELAPSES) if is_relapse else 0
        machine["incident"], machine["leading_sensor"], machine["opened_ms"] = incident, named[0], machine["time_ms"]
        machine["opened_at"] = machine["worsened_at"] = machine["announced_at"] = machine["seen"]
        usual = np.where(np.isnan(assessed["usual"]), values, assessed["usual"])
        sensors["peak"], sensors["usual_at_peak"] = values, usual
        sensors["is_named"][named] = sensors["is_news"][named] = True
        sensors["announced"][named] = strangeness[named] / LONE_DEVIATION
        sensors["signature"][named, (values < usual)[named].astype(int)] = strangeness[named]

    def dismiss(self, row: int) -> IncidentEvent | None:
        """End the incident and learn nothing from it. Its readings do not count against the next ones."""
        it = self.tracker[row]
        it.machine["worst_novelty"], named = SLIGHT, it.sensors["is_named"].copy()
        closing = self.close(row, "recovered")
        forget_latest(it.sensors, named)
        return closing

    def close(self, row: int, ending: Ending) -> IncidentEvent | None:
        """End the incident, and learn from it if it was slight, or its ending makes it normal."""
        it, closing = self.tracker[row], self._event(row, "closed", ending)
        machine, sensors = it.machine, it.sensors
        is_slight, was_announced = machine["worst_novelty"] < SLIGHT, machine["incident"] == ANNOUNCED
        machine["incident"], machine["closed_at"] = CLOSED, 0
        if ending != "recovered":
            machine["changed_ms"] = machine["age_ms"]
        if ending in ("persisted", "accepted"):
            self._settle(row, MOST_TAUGHT_WHEN_NORMAL if ending == "persisted" else MOST_TAUGHT)
        elif machine["is_known_fault"] or not (is_slight or ending == "new_mode"):
            self._take_back(it)
        else:
            self.tracker.end_block(row, MOST_TAUGHT_WHEN_NORMAL, is_trusted=ending == "new_mode")
        machine["has_learned_fault"] |= was_announced and ending != "recovered" and not is_slight
        for name in INCIDENT_FIELDS:
            machine[name] = 0
        for name in SENSOR_INCIDENT_FIELDS:
            sensors[name] = 0
        sensors["statistics"][:, DEVIATION:] = sensors["last_deviation"] = sensors["recent_spike"] = 0
        return closing if was_announced else None

    def _announce(self, row: int) -> IncidentEvent | None:
        """Return an update of an announced incident, or the opening of one that has no excuse."""
        it, change = self.tracker[row], None
        machine = it.machine
        if machine["incident"] == ANNOUNCED:
            machine["updates"] += 1
            change = self._event(row, "updated")
        elif not self._is_excused(row, opening := self._event(row, "opened")):
            if machine["seen"] > machine["opened_at"]:
                forget_draft(it)
            machine["incident"], change = ANNOUNCED, opening
        machine["announced_at"], it.sensors["is_news"] = machine["seen"], False
        return change

    def _event(self, row: int, event: Event, ending: Ending | None = None) -> IncidentEvent:
        example = example_of(self.tracker, row)
        fault = self._known_fault(row, example)
        found = findings(self.tracker, row, is_last=ending is not None)
        if event == "opened" and len(found) == 1:
            found += other_end(self.tracker, row, found[0].sensor, example.values)
        return IncidentEvent(event, found, example, fault, ending)

    def _known_fault(self, row: int, example: Example) -> int | None:
        """Return the known fault with the incident's values, or else its signature, and mark the incident so.

        The signature of a single reading is enough to suggest a name, but not to keep a machine in alarm for good.
        """
        if not self.faults:
            return None
        self.tracker.probe(row, example.values)
        fault = int(self.tracker.config["matched_fault"][0])
        has_values = fault >= 0
        if not has_values:
            alike = likeness(np.array([each.signature for each in self.faults]), example.signature)
            fault = int(alike.argmax())
            if alike[fault] < ALIKE:
                return None
        if has_values or self.faults[fault].readings > 1:
            it = self.tracker[row]
            it.machine["is_known_fault"] = True
            it.sensors["shows_fault"] |= self.faults[fault].signature.any(axis=1)
        return fault

    def _is_excused(self, row: int, opening: IncidentEvent) -> bool:
        """Say whether the incident is marked as normal, routine, or a mode of peers. A known fault needs the mark."""
        it, example = self.tracker[row], opening.example
        if any(covers(each, example) for each in self.marked_normal(row)):
            it.machine["is_known_fault"] = it.sensors["shows_fault"] = False
            return True
        if it.machine["is_known_fault"]:
            return False
        routines = [slot for slot in self._due_habits(it) if it.machine["habit_visits"][slot] >= ROUTINE_VISITS]
        if any(covers(self._habit(it, slot), example) for slot in routines):
            return True
        return peers.is_mode_of_peers(self.tracker, row, [example.values, latest_values(it.sensors)])

    def _due_habits(self, it: State) -> list[int]:
        """Return the habits that last came at this time of day: 1, 2, 3 or 7 days before, or any day if routine."""
        gaps_ms = it.machine["opened_ms"] - it.machine["habit_times_ms"]
        days = np.round(gaps_ms / DAY_MS)
        is_due = np.isin(days, (1, 2, 3, 7)) | (it.machine["habit_visits"] >= ROUTINE_VISITS)
        return np.flatnonzero(is_due & (abs(gaps_ms - days * DAY_MS) <= HOUR_MS)).tolist()

    def _habit(self, it: State, slot: int) -> Example:
        return Example(it.sensors["habit_signatures"][:, slot], int(it.machine["habit_readings"][slot]))

    def _note_visit(self, row: int) -> bool:
        """Count an incident that has passed towards a schedule, and say whether it is routine."""
        it, example = self.tracker[row], example_of(self.tracker, row)
        machine, signatures = it.machine, it.sensors["habit_signatures"]
        if machine["is_known_fault"] or machine["opened_ms"] == 0:
            return False
        alike = [slot for slot in self._due_habits(it) if (signatures[:, slot] * example.signature).any()]
        slot = alike[0] if alike else int(np.argmin(machine["habit_times_ms"] + 7 * DAY_MS * machine["habit_visits"]))
        if not alike:
            signatures[:, slot] = machine["habit_visits"][slot] = machine["habit_readings"][slot] = 0
        machine["habit_times_ms"][slot] = machine["opened_ms"]
        machine["habit_visits"][slot] += 1
        if machine["habit_visits"][slot] >= ROUTINE_VISITS:
            return covers(self._habit(it, slot), example)
        signatures[:, slot] = np.maximum(signatures[:, slot], example.signature.max(axis=1, keepdims=True))
        machine["habit_readings"][slot] = max(machine["habit_readings"][slot], example.readings)
        return False

    def _take_back(self, it: State) -> None:
        """Discard all that the machine has learned in the present block."""
        forget_draft(it)
        forget_block(it.sensors, slice(None))
        it.machine["closed_at"] = it.machine["seen"]

    def _settle(self, row: int, most_taught: float) -> None:
        """Take what the machine is doing as normal. The named sensors warm up again, and learn their relations anew."""
        it = self.tracker[row]
        machine, sensors = it.machine, it.sensors
        named = np.flatnonzero(sensors["is_named"])
        for j in named.tolist():
            sensors["ignores_sentinels"][j] |= is_sentinel(sensors.view(np.recarray)[j], sensors["last"][j])
        forget_relations(it, named.tolist())
        is_absent = sensors["is_named"] & (sensors["ignores_sentinels"] | ~sensors["is_known"])
        forget_block(sensors, is_absent)  # Nothing shows that what it last read has lasted.
        sensors["signature"][is_absent] = 0
        forget_latest(sensors, is_absent)
        sensors["block_highs"][:, RUN] = 0
        sensors["run"][named] = -1e18  # A stuck sensor is left alone until it has moved.
        sensors["statistics"][named, RUN:] = sensors["hours"][named] = 0
        sensors["smoothed"][named] = sensors["statistics"][named, LEVEL]
        sensors["statistics"][named, AVERAGE] = sensors["statistics"][named, LEVEL]
        sensors["statistics"][is_absent, AVERAGE] = sensors["centres"][is_absent, AVERAGE]
        sensors["allowance"][named] = WORSE * sensors["signature"][named].max(axis=1)
        sensors["warms_until"][named] = machine["seen"] + WARM_UP_READINGS
        machine["changed_at"] = machine["opened_at"]
        machine["novelty"] = 0
        self.tracker.end_block(row, most_taught, is_trusted=False)


def forget_draft(it: State) -> None:
    """Reset the draft's prototypes to those in force."""
    it.prototypes[DRAFT], it.baselines[DRAFT] = it.prototypes[IN_FORCE], it.baselines[IN_FORCE]


def forget_block(sensors: Record, chosen: slice | NDArray[np.bool_]) -> None:
    """Clear what the present block has gathered of the chosen sensors' statistics."""
    sensors["block_lows"][chosen] = sensors["block_highs"][chosen] = sensors["centres"][chosen, :RECORDS]
    sensors["block_powers"][chosen] = sensors["block_readings"][chosen] = sensors["block_jump"][chosen] = 0


def forget_latest(sensors: Record, chosen: NDArray[np.bool_]) -> None:
    """Replace the chosen sensors' recent values with their usual ones, and clear their statistics of change."""
    for latest in (sensors["last"], sensors["before_last"], sensors["smoothed"], sensors["statistics"][:, LEVEL]):
        latest[chosen] = sensors["usual_at_peak"][chosen]
    sensors["statistics"][chosen, RUN:] = sensors["run"][chosen] = 0
