"""The *ports* are the interfaces through which the runtime uses Kafka, so that tests can put a simulation behind them.

Any call may fail or time out, and a commit that fails may still have happened. The runtime answers every such failure
in one way: it drops its clients and its maps, and restores them from Kafka.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from argand.readings.reading import Record

POLL_RECORDS = 1000  # So few stay in the processor's cache from decoding to encoding.
POLL_BYTES = 2 * 1024 * 1024  # This is measured after decompression.
BATCH_BYTES = 512 * 1024  # This is the size to which a producer fills a batch.
RECORD_OVERHEAD = 200  # A batch of one record adds at most this many bytes to its key and value.

KeyAndValue = tuple[bytes | None, bytes | None]


class Refused(Exception):
    """The cluster's answer will not change until an operator acts, so retrying is pointless."""


class OutOfRange(Exception):
    """A reader's position is no longer in the log."""


def describe(error: BaseException) -> str:
    """Describe an error in one line, with the notes that say what was being done."""
    what = str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
    return " ".join([what, *getattr(error, "__notes__", ())])


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Extent(NamedTuple):
    """An extent runs from a partition's first offset to the one after its last, open transactions included."""

    start: int
    end: int


class GroupOffset(NamedTuple):
    """A consumer group commits an offset together with a text of its own choice."""

    offset: int
    metadata: str


class Topic(NamedTuple):
    name: str
    partitions: int
    id: str  # A topic that is deleted and created again gets a new id. Before Kafka 2.8 the id is empty.

    def partition(self, number: int) -> Partition:
        """Return the partition with this number. Numbers past the last partition wrap around."""
        return Partition(self.name, number % self.partitions)

    def every_partition(self) -> list[Partition]:
        return [self.partition(number) for number in range(self.partitions)]


def may_be_same_id(one: str | None, other: str) -> bool:
    """Say whether two topic ids may name the same topic. An empty id matches any, and None matches none."""
    return one is not None and (one == other or not (one and other))


class Limits(NamedTuple):
    """The limits say what a topic accepts. Their defaults are those of a broker."""

    max_bytes: int = 1_048_588  # This is max.message.bytes, which limits a whole batch.
    needs_keys: bool = False  # A compacted topic refuses records that have no key.

    @property
    def record_bytes(self) -> int:
        """The key and the value of one record may take this many bytes together."""
        return self.max_bytes - RECORD_OVERHEAD


class Reader(Protocol):
    """A reader consumes the committed records of some partitions. It belongs to no consumer group."""

    async def poll(
        self, timeout_s: float, only: Collection[Partition] = (), limit: int = POLL_RECORDS, max_bytes: int = POLL_BYTES
    ) -> Mapping[Partition, Sequence[Record]]:
        """Return up to `limit` records, from every partition or `only` from some, and move the positions past them.

        The poll ends with the record that brings its size to `max_bytes`.
        """

    def ends(self) -> Mapping[Partition, int | None]:
        """Return each partition's last stable offset as last heard, or None before the broker has told it."""

    async def position(self, partition: Partition) -> int: ...

    async def lag(self) -> int: ...


class Writer(Protocol):
    """A writer is a transactional producer. Opening one fences every earlier writer with its id.

    It sends a request again when no answer comes, and the first copy may still arrive at any later time. Kafka knows a
    transaction only by its producer's epoch, so a late commit would end whichever transaction was then open.
    """

    @property
    def needs_new_epoch(self) -> bool:
        """This is true if the next transaction needs a new epoch, as it does after a request has gone unanswered."""

    async def bump_epoch(self) -> None:
        """Take the next epoch, between transactions. It fails if this writer has been fenced."""

    def last_offset(self, partition: Partition) -> int:
        """Return the offset of this writer's latest batch in the partition, or 0 if it has sent none there."""

    async def begin(self) -> None: ...

    async def send(self, partition: Partition, records: Iterable[KeyAndValue], batch_bytes: int = BATCH_BYTES) -> None:
        """Return only when the broker has accepted every record."""

    async def send_offsets(self, group: str, offsets: Mapping[Partition, GroupOffset]) -> None: ...

    async def commit(self) -> None: ...


class Member(Protocol):
    """A member holds this process's place in a consumer group."""

    async def assigned(self) -> frozenset[int] | None:
        """Return the numbers of the partitions that this member was given, or None while the group rebalances."""


class Admin(Protocol):
    async def topic(self, name: str) -> Topic | None: ...

    async def ensure(
        self, name: str, partitions: int, required: Mapping[str, str], preferred: Mapping[str, str] | None = None
    ) -> Topic:
        """Create the topic unless it exists, and describe it. `preferred` settings that are refused are left out."""

    async def limits(self, topic: str) -> Limits:
        """Return the topic's limits, or the default ones if this user may not read its settings."""

    async def group_offsets(self, group: str, partitions: Sequence[Partition]) -> dict[Partition, GroupOffset]:
        """Return the group's committed offset for each of these partitions that has one."""

    async def config(self, topic: str, name: str) -> str: ...

    async def extents(self, partitions: Sequence[Partition]) -> dict[Partition, Extent]: ...

    async def reach_leaders(self, topics: Sequence[str]) -> None:
        """Fail unless every node that leads a partition of these topics answers. Leaderless ones are skipped."""


class Cluster(Protocol):
    def admin(self) -> AbstractAsyncContextManager[Admin]: ...

    def member(self, group: str, topic: str, read: Sequence[str] = ()) -> AbstractAsyncContextManager[Member]:
        """Join a group that shares out the partitions of `topic`.

        The member also subscribes to the topics in `read`, so that the group's offsets for them do not expire.
        """

    def reader(self, offsets: Mapping[Partition, int]) -> AbstractAsyncContextManager[Reader]: ...

    def writer(self, transactional_id: str) -> AbstractAsyncContextManager[Writer]: ...
