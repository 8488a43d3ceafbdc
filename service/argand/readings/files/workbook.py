"""This module reads a workbook's table, in a child process with limited memory.

Calamine allocates the whole rectangle around a sheet's cells, and aborts the process if that fails. One stray cell at
Z1048576 makes that 870 MB. In an .xlsx file such cells are first moved nearer; in other formats they meet the limit.
"""

import csv
import io
import json
import os
import re
import resource
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from argand.readings.files.errors import FileError
from argand.readings.files.numbers import is_number

# These begin a ZIP archive, such as .xlsx, and an old .xls file.
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
BASE_MEMORY_BYTES, MEMORY_PER_FILE_BYTE = 256 << 20, 500
MAX_GAP = 20  # A wider gap of empty rows or columns is narrowed to this before calamine reads the sheet.

_ADDRESS = re.compile(rb"""(<(?:\w+:)?(?:c|row)\s(?:[^>]*?\s)??r=["'])([A-Z]*)(\d+)""")
_NO_ADDRESS = re.compile(rb"<(?:\w+:)?(?:c|row)(?=[\s/>])(?![^>]*\sr=)")

SheetRows = dict[int, list[Any]]  # These are the rows that are not empty, by their numbers.


def sheet_as_text(content: bytes) -> tuple[str, str]:
    """Return the sheet with the most numbers, as a table with tabs and a line for each row, and a note on it."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    child = subprocess.run([sys.executable, "-P", "-m", __name__], input=content, capture_output=True, env=environment)
    if child.returncode and re.search(rb"MemoryError|memory allocation|Cell limit exceeded", child.stderr):
        raise FileError(
            "the workbook needs far more memory than its size explains, as when a stray cell lies far from the table; "
            "delete that cell (Ctrl+End finds it), or save the table as CSV"
        )
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200] or f"status {child.returncode}"
        raise FileError(f"it is not a workbook that can be read ({cause!r}); unpack an archive first")
    text, note = json.loads(child.stdout)
    if not text:
        raise FileError("no sheet of the workbook has a number in it")
    return text, note


def _convert(content: bytes) -> tuple[str, str]:
    """Do the work of `sheet_as_text`, in the child process."""
    from python_calamine import CalamineWorkbook

    content, row_numbers = _close_gaps(content)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = ((name, dict(_rows(book.get_sheet_by_name(name)))) for name in book.sheet_names)
    count, name, rows = max(((_count_numbers(rows), name, rows) for name, rows in sheets), key=lambda sheet: sheet[0])
    text, last_number = io.StringIO(), 0
    table = csv.writer(text, "excel-tab", lineterminator="\n")
    if count:
        for number, row in rows.items():
            number = row_numbers.get(number, number)
            text.write("\n" * (number - last_number - 1))
            table.writerow(map(_cell, row))
            last_number = number
    return text.getvalue(), f"Read as a workbook: the sheet {name!r}, of {len(book.sheet_names)}."


def _close_gaps(content: bytes) -> tuple[bytes, dict[int, int]]:
    """Move the distant cells of an .xlsx file near to the rest. Return the file, and each row's original number."""
    if not content.startswith(b"PK"):
        return content, {}
    archive = zipfile.ZipFile(io.BytesIO(content))
    sheets = {name: archive.read(name) for name in archive.namelist() if re.search(r"worksheets/[^/]+\.xml$", name)}
    used_columns, used_rows = set(), set()
    for xml in sheets.values():
        for address in _ADDRESS.finditer(xml):
            used_columns.add(address[2])
            used_rows.add(address[3])
    columns, rows = _renumber(map(_column_number, used_columns)), _renumber(map(int, used_rows))
    is_unchanged = all(old == new for numbers in (columns, rows) for old, new in numbers.items())
    # A cell with no address follows the one before it, so a cell that is moved could land on it.
    if is_unchanged or any(map(_NO_ADDRESS.search, sheets.values())):
        return content, {}
    letters = {old: _column_letters(columns[_column_number(old)]) for old in used_columns}
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as closed:
        for name in archive.namelist():
            if xml := sheets.get(name, b""):
                xml = _ADDRESS.sub(lambda old: b"%s%s%d" % (old[1], letters[old[2]], rows[int(old[3])]), xml)
            closed.writestr(name, xml or archive.read(name))
    return copy.getvalue(), {new: old for old, new in rows.items()}


def _renumber(used: Iterable[int]) -> dict[int, int]:
    """Map the numbers of the rows or columns in use to new ones, with no gap wider than `MAX_GAP`."""
    numbers, last = {0: 0}, 0
    for number in sorted(used):
        numbers[number], last = numbers[last] + min(number - last, MAX_GAP + 1), number
    return numbers


def _column_number(letters: bytes) -> int:
    return 26 * _column_number(letters[:-1]) + letters[-1] - ord("A") + 1 if letters else 0


def _column_letters(number: int) -> bytes:
    return _column_letters((number - 1) // 26) + bytes([ord("A") + (number - 1) % 26]) if number else b""


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    if sheet.start:
        margin = [""] * sheet.start[1]
        for number, row in enumerate(sheet.iter_rows(), 1):
            if row.count("") < len(row):
                yield number, margin + row


def _count_numbers(rows: SheetRows) -> int:
    cells = (cell for row in rows.values() for cell in row if cell != "")
    return sum(type(cell) in (int, float) or (type(cell) is str and is_number(cell)) for cell in cells)


def _cell(value: Any) -> str:
    return str(int(value)) if type(value) is float and value.is_integer() else " ".join(str(value).split())


def _main() -> None:
    content = sys.stdin.buffer.read()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # A lower limit may be in force already.
        resource.setrlimit(resource.RLIMIT_DATA, (BASE_MEMORY_BYTES + MEMORY_PER_FILE_BYTE * len(content),) * 2)
    sys.stdout.write(json.dumps(_convert(content)))


if __name__ == "__main__":
    _main()
