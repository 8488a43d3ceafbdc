"""This module runs the machines' clocks, and gives the evidence of those that fall silent or come back."""

from collections.abc import Iterator

from msgspec import to_builtins

from argand.engine.clocks import Clocks
from argand.engine.interventions import Intervention
from argand.engine.kinds import ESTABLISHED_READINGS
from argand.engine.mapper import Mapper
from argand.engine.notices import Notice
from argand.engine.output import Output
from argand.machines.alerts import Subject
from argand.machines.feed import AWAITED, BACK, GIVEN_UP, HEARD, RESTING
from argand.machines.incidents import Evidence, Moment, Signal
from argand.machines.table import Key
from argand.model.novelty.verdicts import WARMING
from argand.model.ticks import Ticks
from argand.readings.batch import Batch
from argand.readings.reading import Rejected, Source
from argand.readings.times import iso_time, span_text


def run_clocks(
    clocks: Clocks, batch: Batch, targets: list[Mapper | Rejected], ticks: Ticks, output: Output
) -> Iterator[slice]:
    """Write the ticks, and cut the batch into parts, each to be mapped before the next is asked for.

    Silences begin and end between parts.
    """
    rows, start = clocks.rows_of(batch, targets), 0
    while start < len(batch):
        last = clocks.feed.step(rows, batch, ticks, start)
        yield slice(start, last + 1)
        start = last + 1
        if last < len(batch):
            _report_news(clocks, batch.times_ms[last], batch.sources[last], output)


def pass_time(clocks: Clocks, ran_ms: float, now_ms: float, output: Output) -> None:
    clocks.feed.pass_time(ran_ms, now_ms)
    _report_news(clocks, now_ms, None, output)


def mute_silence(clocks: Clocks, mapper: Mapper, key: Key, until_ms: float) -> None:
    if (row := clocks.row(mapper, key)) is not None:
        clocks.feed.machines.array["muted_until_ms"][row] = until_ms
        if not _is_silent(mapper, key):
            clocks.feed.expect(row, HEARD)


def _report_news(clocks: Clocks, now_ms: float, source: Source | None, output: Output) -> None:
    """Report the feed's outage, if there was one, and each machine that has become overdue or has come back."""
    feed, owners = clocks.feed, clocks.owners
    if outage := feed.take_outage():
        length, began = span_text(outage.ended_ms - outage.began_ms), iso_time(outage.began_ms)
        span_ms = range(int(outage.began_ms) + 1, int(outage.ended_ms))
        output.notices.append(Notice("feed_outage", f"no machine reported for {length}, from {began}", span_ms))
    # A restore may change the order of the rows.
    for row in sorted(feed.news(), key=lambda row: (owners[row][0].id, repr(owners[row][1]))):
        output.changed_maps.add(owners[row][0].name)
        if feed.machines.array["stage"][row] == BACK:
            _report_return(clocks, row, Moment(int(now_ms), to_builtins(source)), output)
        else:  # The time is the machine's own, since `now_ms` may come from a wrong clock.
            moment = Moment(int(feed.now_ms(row)), to_builtins(source))
            feed.expect(row, _report_overdue(clocks, row, moment, output))


def _report_return(clocks: Clocks, row: int, moment: Moment, output: Output) -> None:
    """End a machine's silence on all of its maps, since it has reported on one."""
    (mapper, key), is_back = clocks.owners[row], Evidence(Signal.ENDED, "silent", resolution="recovered")
    clocks.feed.expect(row, HEARD)
    for each, its_row in clocks.rows_of_machine(mapper, key).items():
        if each.fleet.report(key, is_back, moment, output) and its_row != row:
            clocks.feed.wake(its_row, moment.ts or 0)


def _report_overdue(clocks: Clocks, row: int, moment: Moment, output: Output) -> int:
    """Act on a machine that is overdue on one map, and return its next stage there."""
    (mapper, key), machines = clocks.owners[row], clocks.feed.machines.array
    fleet, last_ms = mapper.fleet, float(machines["time_ms"][row])
    if machines["stage"][row] == GIVEN_UP:
        Intervention(fleet, moment.ts, output).give_up(key, "persisted")
        return RESTING
    planned = [mute for mute in fleet.mutes.of(key) if mute.sensor is None and mute.covers(clocks.feed.now_ms(row))]
    if planned and machines["muted_until_ms"][row] < planned[0].until_ms:
        machines["muted_until_ms"][row] = planned[0].until_ms
        return HEARD
    is_warming = fleet.describe(key).status == WARMING
    others = {each: other for each, other in clocks.rows_of_machine(mapper, key).items() if other != row}
    halfway_ms = (last_ms + clocks.feed.now_ms(row)) / 2
    if any(machines["time_ms"][other] > halfway_ms for other in others.values()):  # It goes on, with other sensors.
        is_expected = machines["sightings"][row] >= ESTABLISHED_READINGS and not is_warming
        if is_expected and (evidence := fleet.missing.mark_all_missing(fleet.row_to_change(key))):
            fleet.report(key, evidence, moment, output)
        return AWAITED
    if not is_warming and not any(_is_silent(each, key) for each in others):
        fleet.report(key, Evidence(Signal.FOUND, "silent", since=int(last_ms)), moment, output)
        for other in others.values():
            if machines["stage"][other] == HEARD:
                machines["stage"][other] = RESTING
    return RESTING


def _is_silent(mapper: Mapper, key: Key) -> bool:
    return Subject(key, "silent") in mapper.fleet.incidents.current
