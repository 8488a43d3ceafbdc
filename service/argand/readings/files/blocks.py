"""A file's rows go from one stage of reading to the next either singly or in blocks, which cost far less a row."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Generic, TypeVar

Place = TypeVar("Place")
Content = TypeVar("Content")


@dataclass(frozen=True)
class Block(Generic[Place, Content]):
    """A block holds consecutive items. Iterating over it gives each item's line and content."""

    lines: Sequence[Place]
    contents: Sequence[Content]

    def __iter__(self) -> Iterator[tuple[Place, Content]]:
        return zip(self.lines, self.contents, strict=True)


Parts = Iterator[tuple[Place, Content] | Block[Place, Content]]  # Each part is a single item or a block of them.


class Unpacker(Generic[Place, Content]):
    """It yields items singly for as long as a stage has to look at each, and then leaves the `rest` in their blocks."""

    def __init__(self, parts: Iterable[tuple[Place, Content] | Block[Place, Content]]) -> None:
        self._parts = iter(parts)
        self._opened: Iterator[tuple[Place, Content]] = iter(())

    def __iter__(self) -> "Unpacker[Place, Content]":
        return self

    def __next__(self) -> tuple[Place, Content]:
        while (item := next(self._opened, None)) is None:
            if isinstance(part := next(self._parts), tuple):
                return part
            self._opened = iter(part)
        return item

    def rest(self) -> Parts[Place, Content]:
        return chain(self._opened, self._parts)
