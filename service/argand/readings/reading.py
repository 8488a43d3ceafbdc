"""This module defines a reading, which is one machine's sensor values at one time, and the rejection of bad input."""

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol
from weakref import WeakValueDictionary

from msgspec import Struct

# Input beyond these three limits is rejected as `too_large`.
MAX_MESSAGE_BYTES = 1024 * 1024
MAX_BATCH_ITEMS = 20_000
MAX_TEXT_LENGTH = 1024  # This limits the characters in a key, an id, a sensor's name or a field's path.
MAX_NAMES_LISTED = 40  # A message to the user lists at most this many names.

RejectionKind = Literal[
    "malformed",
    "too_large",
    "bad_field",
    "no_features",
    "wrong_layout",
    "no_map",
    "too_many_keys",
    "unprocessable",
]


class Rejected(ValueError):
    """The input is at fault. This costs one record, or one item of a batch, and never stops the stream."""

    def __init__(self, kind: RejectionKind, reason: str, item: int | None = None) -> None:
        super().__init__(reason)
        self.kind = kind
        self.reason = reason
        self.item = item  # This is its position in a batch.

    def detached(self) -> "Rejected":
        """Return a copy that is safe to keep. A raised exception holds the whole message through its traceback."""
        return self.at(self.item)

    def at(self, item: int | None) -> "Rejected":
        return Rejected(self.kind, self.reason, item)


class Record(Protocol):
    """These are the parts of a Kafka record that Argand reads."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class Offset(Struct, frozen=True, gc=False, omit_defaults=True):
    partition: int
    offset: int
    item: int | None = None  # This is its position in a batch.

    def __str__(self) -> str:
        return f"partition {self.partition}, offset {self.offset}"


class Line(Struct, frozen=True, gc=False, omit_defaults=True):
    line: int
    item: int | None = None

    def __str__(self) -> str:
        return f"line {self.line}"


Source = Offset | Line  # This is where in a topic or a file a reading came from.


class Layout(Struct, frozen=True, cache_hash=True, weakref=True):
    """A layout says how many features a reading has, what their names are, if any, and whether they are complex."""

    count: int
    names: tuple[str, ...] | None
    is_complex: bool

    @property
    def width(self) -> int:
        """A reading has this many floats: one for each feature, or two for complex ones."""
        return self.count * (1 + self.is_complex)

    @staticmethod
    @lru_cache(maxsize=256)
    def shared(count: int, names: tuple[str, ...] | None, is_complex: bool) -> "Layout":
        """Return the one object that stands for this layout, so that the hot path can compare layouts by identity."""
        return _LAYOUTS_IN_USE.setdefault((count, names, is_complex), Layout(count, names, is_complex))


_LAYOUTS_IN_USE: WeakValueDictionary[tuple[int, tuple[str, ...] | None, bool], Layout] = WeakValueDictionary()


@lru_cache(maxsize=256)
def layout_of(count: int, names: tuple[str, ...] | None, is_complex: bool) -> Layout:
    """Return the shared layout of some features in the input, or reject them if a name is too long."""
    if names and len(longest := max(names, key=len)) > MAX_TEXT_LENGTH:
        raise Rejected("too_large", f"the feature {quoted(longest)} has a name of over {MAX_TEXT_LENGTH} characters")
    return Layout.shared(count, names, is_complex)


class Marked(NamedTuple):
    """A user (`by`) has marked a reading as an example of the fault called `name`."""

    name: str
    by: str


class Report(Struct, omit_defaults=True):
    """A report comes with the values of a device that sends only what has changed, as in Sparkplug and OPC UA.

    A "birth" begins the device's session and a "death" ends it. In between, `--max-age` does not end its values.
    """

    # A "change" gives the current state, whatever its time says. Plain "data" may be historical.
    kind: Literal["birth", "change", "data", "death"] = "data"
    aliases: dict[str, str] = {}  # This maps each alias to its sensor's name.
    types: dict[str, int] = {}  # These are Sparkplug's data types, by sensor.
    in_doubt: list[str] = []  # These sensors' values may be negative, which only their data types can tell.
    session: int | None = None  # This is Sparkplug's bdSeq. A death counts only if it matches the last birth's.


class Reading(Struct, gc=False):
    """A reading is one machine's sensor values at one time, or a part of them if it `is_partial`.

    The engine joins piecemeal readings into rounds. A round is one pass over a machine's sensors, and gives one vector.
    """

    layout: Layout
    values: "array[float]"  # There is a float for each feature, or two for complex ones. NaN is unknown.
    id: str | int | None
    key: str | None  # This names the machine.
    ts: int | None  # This is in epoch milliseconds.
    source: Source
    carried: str | None = None  # This is a field that is passed on as text, as for a plot, and is not learned from.
    is_partial: bool = False  # It has only some of its machine's sensors, often just one.
    held: frozenset[str] = frozenset()  # In a joined round, these sensors' values are from earlier rounds.
    ends_round: bool = False  # It lists all that has changed, so it is a round in which the other sensors are held.
    fault: Marked | None = None
    units: dict[str, str] | None = None  # These were written beside the values, and the engine converts them.
    report: Report | None = None


Entry = Reading | Rejected | None  # None stands for a record that is skipped.


def clean_key(text: str) -> str:
    """Drop the spaces round a machine's name. A no-break space inside it looks like a plain one, so it becomes one."""
    return text.strip().replace("\u00a0", " ")


def quoted(value: object) -> str:
    """Return the `repr` of a value from the input, made safe and short enough for a log line."""
    try:
        text = repr(value)
    except RecursionError:
        return "a deeply nested value"
    return text if len(text) <= 60 else text[:57] + "..."


def printable(name: str) -> str:
    """Return a name with its control characters escaped, so that a sender's text cannot steer the terminal."""
    return name if name.isprintable() else repr(name)


def listed(names: Iterable[str]) -> str:
    """Return the names for a message to the user: quoted, joined by commas, and cut short if there are many."""
    every = list(names)
    shown = ", ".join(map(quoted, every[:MAX_NAMES_LISTED]))
    return shown if len(every) <= MAX_NAMES_LISTED else f"{shown} and {len(every) - MAX_NAMES_LISTED} more"
