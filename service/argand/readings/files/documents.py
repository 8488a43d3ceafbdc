"""Files that are not lines: a workbook, and JSON that runs over several."""

import csv
import io
from collections.abc import Iterator
from typing import IO, Any

from argand.readings.files.errors import FileError

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def sheet_as_text(file: IO[bytes], notes: list[str]) -> Iterator[str]:
    """The first sheet that has numbers, as a table with tabs and one line for each row."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            if any(type(cell) in (int, float) for row in rows for cell in row):
                notes.append(f"Read as a workbook: the sheet {name!r}, of {len(book.sheet_names)}.")
                break
        else:
            raise FileError("no sheet of the workbook has a number in it")
    except CalamineError as error:
        raise FileError(f"it is no workbook that can be read ({error}); unpack an archive first") from None
    text = io.StringIO()
    csv.writer(text, "excel-tab").writerows(map(_cell, row) for row in rows)
    yield text.getvalue()


def _cell(value: Any) -> str:
    return str(int(value)) if type(value) is float and value.is_integer() else " ".join(str(value).split())


def opens_document(text: str) -> bool:
    """Whether text begins with a JSON value that its first line does not close."""
    line = text.lstrip().partition("\n")[0].strip()
    return line in ("[", "{") or ("".join(line[:100].split()).startswith(("[{", "[[")) and not line.endswith("]"))


def document_items(texts: Iterator[str], is_array: bool) -> Iterator[tuple[int, Any]]:
    """The items of an array, or else each whole value, numbered from 1."""
    import ijson

    items, number = ijson.sendable_list(), 0
    parser = ijson.items_coro(items, "item" if is_array else "", use_float=True, multiple_values=True)
    try:
        for text in texts:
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
