"""This module reads JSON that runs over several lines."""

import re
from collections.abc import Iterator
from typing import Any

from argand.readings.files.errors import FileError

_NOT_FINITE = re.compile(r'(?<![\w"-])-?(NaN|Infinity)(?![\w"])')


def opens_document(text: str) -> bool:
    """Whether text begins with a JSON value that its first line does not close."""
    line = text.lstrip().partition("\n")[0].strip()
    return line in ("[", "{") or ("".join(line[:100].split()).startswith(("[{", "[[")) and not line.endswith("]"))


def _with_nulls(texts: Iterator[str]) -> Iterator[str]:
    """For the numbers that JSON lacks. What may be the start of one waits for the next text."""
    rest = ""
    for text in texts:
        text = rest + text
        end = max(len(text.rstrip('"-NaInfity')), len(text) - len('"-Infinity"'))
        yield _NOT_FINITE.sub("null", text[:end])
        rest = text[end:]
    yield rest


def document_items(texts: Iterator[str], is_array: bool) -> Iterator[tuple[int, Any]]:
    """The items of an array, or else each whole value, numbered from 1."""
    import ijson

    items, number = ijson.sendable_list(), 0
    parser = ijson.items_coro(items, "item" if is_array else "", use_float=True, multiple_values=True)
    try:
        for text in _with_nulls(texts):
            if text:
                parser.send(text.encode())
            yield from enumerate(items, number + 1)
            number += len(items)
            items.clear()
        parser.close()
    except (ijson.JSONError, ValueError) as error:
        yield from enumerate(items, number + 1)
        cause = ascii(str(error).partition("\n")[0][:100])
        raise FileError(f"cannot read the JSON after item {number + len(items)}: {cause}") from None
