"""This module reads a table's cells as numbers, with a decimal point or a decimal comma."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from argand.readings.files.errors import FileError
from argand.readings.reading import Rejected, quoted
from argand.readings.values import BOOLEAN_WORDS, unit_of, without_unit

# A cell with one of these, in any letter case, is an unknown value.
UNKNOWN = frozenset(
    {"", "na", "n/a", "<na>", "null", "none", "\\n", "?", "-", "--", "–", "—", "unavailable", "unknown"}
    | {"#n/a", "#value!", "#div/0!", "#ref!", "#num!"}
)
_WORDS = BOOLEAN_WORDS | {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")
}
_LEDGER_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")  # Accountants write -2 as (2) or 2-.
_TYPOGRAPHY = str.maketrans("−\u00a0\u202f\u2009’", "-   '")


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    """Return the pattern of a number with this decimal mark and this thousands mark."""
    grouped = rf"[1-9]\d{{0,2}}([{thousands} '])\d{{3}}(?:\1\d{{3}})*"
    return re.compile(rf"[+-]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?")


_POINT, _COMMA = _spelling(".", ","), _spelling(",", ".")
_SPELLINGS = {
    "point": (_POINT, str.maketrans("", "", ", '")),
    "comma": (_COMMA, str.maketrans(",", ".", ". '")),
}


def is_unknown(cell: str) -> bool:
    return cell.strip().lower() in UNKNOWN


def is_number(cell: str) -> bool:
    text = _plain(cell)
    return bool(_POINT.fullmatch(text) or _COMMA.fullmatch(text)) or text in _WORDS


def is_text(cell: str) -> bool:
    return not is_number(cell) and not is_unknown(cell)


def values_by_mark(cell: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark that can read it."""
    text = _plain(cell)
    if text in _WORDS:
        return dict.fromkeys(_SPELLINGS, _WORDS[text])
    return {
        mark: float(text.translate(to_python))
        for mark, (spelling, to_python) in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }


def _plain(cell: str) -> str:
    """Return a cell in lower case, without its unit or typographic characters, and with any minus sign in front."""
    if not cell.strip("-.0123456789") and not cell.endswith("-"):
        return cell
    text = without_unit((cell if cell.isascii() else cell.translate(_TYPOGRAPHY)).strip()).lower()
    if text.endswith(("-", ")")) and (negative := _LEDGER_NEGATIVE.fullmatch(text)):
        return "-" + (negative[1] or negative[2])
    return text


class NumberReader:
    """It reads cells with a file's one decimal mark. Until a cell shows the mark, an ambiguous one is rejected."""

    def __init__(self, decimal: str | None, separator: str) -> None:
        self.decimal = decimal
        self._points_may_group = separator == ";"  # Semicolons are the separator in the countries that write 1.234,5.

    def infer_mark(self, sample: Iterable[tuple[int, str]]) -> None:
        """Take the decimal mark that most of these cells show. Each cell comes with its line."""
        if self.decimal:
            return
        shown: Counter[str] = Counter()
        doubt = None
        for line, cell in sample:
            values = values_by_mark(cell)
            if len(values) == 1:
                shown.update(values.keys())
            elif not doubt and self._in_doubt(cell, values):
                doubt = f"line {line}: {_either(cell, values)}"
        if shown:
            self.decimal = shown.most_common(1)[0][0]
        elif doubt:
            raise FileError(doubt)

    def read_plain(self, cells: Sequence[str]) -> list[float | None] | None:
        """Read cells quickly, or return None unless each is empty or a finite number with no thousands marks."""
        joined = "\n".join(cells)
        if "_" in joined or (self.decimal != "point" and "." in joined):
            return None
        texts = joined.replace(",", ".").split("\n") if self.decimal == "comma" else cells
        try:
            values = [float(text) if text else None for text in texts]
        except ValueError:
            return None
        return values if len(values) == len(cells) and math.isfinite(sum(filter(None, values))) else None

    def read(self, name: str, cell: str) -> float | str | None:
        """Read any cell. A number with a unit is returned as text, such as `20.1 °C`, as a message would have it."""
        if plain := self.read_plain([cell]):
            return plain[0]
        if not (values := values_by_mark(cell)):  # A bad value is unknown, and the rest of the row is kept.
            return None
        if self.decimal is None:
            if self._in_doubt(cell, values):
                raise Rejected("bad_field", f"in column {quoted(name)}, {_either(cell, values)}")
            if len(values) == 1:
                [self.decimal] = values
            elif "." in cell:
                self.decimal = "point"
        value = values.get(self.decimal or "point")
        if value is None:
            cause = f"but the file is read with a decimal {self.decimal} (see --decimal)"
            raise Rejected("bad_field", f"column {quoted(name)} is {quoted(cell)}, {cause}")
        unit = unit_of(cell.translate(_TYPOGRAPHY))
        return f"{value!r} {unit}" if unit and math.isfinite(value) else value

    def _in_doubt(self, cell: str, values: dict[str, float]) -> bool:
        return len(values) == 2 and ("," in cell or ("." in cell and self._points_may_group))


def _either(cell: str, values: dict[str, float]) -> str:
    return (
        f"{quoted(cell)} is {values['point']:.15g} with --decimal point and {values['comma']:.15g} with --decimal comma"
    )
