"""This module reads the start of a file twice: once to settle and check its plan, and then for its readings."""

from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from argand.readings.applying import Observer
from argand.readings.checks import PlanCheck
from argand.readings.columns import LabelColumns, Readings
from argand.readings.files.blocks import Block, Parts, Unpacker
from argand.readings.files.dates import DateOrder, are_day_counts, compact_format, may_be_day_counts
from argand.readings.files.errors import FileError, deferred_error
from argand.readings.files.lines import SAMPLE_LINES
from argand.readings.files.restarts import RestartCheck, opening_names
from argand.readings.files.settings import FileSettings
from argand.readings.files.sorting import ExternalSort
from argand.readings.mapping import FieldMapping
from argand.readings.plan import Plan, shell_quoted
from argand.readings.reading import Entry, Line, Reading, Rejected, quoted
from argand.readings.times import is_plausible_time

Records = Parts[int, Any]  # Each message or row of cells comes with its line.
HELD_RECORD_BYTES = 1000  # This is the memory that a record is assumed to take while it is held.


class RecordSource(NamedTuple):
    """These are the records of a file whose format has been recognised, with the means of reading them."""

    records: Records
    reader: Callable[..., FieldMapping]  # It takes the settings, and perhaps an observer.
    arrived: int | None  # This many records can be taken from a pipe without waiting. None means all of them.
    notes: list[str]


def check_and_read(
    found: RecordSource, settings: FileSettings, observe: Observer | None, can_wait: bool, warnings: list[str] | None
) -> tuple[FieldMapping, Parts[Line, Entry]]:
    """Check the plan on the first records, and return the mapping and the entries of the whole file.

    If the plan seems wrong, raise `FileError`, or add to the `warnings` if those are given.
    """
    can_wait |= found.arrived is None
    first, rest = _take(found.records, SAMPLE_LINES if can_wait else found.arrived or 0)
    sample = _try_out(found.reader, settings, first)
    if constant := sample.constant_time():
        settings = settings.model_copy(update={"ignore": (*settings.ignore, constant)})
        sample = _try_out(found.reader, settings, first)
    if not settings.time_format and (unread := sample.unread_times()):
        time_format, rest = _time_format(sample, unread, found.reader, settings, rest, can_wait)
        settings = settings.model_copy(update={"time_format": time_format})
        sample = _try_out(found.reader, settings, first) if time_format else sample
    if doubt := sample.doubt():
        if warnings is None:
            raise FileError(doubt)
        warnings.append(f"Warning: the file would be refused, because {doubt}.")

    def texts_in(line: int, record: Any) -> dict[str, str]:
        columns = _try_out(found.reader, settings, [(line, record)]).possible_keys()
        return {name: column[0] for name, column in columns.items()}

    first_names = opening_names(sample.possible_keys()) if warnings is None else {}
    mapping = found.reader(settings, observe=observe)
    return mapping, _rows(mapping, chain(first, rest), RestartCheck(first_names, texts_in) if first_names else None)


def _rows(mapping: FieldMapping, records: Records, restarts: RestartCheck | None = None) -> Parts[Line, Entry]:
    for part in records:
        if isinstance(part, tuple):
            line = Line(part[0])
            entries = mapping.entries(part[1], line)
            if restarts:
                restarts.follow([_time_of(entries)], part[:1], part[1:])
            for entry in entries:
                yield line, entry
            continue
        lines = list(map(Line, part.lines))
        found = mapping.entries_of_many(part.contents, LabelColumns.of(list(lines)))
        if restarts:
            times = found.labels.ts if isinstance(found, Readings) else list(map(_time_of, found))
            restarts.follow(times, part.lines, part.contents)
        if isinstance(found, Readings):
            yield Block(lines, found)
        else:
            yield from ((line, entry) for line, entries in zip(lines, found, strict=True) for entry in entries)


def _time_of(entries: Sequence[Entry]) -> int | None:
    return next((entry.ts for entry in entries if isinstance(entry, Reading)), None)


def _take(records: Records, count: int) -> tuple[list[tuple[int, Any]], Records]:
    """Return up to `count` records, and the rest. An error in the file is put off until the rest is read."""
    taken, singles = list[tuple[int, Any]](), Unpacker(records)
    try:
        taken.extend(islice(singles, count))
    except FileError as error:
        return taken, deferred_error(error)
    return taken, singles.rest()


def _try_out(reader: Callable[..., FieldMapping], settings: FileSettings, records: list[tuple[int, Any]]) -> PlanCheck:
    """Read some records as a trial, and return the sample that they make."""
    sample = PlanCheck(settings)
    for line, entry in Unpacker(_rows(reader(settings, observe=sample.add_fields), iter(records))):
        sample.add_entry(line, entry)
    return sample


def _time_format(
    sample: PlanCheck,
    unread: list[str],
    reader: Callable[..., FieldMapping],
    settings: FileSettings,
    rest: Records,
    can_wait: bool,
) -> tuple[str | None, Records]:
    """Return the time format that the times show, if they need one, and the records after the sample.

    If it `can_wait`, it reads on until the dates show their order, and holds the records that it has read meanwhile.
    """
    plan, order = next(plan for plan, _ in sample.records if plan.unread_time), DateOrder()
    name = plan.unread_time[0].name
    if compact := compact_format([text.split()[0] for text in unread]):
        if is_plausible_time(unread[0]):
            raise FileError(_in_doubt(name, unread[0], [compact, "epoch"]))
        return compact, rest
    if plan.unread_time[0].kind != "unread date":
        if may_be_day_counts(unread) and are_day_counts(unread):
            return "spreadsheet", rest
        if plan.time and may_be_day_counts(unread) and not all(text.removesuffix(".0").isdigit() for text in unread):
            raise FileError(_in_doubt(name, unread[0], ["spreadsheet", "epoch"]))
        return None, rest

    def weigh(plan: Plan, values: Sequence[Any]) -> bool:
        if text := PlanCheck.unread_time(plan, values):
            order.add(text)
        return True

    for text in unread:
        order.add(text)
    held, scout, count, is_whole = ExternalSort(), reader(settings, observe=weigh), 0, False
    while can_wait and len(order.likeliest()) > 1 and not is_whole:
        more, rest = _take(rest, SAMPLE_LINES)
        for number, record in more:
            scout.entries(record, Line(number))
        kept = [
            (place, number, each.detached() if isinstance(each, Rejected) else each)
            for place, (number, each) in enumerate(more, count)
        ]
        held.add(kept, HELD_RECORD_BYTES * len(more))
        count, is_whole = count + len(more), len(more) < SAMPLE_LINES
    if len(orders := order.likeliest(is_whole)) > 1:
        raise FileError(_in_doubt(name, order.example, orders))
    return orders[0], chain((item[1:] for run in held.runs() for item in run), rest)


def _in_doubt(name: str, example: str, formats: list[str]) -> str:
    remedy = f"give --time-format {' or '.join(formats)}, or --ignore {shell_quoted(name)}"
    return f"{quoted(name)} has {quoted(example)}, which cannot be read without guessing; {remedy}"
