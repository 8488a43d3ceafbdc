"""This module puts a file in time order if it is grouped by machine or by sensor, or has its newest row first."""

from dataclasses import dataclass
from itertools import chain, islice

from argand.readings.files.blocks import Parts, Unpacker
from argand.readings.files.errors import FileError, deferred_error
from argand.readings.files.held_rows import HeldRows, Row
from argand.readings.files.survey import Arrangement, MachineSurvey, SensorSurvey
from argand.readings.reading import Entry, Line, Reading

CHUNK_ROWS = 1000  # The survey is asked for its verdict after each chunk.
REMEDY = "give them as a file, and not through a pipe, to have them sorted."

EntryParts = Parts[Line, Entry]  # Each entry comes with its line.


@dataclass(frozen=True)
class Ordering:
    """It says what was done with a file's rows before the first was handed on."""

    count: int | None = None  # This is the number of rows, if all had to be read.
    sorted_from: Arrangement | None = None  # This says how the rows were arranged, if they were sorted.


def in_time_order(parts: EntryParts, notes: list[str]) -> tuple[EntryParts, Ordering]:
    """Return a file's rows, sorted if need be. They are held back until they show that they are in order, or end."""
    rows, held, survey, failure = Unpacker(parts), HeldRows(), None, None
    while True:
        chunk: list[Row] = []
        try:
            chunk.extend(islice(rows, CHUNK_ROWS))
        except FileError as error:
            failure = error
        held.add(chunk)
        if survey := survey or next(filter(None, map(_survey_for, chunk)), None):
            for line, entry in chunk:
                survey.follow(line, entry)
        if failure or not chunk:
            break
        if survey and survey.is_in_order():
            return chain(held.in_file_order(), rows.rest()), Ordering()
    if arrangement := survey.finish() if survey else None:
        notes.append(f"Sorted by time, as its rows were {arrangement}.")
    ordered = held.by_time() if arrangement else held.in_file_order()
    return chain(ordered, deferred_error(failure)), Ordering(held.count, arrangement)


def for_preview(parts: EntryParts, notes: list[str]) -> EntryParts:
    """Yield a file's rows for a preview. They are sorted only if each has one sensor, as rounds depend on the order."""
    for row in (rows := Unpacker(parts)):
        if survey := _survey_for(row):
            parts = chain([row], rows.rest())
            yield from in_time_order(parts, notes)[0] if isinstance(survey, SensorSurvey) else parts
            return
        yield row


def warning_if_unsorted(parts: EntryParts, notes: list[str]) -> EntryParts:
    """Yield a pipe's rows at once, because it may never end, and add a warning if a file of them would be sorted."""
    rows, survey = Unpacker(parts), None
    for count, row in enumerate(rows, 1):
        yield row
        if survey := survey or _survey_for(row):
            survey.follow(*row)
            if count % CHUNK_ROWS == 0 and survey.is_in_order():
                yield from rows.rest()
                return
    if isinstance(survey, SensorSurvey) and survey.goes_back_at:
        notes.append(
            f"Warning: the time goes back on {survey.goes_back_at}, where another sensor begins. Rows that are grouped "
            f"by sensor do not make true vectors; {REMEDY}"
        )
    elif survey and (arrangement := survey.finish()):
        notes.append(
            f"Warning: the rows are {arrangement}, so they go back in time and the results mean little; {REMEDY}"
        )


def _survey_for(row: Row) -> MachineSurvey | None:
    """Return the survey that suits a file whose first reading is this row, or None if the row is not a reading."""
    if not isinstance(entry := row[1], Reading):
        return None
    return SensorSurvey() if entry.is_partial and not entry.ends_round else MachineSurvey()
