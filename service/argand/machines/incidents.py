"""This module holds an incident's whole life. No other code opens, changes or closes one.

Monitors and operators only give `Evidence`. `TRANSITIONS` says what each signal does to the incident of its subject,
and which event is then published. So every incident has one opening, any number of updates and one closing, in that
order, and a machine is in alarm exactly when it has an incident here.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple

from msgspec import Struct, json
from msgspec.structs import replace

from argand.machines.alerts import Alert, Kind, Resolution, Subject, subject_of, subjects_of
from argand.machines.frame import Sensors
from argand.machines.labels import Sample
from argand.machines.reasons import explain
from argand.machines.recurrences import Recurrence, count_opening
from argand.machines.table import Key
from argand.model.novelty.verdicts import Event, Finding

# A pending incident came with a map from a file or from another service. The readers of our alerts have not heard of
# it, so it opens under a new id once its machine reports here.
State = Literal["none", "open", "pending"]


class Signal(Enum):
    FOUND = auto()  # A monitor has found trouble.
    WORSENED = auto()  # It has spread to another sensor, or has got much worse.
    ENDED = auto()  # A monitor or an operator has ended it, with a resolution.
    MOVED = auto()  # The machine's map has been taken up from elsewhere.
    REPORTED = auto()  # The machine has sent a reading.


# A pair that is not listed changes nothing and publishes nothing.
TRANSITIONS: dict[tuple[State, Signal], tuple[State, Event | None]] = {
    ("none", Signal.FOUND): ("open", "opened"),
    ("open", Signal.WORSENED): ("open", "updated"),
    ("open", Signal.ENDED): ("none", "closed"),
    ("open", Signal.MOVED): ("pending", None),
    ("pending", Signal.REPORTED): ("open", "opened"),
    ("pending", Signal.FOUND): ("open", "opened"),
    ("pending", Signal.ENDED): ("none", None),
}


class Evidence(NamedTuple):
    """This is what a monitor or an operator has to say about one machine."""

    signal: Signal
    kind: Kind
    findings: Sequence[Finding] = ()  # The strangest sensor is first. With none, the reasons stay as they were.
    resolution: Resolution | None = None
    since: int | None = None  # This is when the trouble began, if that was before it was found.
    label: str | None = None  # This is the known fault that it resembles.
    sample: Sample | None = None  # This is what a label for the incident would rest on.


class Moment(NamedTuple):
    """This is what an alert says about the reading or the command that caused it."""

    ts: int | None
    source: dict[str, int] | None = None
    novelty: float = 0.0


class Incident(Struct, frozen=True):
    state: State
    alert: Alert  # This is its latest event.


class Incidents:
    """These are the incidents of one map's machines."""

    def __init__(self, map_id: str, sensors: Sensors) -> None:
        self.map_id, self._sensors = map_id, sensors
        self.count = 0  # This many have opened.
        self.current: dict[Subject, Incident] = {}
        self.recurrences: list[Recurrence] = []

    def apply(self, key: Key, evidence: Evidence, moment: Moment) -> list[Alert]:
        """Make the transition that the evidence calls for. Return the alert to publish, if there is one."""
        subject = subject_of(key, evidence.kind)
        old = self.current.get(subject)
        if (transition := TRANSITIONS.get((old.state if old else "none", evidence.signal))) is None:
            return []
        state, event = transition
        if event == "opened":
            self.current.pop(subject, None)  # The incidents stay in the order in which they opened.
            old = self._opening(key, evidence, moment, old if evidence.signal is Signal.REPORTED else None)
        assert old is not None
        alert = old.alert
        if event:
            alert = replace(alert, event=event, resolution=evidence.resolution, ts=moment.ts, source=moment.source)
            alert = replace(alert, novelty=moment.novelty, label=alert.label or evidence.label)
            alert = explain(alert, evidence.findings, self._sensors)
        if event == "opened" and evidence.signal is Signal.FOUND:
            alert = replace(alert, seen_before=count_opening(self.recurrences, alert))
        if state == "none":
            del self.current[subject]
        else:
            self.current[subject] = Incident(state, alert)
        return [alert] if event else []

    def label(self, subject: Subject, name: str | None) -> None:
        """Name an open incident in its later events."""
        self.current[subject] = replace(self.current[subject], alert=replace(self.current[subject].alert, label=name))

    def move_to(self, map_id: str) -> None:
        """Put the incidents under a new map id, and make them pending. Drop the silences, which a reading would end."""
        self.map_id = map_id
        for key, kind in list(self.current):
            self.apply(key, Evidence(Signal.MOVED, kind), Moment(None))
            if kind == "silent":
                self.apply(key, Evidence(Signal.ENDED, kind), Moment(None))

    def take_over(self, other: "Incidents") -> None:
        """Add the incidents of machines that have none here, as pending ones."""
        other.move_to(self.map_id)
        self.current |= other.current

    def match_published(self, published: Iterable[Alert]) -> None:
        """Treat as open just the incidents that the published alerts left open. Any others become pending."""
        self.move_to(self.map_id)
        for alert in published:
            if alert.event != "closed":
                self.current[alert.subject] = Incident("open", alert)
            elif (latest := self.open_alert(alert.subject)) and latest.incident == alert.incident:
                del self.current[alert.subject]

    def open_alerts(self) -> list[Alert]:
        """Return the latest event of each open incident, with the oldest incident first."""
        return [each.alert for each in self.current.values() if each.state == "open"]

    def open_alert(self, subject: Subject) -> Alert | None:
        incident = self.current.get(subject)
        return incident.alert if incident and incident.state == "open" else None

    def has_open(self, key: Key) -> bool:
        return any(map(self.open_alert, subjects_of(key)))

    def is_in_alarm(self, key: Key) -> bool:
        return any(subject in self.current for subject in subjects_of(key))

    def has_faulty_readings(self, key: Key) -> bool:
        """Say whether the machine's readings have the status `alarm`. A silence says nothing about those."""
        return any(subject in self.current for subject in subjects_of(key) if subject.kind != "silent")

    def pending(self) -> Iterator[Subject]:
        return (subject for subject, incident in self.current.items() if incident.state == "pending")

    def _opening(self, key: Key, evidence: Evidence, moment: Moment, pending: Incident | None) -> Incident:
        """Return a new incident, or a pending one under a new id."""
        self.count += 1
        # Several shards may serve one frozen map, so a count alone would not be unique.
        name = f"{self.map_id}-{self.count}-{zlib.crc32(json.encode([key, moment.source])):08x}"
        since = moment.ts if evidence.since is None else evidence.since
        if pending:
            return replace(pending, alert=replace(pending.alert, incident=name, since=since, map=self.map_id))
        alert = Alert("opened", name, evidence.kind, key, moment.ts, since, self.map_id, 0.0, "", (), None, None)
        return Incident("open", alert)
