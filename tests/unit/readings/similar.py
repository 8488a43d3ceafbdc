"""This module generates messages that are nearly alike, and has options to read them with."""

from hypothesis import strategies as st

from argand.readings.reading import Rejected

NUMBERS = [1, 1.0, True, 0, False, 2.5, 1772438400, 1772438401000, 10**400]
VALUES = st.sampled_from([*NUMBERS, *NUMBERS, None, "a", "b", "7", "Good", "Bad", "2026-03-02T08:00:00Z", [1], {}])
NAMES = ["vib", "rpm", "value", "v", "tag", "sensor", "name", "asset", "key", "id", "quality", "q", "Quality", "seq"]
NAMES += ["ts", "timestamp", "time", "last_seen", "t", "floatvalue", "datatype", "fields", "tags", "__deleted", "pump"]
OPTIONS = [{}, {}, {"key": "pump"}, {"key": "id"}, {"sensor": "name"}, {"sensor": "id", "value": "v"}, {"id": "rpm"}]
OPTIONS += [{"time": "t"}, {"time": "timestamp"}, {"feature": ("vib", "id", "ts")}, {"ignore": ("rpm",)}]


@st.composite
def similar_messages(draw):
    """Draw messages with the same names, each of which differs from the first in a field or two."""
    first = draw(st.dictionaries(st.sampled_from(NAMES), VALUES, min_size=1, max_size=5))
    first |= draw(st.sampled_from([{}, {"vib": 1.5}, {"tag": "a", "value": 1.5}]))
    tagged = draw(st.none() | st.sets(st.sampled_from(sorted(first))))
    changes = st.dictionaries(st.sampled_from(sorted(first)), VALUES, max_size=2)
    messages = [first | change for change in draw(st.lists(changes, min_size=3, max_size=8))]
    if tagged is None:
        return messages
    return [
        {
            "name": "pump",
            "tags": {name: each[name] for name in each if name in tagged},
            "fields": {name: each[name] for name in each if name not in tagged},
            "timestamp": draw(VALUES),
        }
        for each in messages
    ]


def shown(entries):
    return [(entry.kind, entry.reason) if isinstance(entry, Rejected) else repr(entry) for entry in entries]
