"""All that the runtime asks of Kafka.

Any call may fail or time out, and a commit that fails may still have happened. The runtime answers
every such failure in one way: it drops its clients and its model, and restores.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from argand.readings.reading import Record

KeyAndValue = tuple[bytes | None, bytes | None]


class Refused(Exception):
    """The cluster's answer will not change until an operator acts, so retrying is pointless."""


class OutOfRange(Exception):
    """A reader's position is no longer in the log."""


def describe(error: BaseException) -> str:
    """One line, with the notes that say what was being done."""
    what = str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
    return " ".join([what, *getattr(error, "__notes__", ())])


class Extent(NamedTuple):
    """A partition's first offset, and the one after its last, open transactions included."""

    start: int
    end: int


class Topic(NamedTuple):
    name: str
    partitions: int
    configs: Mapping[str, str] = {}


class Reader(Protocol):
    """Reads the committed records of some partitions of one topic."""

    def seek(self, partition: int, offset: int) -> None: ...

    async def poll(self, timeout_s: float, only: int | None = None) -> Mapping[int, Sequence[Record]]:
        """Return some records, from every partition or `only` from one, and move the positions past them."""

    async def position(self, partition: int) -> int: ...

    async def lag(self) -> int: ...


class Writer(Protocol):
    """A transactional producer. Opening one fences every earlier writer with its id."""

    async def begin(self) -> None: ...

    async def send(self, topic: str, partition: int, records: Sequence[KeyAndValue]) -> None:
        """Return only when the broker has accepted every record."""

    async def send_offsets(self, group: str, topic: str, offsets: Mapping[int, int]) -> None: ...

    async def commit(self) -> None: ...


class Member(Protocol):
    """A place in the consumer group."""

    async def assigned(self) -> frozenset[int] | None:
        """The input partitions given to this replica, or None while the group is rebalancing."""


class Admin(Protocol):
    async def partitions(self, topic: str) -> int:
        """Zero if there is no such topic."""

    async def create(self, topic: Topic) -> None:
        """Create the topic, unless it is there."""

    async def config(self, topic: str, name: str) -> str: ...

    async def extents(self, topic: str, partitions: Sequence[int]) -> dict[int, Extent]: ...


class Cluster(Protocol):
    def admin(self) -> AbstractAsyncContextManager[Admin]: ...

    def member(self, group: str, topic: str) -> AbstractAsyncContextManager[Member]: ...

    def reader(self, topic: str, offsets: Mapping[int, int]) -> AbstractAsyncContextManager[Reader]: ...

    def writer(self, transactional_id: str) -> AbstractAsyncContextManager[Writer]: ...
