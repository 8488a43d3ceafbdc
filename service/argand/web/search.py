"""Finds machines by names as people type them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

_UNJOINED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_WORD = re.compile(r"\d+|[^\W\d_]+")


def search(text: str, keys: Sequence[str | None], places: Iterable[int]) -> list[int]:
    """The places whose keys have each word, in any case and without accents. `pump 3` puts pump-03 before pump-13."""
    if not (words := _words(text)):
        return [place for place in places if text in (keys[place] or "")]
    found = [place for place in places if all(word in "".join(_words(keys[place] or "")) for word in words)]
    whole = {word.lstrip("0") for word in words}
    return sorted(found, key=lambda place: not whole <= {word.lstrip("0") for word in _words(keys[place] or "")})


@lru_cache(maxsize=16_384)
def _words(text: str) -> tuple[str, ...]:
    letters = (each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return tuple(_WORD.findall("".join(letters).casefold().translate(_UNJOINED)))
