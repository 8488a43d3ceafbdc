"""A reading, and the ways in which a record can fail to be one."""

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol
from weakref import WeakValueDictionary

from msgspec import Struct

MAX_MESSAGE_BYTES = 1024 * 1024
MAX_BATCH_ITEMS = 20_000
MAX_TEXT_LENGTH = 1024
MAX_NAMES_LISTED = 40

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
    """The sender's mistake, not ours: it costs one record and never stops the stream."""

    def __init__(self, kind: RejectionKind, reason: str, item: int | None = None) -> None:
        super().__init__(reason)
        self.kind = kind
        self.reason = reason
        self.item = item  # its place in a batch

    def detached(self) -> "Rejected":
        """For keeping. One that was raised holds on to its whole message, through its traceback and its context."""
        return self.at(self.item)

    def at(self, item: int | None) -> "Rejected":
        return Rejected(self.kind, self.reason, item)


class Record(Protocol):
    """The parts of a Kafka record that Argand reads."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class Offset(Struct, frozen=True, gc=False, omit_defaults=True):
    partition: int
    offset: int
    item: int | None = None  # its place in a batch

    def __str__(self) -> str:
        return f"partition {self.partition}, offset {self.offset}"


class Line(Struct, frozen=True, gc=False, omit_defaults=True):
    line: int
    item: int | None = None

    def __str__(self) -> str:
        return f"line {self.line}"


Source = Offset | Line


class Layout(Struct, frozen=True, cache_hash=True, weakref=True):
    """How many features there are, what they are called if they have names, and whether they are complex."""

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
        """One object for each layout that anything still holds, so that the hot path can compare by identity."""
        return _LAYOUTS_IN_USE.setdefault((count, names, is_complex), Layout(count, names, is_complex))


_LAYOUTS_IN_USE: WeakValueDictionary[tuple[int, tuple[str, ...] | None, bool], Layout] = WeakValueDictionary()


@lru_cache(maxsize=256)
def layout_of(count: int, names: tuple[str, ...] | None, is_complex: bool) -> Layout:
    """The shared layout of a sender's features."""
    if names and len(longest := max(names, key=len)) > MAX_TEXT_LENGTH:
        raise Rejected("too_large", f"the feature {quoted(longest)} has a name of over {MAX_TEXT_LENGTH} characters")
    return Layout.shared(count, names, is_complex)


class Marked(NamedTuple):
    """Someone has said that a reading is an example of the fault of this name."""

    name: str
    by: str


class Report(Struct, omit_defaults=True):
    """A device that reports by exception says this of its sensors. Their values last until it dies."""

    # A "change" is how things are now, whatever its time. Other "data" may tell of the past.
    kind: Literal["birth", "change", "data", "death"] = "data"
    aliases: dict[str, str] = {}  # These lead to the sensors' names.
    types: dict[str, int] = {}  # These are Sparkplug's data types, by sensor.
    in_doubt: list[str] = []  # The values of these sensors mean nothing without their types.
    session: int | None = None  # A death counts only if it has the number of the last birth.


class Reading(Struct, gc=False):
    """`values` holds a float for each feature, or two for complex ones. NaN is unknown."""

    layout: Layout
    values: "array[float]"
    id: str | int | None
    key: str | None
    ts: int | None
    source: Source
    carried: str | None = None  # a field that rides along for a plot, and is not learned from
    is_piecemeal: bool = False  # it came one sensor a message
    held: frozenset[str] = frozenset()  # if so, the sensors whose values are from earlier rounds
    ends_round: bool = False  # or else it is all that has changed, and the other sensors are to be held
    fault: Marked | None = None
    units: dict[str, str] | None = None  # These were written beside the values, and the engine converts them.
    report: Report | None = None


Entry = Reading | Rejected | None  # None is a record that is skipped


def clean_key(text: str) -> str:
    """Drop the spaces round a machine's name. A no-break space inside it looks like a plain one, so it becomes one."""
    return text.strip().replace("\u00a0", " ")


def quoted(value: object) -> str:
    """A sender's value, made safe and short enough for a log line."""
    try:
        text = repr(value)
    except RecursionError:
        return "a deeply nested value"
    return text if len(text) <= 60 else text[:57] + "..."


def listed(names: Iterable[str]) -> str:
    every = list(names)
    shown = ", ".join(map(quoted, every[:MAX_NAMES_LISTED]))
    return shown if len(every) <= MAX_NAMES_LISTED else f"{shown} and {len(every) - MAX_NAMES_LISTED} more"
