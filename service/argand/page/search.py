"""This module matches machines' keys against a search. `matchingSearch` in `machines.js` follows the same rules."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

# Unicode normalisation does not reduce these letters to plain ones.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_WORD = re.compile(r"\d+|[^\W\d_]+")

NO_MATCH, PARTS_OF_WORDS, WHOLE_WORDS = range(3)


def matcher(text: str) -> Callable[[str], int]:
    """Return a function that grades a key by whether it has each word of the text, in any case and without accents.

    Whole words get the higher grade, so that `pump 3` puts pump-03 before pump-13.
    """
    words = set(_words(text))
    whole = {word.lstrip("0") for word in words}

    def grade(key: str) -> int:
        if not words:
            return PARTS_OF_WORDS if text in key else NO_MATCH
        own_words = _words_of_key(key)
        if not all(map("".join(own_words).__contains__, words)):
            return NO_MATCH
        return WHOLE_WORDS if whole <= {word.lstrip("0") for word in own_words} else PARTS_OF_WORDS

    return grade


def _words(text: str) -> tuple[str, ...]:
    letters = (each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return tuple(_WORD.findall("".join(letters).casefold().translate(_PLAIN_LETTERS)))


_words_of_key = lru_cache(maxsize=16_384)(_words)
