"""The checker compares what was published and learned with the ledger. It trusts nothing that the service keeps."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from msgspec import Struct
from msgspec.json import Decoder

from benchmarks.campaign.ledger import KEYS, Owed, key_of

WHOLE_TOPIC = ""


class Result(Struct):
    id: int
    key: str
    map: str
    late: bool = False


class Rejection(Struct):
    reason: str  # which quotes the id. The original is cut short while a fault keeps the topic's limit tiny.


class Checker:
    def __init__(self, ledger: bytes, map_per: str) -> None:
        self._owed, self._is_per_key = np.frombuffer(ledger, np.uint8), map_per == "key"
        self._results, self._rejections = array("q"), array("q")
        self._maps: defaultdict[str, set[str]] = defaultdict(set)
        self._wrong_keys = 0

    @property
    def outcomes(self) -> tuple[int, int]:
        return len(self._results), len(self._rejections)

    def read(self, results: Iterable[bytes], rejections: Iterable[bytes]) -> None:
        for result in map(Decoder(Result).decode, results):
            self._results.append(result.id)
            self._maps[result.key if self._is_per_key else WHOLE_TOPIC].add(result.map)
            self._wrong_keys += result.key != key_of(result.id)
        for rejection in map(Decoder(Rejection).decode, rejections):
            self._rejections.append(int(re.search(r"bad-(\d+)", rejection.reason)[1]))

    def violations(self, learned: Mapping[str, int], reported_unlearned: int) -> list[str]:
        """`learned` is each exported map's count of readings. A shortfall must be one that the service reported."""
        is_result = np.isin(self._owed, [Owed.RESULT, Owed.FRAGILE_RESULT])
        found = [
            *self._miscounts("result", self._results, is_result),
            *self._miscounts("rejection", self._rejections, self._owed == Owed.REJECTION),
            *(f"{name!r} has {len(maps)} maps" for name, maps in self._maps.items() if len(maps) > 1),
        ]
        if self._wrong_keys:
            found.append(f"{self._wrong_keys} results have another reading's key")
        least, most = self._by_map(self._owed == Owed.RESULT), self._by_map(is_result)
        for name in sorted(most.keys() | learned.keys()):
            if not least.get(name, 0) <= learned.get(name, 0) <= most.get(name, 0):
                found.append(f"{name!r} learned {learned.get(name)}, not {least.get(name)} to {most.get(name)}")
        if (unlearned := sum(most.values()) - sum(learned.values())) != reported_unlearned:
            found.append(f"{unlearned} readings were not learned, and the service reported {reported_unlearned}")
        return found

    def _miscounts(self, noun: str, ids: "array[int]", is_owed: np.ndarray) -> Iterator[str]:
        counts = np.bincount(np.array(ids, np.int64), minlength=len(is_owed))
        owed = np.pad(is_owed, (0, len(counts) - len(is_owed)))
        for problem, wrong in (("lack their", counts < owed), ("have an extra", counts > owed)):
            if wrong.any():
                yield f"{wrong.sum()} messages {problem} {noun}; the first ids are {np.flatnonzero(wrong)[:5].tolist()}"

    def _by_map(self, chosen: np.ndarray) -> dict[str, int]:
        if not self._is_per_key:
            return {WHOLE_TOPIC: int(chosen.sum())}
        return {key: int(chosen[place :: len(KEYS)].sum()) for place, key in enumerate(KEYS)}
