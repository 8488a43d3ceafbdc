"""This module infers how a file writes its times, where one value alone could be read in several ways."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from argand.readings.files.numbers import values_by_mark
from argand.readings.times import ORDERS, UNITS_MS, is_plausible_time, time_or_none

SPREADSHEET_DAYS = 32_874, 73_051  # These are a spreadsheet's day counts for the years 1990 to 2100.
# These are listed by the number of digits.
COMPACT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
NEXT_READING_MS = 6 * UNITS_MS["hours"]  # A step of up to this length is taken to lead to the next reading.


class DateOrder:
    """It weighs the orders of day, month and year against the dates of a file.

    A date counts against each order in which it does not exist. So does a step from one row to the next that is
    short in some other order, as it is at midnight, and jumps by a month or a year in this one.
    """

    def __init__(self) -> None:
        self._against = Counter(dict.fromkeys(ORDERS, 0))
        self._last: dict[str, int] = {}
        self._differing: set[frozenset[str]] = set()  # These pairs of orders have read some date differently.
        self.example = ""

    def add(self, text: str) -> None:
        times = {order: ms for order in ORDERS if (ms := time_or_none(text, order)) is not None}
        if not times:
            return
        steps = {order: abs(times[order] - self._last[order]) for order in times.keys() & self._last.keys()}
        self._against.update(order for order in ORDERS if order not in times)
        if steps and min(steps.values()) <= NEXT_READING_MS:
            self._against.update(order for order, step in steps.items() if step > 27 * UNITS_MS["days"])
        self._differing.update(
            frozenset((one, other)) for one in times for other in times if times[one] != times[other]
        )
        self._last, self.example = times, self.example or text

    def likeliest(self, is_whole: bool = False) -> list[str]:
        """Return the orders with the least against them.

        If the whole file has been seen, and they read every date alike, only the first is returned.
        """
        fewest = min(self._against.values())
        orders = [order for order in ORDERS if self._against[order] == fewest]
        return orders[:1] if is_whole and not any(pair.issubset(orders) for pair in self._differing) else orders


def compact_format(cells: Sequence[str]) -> str | None:
    """Return the format of dates that are written in digits alone, such as 202603131400, if all the cells are so."""
    time_format = COMPACT_FORMATS.get(len(cells[0])) if len(set(cells)) > 1 else None
    fits = (cell.isdigit() and len(cell) == len(cells[0]) and is_plausible_time(cell, time_format) for cell in cells)
    return time_format if time_format and all(fits) else None


def may_be_day_counts(cells: Iterable[str]) -> bool:
    return all(
        any(SPREADSHEET_DAYS[0] <= n < SPREADSHEET_DAYS[1] for n in values_by_mark(cell).values()) for cell in cells
    )


def are_day_counts(cells: list[str]) -> bool:
    """Say whether numbers are a spreadsheet's day counts, which have many decimals that come to whole seconds."""
    seconds = [min(values_by_mark(cell).values()) * 86_400 for cell in cells]
    is_long = any(len(re.split("[.,]", cell)[-1]) > 5 for cell in cells)
    return is_long and len(cells) > 2 and all(abs(each - round(each)) < 0.1 for each in seconds)
