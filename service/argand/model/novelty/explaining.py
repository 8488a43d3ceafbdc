"""Which sensors to blame for an incident, and what they should have read."""

import numpy as np
from numpy.typing import NDArray

from argand.model.novelty.evidence import MILD
from argand.model.novelty.protocol import Finding
from argand.model.novelty.scores import LIVELY
from argand.model.novelty.state import ALL_SENSORS, ALTERNATIVE, IN_FORCE, JUMP, NAMED, NEWLY_NAMED, NOT_NAMED
from argand.model.novelty.tracker import Tracker

CANDIDATES = 3  # by strangeness, and as many again by how suddenly they moved
MOST_NAMED_AT_ONCE = 8
SHORTEST_FROZEN = 4  # repeats


def latest_values(tracker: Tracker, row: int) -> NDArray[np.float64]:
    stats = tracker.fleet.stats[row, :-1]
    return np.where(stats["is_known"], stats["last"], np.nan)


def named_sensors(tracker: Tracker, row: int) -> NDArray[np.intp]:
    return np.flatnonzero(np.isin(tracker.fleet.stats[row, :-1]["named"], (NAMED, NEWLY_NAMED)))


def are_frozen(tracker: Tracker, row: int) -> NDArray[np.bool_]:
    """A frozen sensor may break a relation before its run is long enough to alarm by itself."""
    stats, baseline = tracker.fleet.stats[row, :-1], tracker.fleet.baselines[row, IN_FORCE]
    is_inside = (baseline["low"] < stats["last"]) & (stats["last"] < baseline["high"])
    is_lively = baseline["steps"] >= LIVELY * baseline["readings"]
    return np.asarray(is_inside & is_lively & (stats["run"] >= SHORTEST_FROZEN + 2 * baseline["longest_run"]))


def blame(tracker: Tracker, row: int) -> None:
    """Name the fewest sensors without which the latest reading would be normal.

    Either end of a broken relation would do. The one that froze or moved is named, and the other is an alternative.
    """
    stats, values = tracker.fleet.stats[row, :-1], latest_values(tracker, row)
    strangeness = np.where(stats["is_known"], stats["strangeness"], -1)
    suddenness = tracker.fleet.trends[row, ALL_SENSORS, :-1]["last_jump"] / stats["limits"][:, JUMP]
    stats["named"], named = NOT_NAMED, [int(strangeness.argmax())]
    if tracker.probe(row, values)[0] >= 1:
        leaders = np.argsort([-strangeness, -suddenness], kind="stable")[:, :CANDIDATES]
        enough = [j for j in np.unique(leaders).tolist() if tracker.probe(row, values, [j])[0] < 1]
        if enough:
            stats["named"][enough] = ALTERNATIVE
            is_frozen = are_frozen(tracker, row)
            named = [max(enough, key=lambda j: (is_frozen[j], max(suddenness[j], 1), strangeness[j]))]
    while len(named) < MOST_NAMED_AT_ONCE:
        tracker.probe(row, values, named)
        rest = (tracker.work["momentary"] * tracker.work["takes_part"])[:-1]
        if rest.max() * tracker.config["gain"][0] < 1:
            break
        named.append(int(rest.argmax()))
    stats["named"][named] = NEWLY_NAMED
    tracker.fleet.machines["leading_sensor"][row] = named[0]


def examine(tracker: Tracker, row: int) -> NDArray[np.void]:
    """Assess the latest reading, with each sensor set against those that are not to blame."""
    values, stats = latest_values(tracker, row), tracker.fleet.stats[row, :-1]
    tracker.work["usual"], tracker.work["momentary"], tracker.work["strangeness"] = np.nan, 0.0, 0.0
    tracker.probe(row, values, named_sensors(tracker, row))
    assessed = tracker.work[:-1].copy()
    for j in np.flatnonzero(stats["named"] == ALTERNATIVE).tolist():
        tracker.probe(row, values, [j])
        assessed[j] = tracker.work[j]
    return assessed


def are_cleared(tracker: Tracker, row: int, assessed: NDArray[np.void]) -> NDArray[np.bool_]:
    """The sensors that joined an incident and read normally now. They stay left out, but are not blamed."""
    stats = tracker.fleet.stats[row, :-1]
    is_normal = (stats["quiet"] > 0) & (tracker.config["gain"] * assessed["momentary"] < 1)
    is_cleared = is_normal & ((stats["named"] == NAMED) | (stats["announced"] < MILD))
    is_cleared[tracker.fleet.machines["leading_sensor"][row]] = False
    return np.asarray(is_cleared)


def findings(tracker: Tracker, row: int, is_last: bool = False) -> list[Finding]:
    """Describe the sensors to blame, the strangest first, and note that they have been announced."""
    stats, assessed = tracker.fleet.stats[row, :-1], examine(tracker, row)
    gain, leading = tracker.config["gain"][0], tracker.fleet.machines["leading_sensor"][row]
    strangeness = gain * np.maximum(assessed["momentary"], assessed["strangeness"])
    # A slight fault shows in the trends, and not in one reading.
    strangeness = np.where(strangeness >= 1, strangeness, np.minimum(stats["strangeness"], 1))
    is_named, is_news = np.isin(stats["named"], (NAMED, NEWLY_NAMED)), stats["named"] == NEWLY_NAMED
    values, usual = stats["last"], assessed["usual"]
    partners = np.arange(len(stats)) + tracker.work["partner"][:-1]
    further = abs(values - usual) - abs(stats["peak"] - usual)
    peaks = np.where(further + further[partners] > 0, values, stats["peak"])
    # The last event sums up, so it names what was clearly at fault even though that has passed.
    is_untold = are_cleared(tracker, row, assessed) & ~(is_last & (stats["announced"] >= MILD))
    told = np.flatnonzero((stats["named"] != NOT_NAMED) & ~is_untold & np.isfinite(usual)).tolist()
    told.sort(key=lambda j: (not is_named[j], -strangeness[j], j != leading))
    stats["named"][is_named] = NAMED
    columns = (values, usual, peaks, are_frozen(tracker, row), is_news)
    others = {j: (values[k].item(), usual[k].item(), peaks[k].item()) for j in told if (k := partners[j]) != j}
    return [Finding._make([j, *(column[j].item() for column in columns), others.get(j)]) for j in told]
