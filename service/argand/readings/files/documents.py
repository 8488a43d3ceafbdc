"""Files that are not lines: a workbook, and JSON that runs over several."""

import csv
import io
import re
from collections.abc import Iterator
from typing import IO, Any

from argand.readings.files.errors import FileError
from argand.readings.files.numbers import is_number

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NOT_FINITE = re.compile(r'(?<![\w"-])-?(NaN|Infinity)(?![\w"])')


def sheet_as_text(file: IO[bytes], notes: list[str]) -> Iterator[str]:
    """The sheet with the most numbers, as a table with tabs and one line for each row."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheets = ((name, book.get_sheet_by_name(name).to_python(skip_empty_area=False)) for name in book.sheet_names)
        name, rows = max(sheets, key=lambda sheet: _count_numbers(sheet[1]), default=("", []))
    except CalamineError as error:
        raise FileError(f"it is no workbook that can be read ({error}); unpack an archive first") from None
    if not _count_numbers(rows):
        raise FileError("no sheet of the workbook has a number in it")
    notes.append(f"Read as a workbook: the sheet {name!r}, of {len(book.sheet_names)}.")
    text = io.StringIO()
    csv.writer(text, "excel-tab").writerows(map(_cell, row) for row in rows)
    yield text.getvalue()


def _count_numbers(rows: list[list[Any]]) -> int:
    return sum(type(cell) in (int, float) or (type(cell) is str and is_number(cell)) for row in rows for cell in row)


def _cell(value: Any) -> str:
    return str(int(value)) if type(value) is float and value.is_integer() else " ".join(str(value).split())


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
