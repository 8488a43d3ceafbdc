"""This module spots features that are probably not measurements, such as counters and labels."""

import re
from collections.abc import Sequence
from itertools import pairwise

MIN_ROWS_TO_JUDGE = 10
_LABEL_NAME = re.compile(r"(.*[ _.])?(label|class|target|category|anomaly|changepoint|fault)", re.IGNORECASE)


def feature_warning(name: str, numbers: Sequence[float], is_last: bool) -> str | None:
    """Return why a feature does not look like a measurement, or None if it does.

    `numbers` are one machine's values, in order. A few small integers count as a label only in the last column, which
    is where data sets tend to put one.
    """
    if _LABEL_NAME.fullmatch(name):
        return "looks like a label"
    if len(numbers) < MIN_ROWS_TO_JUDGE:
        return None
    distinct = set(numbers)
    if len(distinct) * 2 > len(numbers) and all(before <= after for before, after in pairwise(numbers)):
        return "only rises, like a counter, and may be learned by its rate"
    if is_last and len(distinct) * 4 < len(numbers) and distinct <= set(range(-1, 11)):
        return "looks like a label"
    return None
