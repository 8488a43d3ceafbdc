"""All that the runtime asks of Kafka.

Any call may fail or time out, and a commit that fails may still have happened. The runtime answers
every such failure in one way: it drops its clients and its models, and restores.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from argand.readings.reading import Record

POLL_RECORDS = 1000  # few enough to stay in the processor's cache from decoding to encoding
POLL_BYTES = 2 * 1024 * 1024  # once decompressed
BATCH_BYTES = 512 * 1024
RECORD_OVERHEAD = 200  # bytes, that a batch of one adds to its key and value, at most

KeyAndValue = tuple[bytes | None, bytes | None]


class Refused(Exception):
    """The cluster's answer will not change until an operator acts, so retrying is pointless."""


class OutOfRange(Exception):
    """A reader's position is no longer in the log."""


def describe(error: BaseException) -> str:
    """One line, with the notes that say what was being done."""
    what = str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
    return " ".join([what, *getattr(error, "__notes__", ())])


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Extent(NamedTuple):
    """A partition's first offset, and the one after its last, open transactions included."""

    start: int
    end: int


class Bookmark(NamedTuple):
    """A group's offset, with its metadata."""

    offset: int
    note: str


class Topic(NamedTuple):
    name: str
    partitions: int
    id: str  # a topic that is deleted and created again has another. It is empty if the broker does not tell.

    def partition(self, number: int) -> Partition:
        """Numbers past the last partition wrap around."""
        return Partition(self.name, number % self.partitions)

    def every_partition(self) -> list[Partition]:
        return [self.partition(number) for number in range(self.partitions)]


def may_be_same_id(one: str | None, other: str) -> bool:
    return one is not None and (one == other or not (one and other))


class Limits(NamedTuple):
    """What a topic accepts. The defaults are a broker's."""

    max_bytes: int = 1_048_588  # of a batch
    needs_keys: bool = False  # it is compacted

    @property
    def record_bytes(self) -> int:
        """For a key and a value together."""
        return self.max_bytes - RECORD_OVERHEAD


class Reader(Protocol):
    """Reads the committed records of some partitions."""

    async def poll(
        self, timeout_s: float, only: Collection[Partition] = (), limit: int = POLL_RECORDS, max_bytes: int = POLL_BYTES
    ) -> Mapping[Partition, Sequence[Record]]:
        """Return up to `limit` records, from every partition or `only` from some, and move the positions past them.

        It stops after the record that brings `max_bytes`.
        """

    def ends(self) -> Mapping[Partition, int | None]:
        """Return each partition's last stable offset as last heard, or None before the broker has told it."""

    async def position(self, partition: Partition) -> int: ...

    async def lag(self) -> int: ...


class Writer(Protocol):
    """A transactional producer. Opening one fences every earlier writer with its id.

    It sends a request again when no answer comes, and the first copy may still arrive at any later time. Kafka knows a
    transaction only by its producer's epoch, so a late commit would end whichever transaction was then open.
    """

    @property
    def needs_new_epoch(self) -> bool:
        """Whether the next transaction must not be in this epoch, as when a request of it has gone unanswered."""

    async def bump_epoch(self) -> None:
        """Take the next epoch, between transactions. It fails if this writer has been fenced."""

    def last_offset(self, partition: Partition) -> int:
        """Where this writer's latest batch went, or 0. Whatever it sends there next will lie further on."""

    async def begin(self) -> None: ...

    async def send(self, partition: Partition, records: Iterable[KeyAndValue], batch_bytes: int = BATCH_BYTES) -> None:
        """Return only when the broker has accepted every record."""

    async def send_offsets(self, group: str, marks: Mapping[Partition, Bookmark]) -> None: ...

    async def commit(self) -> None: ...


class Member(Protocol):
    """A place in the consumer group."""

    async def assigned(self) -> frozenset[int] | None:
        """The partitions given to this replica, or None while the group is rebalancing."""


class Admin(Protocol):
    async def topic(self, name: str) -> Topic | None: ...

    async def ensure(
        self, name: str, partitions: int, needs: Mapping[str, str], wishes: Mapping[str, str] | None = None
    ) -> Topic:
        """Create the topic unless it is there, and return it as it is. Settings that are only wishes may be refused."""

    async def limits(self, topic: str) -> Limits:
        """The defaults, without the right to ask."""

    async def bookmarks(self, group: str, partitions: Sequence[Partition]) -> dict[Partition, Bookmark]:
        """For those that have one."""

    async def config(self, topic: str, name: str) -> str: ...

    async def extents(self, partitions: Sequence[Partition]) -> dict[Partition, Extent]: ...

    async def reach_leaders(self, topics: Sequence[str]) -> None:
        """Fail unless every node that leads one of their partitions answers. A partition may have no leader."""


class Cluster(Protocol):
    def admin(self) -> AbstractAsyncContextManager[Admin]: ...

    def member(self, group: str, topic: str, read: Sequence[str] = ()) -> AbstractAsyncContextManager[Member]:
        """It shares out the partitions of `topic`. The group keeps its offsets of the topics that are `read`."""

    def reader(self, offsets: Mapping[Partition, int]) -> AbstractAsyncContextManager[Reader]: ...

    def writer(self, transactional_id: str) -> AbstractAsyncContextManager[Writer]: ...
