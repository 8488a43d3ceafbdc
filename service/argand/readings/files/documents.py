"""This module reads a JSON document that runs over several lines, one item at a time."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from argand.readings.fields import kind_of_text
from argand.readings.files.errors import FileError
from argand.readings.files.lines import MAX_LINE_LENGTH
from argand.readings.formats import senml
from argand.readings.names import MACHINE_NAMES, normalised
from argand.readings.plan import MANY_READINGS
from argand.readings.reading import quoted

MAX_VALUE_LENGTH = 4 * 1024 * 1024  # A value of more bytes is not held in memory whole.
MAX_OTHER_ITEMS = 100  # Beside its rows, such a value may have other lists of up to this many objects.
_NOT_FINITE = re.compile(r'(?<![\w"-])-?(NaN|Infinity)(?![\w"])')


def opens_document(text: str) -> bool:
    """Say whether the text begins with a JSON value that its first line does not close."""
    line = text.lstrip().partition("\n")[0].strip()
    if len(line) > MAX_LINE_LENGTH:
        return line.startswith(("{", "["))
    start = "".join(line[:100].split())
    return (
        line in ("[", "{")
        or (line.endswith(("[", "{")) and start.startswith('{"'))
        or (start.startswith(("[{", "[[")) and not line.endswith("]"))
    )


def _with_nulls(texts: Iterator[str]) -> Iterator[str]:
    """Replace NaN and Infinity, which JSON lacks, with null. What may be the start of one waits for the next text."""
    rest = ""
    for text in texts:
        text = rest + text
        end = max(len(text.rstrip('"-NaInfity')), len(text) - len('"-Infinity"'))
        yield _NOT_FINITE.sub("null", text[:end])
        rest = text[end:]
    yield rest


def document_messages(texts: Iterator[str], is_array: bool) -> Iterator[tuple[int, Any]]:
    """Yield a document's items, unless they are the records of a SenML pack, which depend on each other."""
    items = _items(texts, is_array)
    for number, first in items:
        if is_array and senml.is_pack([first]):
            yield number, [first, *(item for _, item in items)]
        else:
            yield from chain([(number, first)], items)


def _items(texts: Iterator[str], is_array: bool) -> Iterator[tuple[int, Any]]:
    """Yield the items of an array, or else each top-level value, numbered from 1."""
    import ijson

    items, number, unfinished = ijson.sendable_list(), 0, list[bytes]()
    parser = ijson.items_coro(items, "item" if is_array else "", use_float=True, multiple_values=True)
    chunks = (text.encode() for text in _with_nulls(texts) if text)
    try:
        for chunk in chunks:
            parser.send(chunk)
            unfinished = [] if items else [*unfinished, chunk]
            yield from enumerate(items, number + 1)
            number += len(items)
            items.clear()
            if sum(map(len, unfinished)) > MAX_VALUE_LENGTH:
                if number or is_array:
                    raise FileError(f"item {number + 1} is longer than the limit of {MAX_VALUE_LENGTH} bytes")
                del parser
                for number, row in enumerate(_rows_of_long_object(unfinished, chunks), 1):
                    yield number, row
                return
        parser.close()
    except (ijson.JSONError, ValueError) as error:
        yield from enumerate(items, number + 1)
        cause = ascii(str(error).partition("\n")[0][:100])
        raise FileError(f"cannot read the JSON after item {number + len(items)}: {cause}") from None


def _events(chunks: Iterator[bytes]) -> Iterator[tuple[str, str, Any]]:
    """Yield each event's path, kind and value. The path of a list's items ends in `item`."""
    import ijson

    events = ijson.sendable_list()
    parser = ijson.parse_coro(events, use_float=True)
    for chunk in chunks:
        if not chunk:
            parser.close()
        else:
            parser.send(chunk)
        yield from events
        events.clear()


def _rows_of_long_object(start: list[bytes], rest: Iterator[bytes]) -> Iterator[dict[str, Any]]:
    """Yield the objects in a huge object's one long list, each with the text fields that came before that list."""
    import ijson

    lengths = Counter(
        path for path, event, _ in _events(iter(start[:4])) if event == "start_map" and path.endswith(".item")
    )
    rows_path = next((path for path, length in lengths.most_common(1) if length >= MANY_READINGS), "")
    remedy = "save its readings as one list of objects, as JSON Lines or as a table"
    if not rows_path or ".item." in rows_path:
        raise FileError(f"the JSON is one object of over {MAX_VALUE_LENGTH} bytes, and not a list of rows; {remedy}")
    shared, row, others = dict[str, str](), None, Counter[str]()
    for path, event, value in _events(chain(start, rest, [b""])):
        if row is None and path == rows_path and event == "start_map":
            row = ijson.ObjectBuilder()
        if row is not None:
            row.event(event, value)
            if event == "end_map" and path == rows_path:
                yield shared | row.value
                row = None
        elif (
            event == "string"
            and rows_path.startswith(path[: path.rfind(".") + 1])
            and not _is_about_all_rows(path, value)
        ):
            shared[path.rpartition(".")[2]] = value
        elif event == "start_map" and path.endswith(".item"):
            others[path] += 1
            if others[path] > MAX_OTHER_ITEMS:
                raise FileError(f"the JSON has a second long list, {quoted(path.removesuffix('.item'))}; {remedy}")


def _is_about_all_rows(path: str, text: str) -> bool:
    """Say whether a text beside the rows is a time, a number or the like, which is not copied to each row.

    A field that names the machine is always copied, even if it is a number.
    """
    return normalised(path.rpartition(".")[2]) not in MACHINE_NAMES and kind_of_text(text, None) != "text"
