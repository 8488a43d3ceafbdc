"""This module finds the sensors to blame for an incident, and what they should have read."""

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Floats
from argand.model.novelty.signatures import WORSE, Example
from argand.model.novelty.state import DEVIATION, IN_FORCE, LARGEST, LEVEL, RUN, SHIFT, Record
from argand.model.novelty.tracker import Tracker
from argand.model.novelty.verdicts import Finding, Symptom

# Each statistic before DEVIATION has the symptom at its index.
SYMPTOMS: tuple[Symptom, ...] = ("value", "lasting", "stuck", "routine", "routine", "jump", "unsteady")
MOST_NAMED_AT_ONCE = 8
MOVED = 3.0  # A sensor has just moved if it lies so many standard deviations from its recent level.


def latest_values(sensors: Record) -> NDArray[np.float64]:
    return np.where(sensors["is_known"], sensors["last"], np.nan)


def noise_of(baseline: Record) -> Floats:
    """Return each sensor's standard deviation about its prototypes."""
    return np.asarray(np.sqrt(baseline["pooled_variance"] + baseline["added_variance"]))


def strangenesses(sensors: Record) -> Floats:
    """Return the strangeness of each statistic of each sensor."""
    return np.asarray(abs(sensors["statistics"] - sensors["centres"]) * sensors["scales"]).clip(max=LARGEST)


def are_stuck(sensors: Record) -> Floats:
    """Say which sensors look stuck. The test is lenient, as one may break a relation before its run alarms."""
    run, record = sensors["statistics"][:, RUN], sensors["highs"][:, RUN]
    return np.asarray((run * sensors["scales"][:, RUN] > 0.1) & (run >= 4 + 2 * record))


def examine(tracker: Tracker, row: int, values: Floats, left_out: list[int]) -> tuple[Floats, Record]:
    """Judge each value given the sensors that are not left out. Return its strangeness and its ASSESSMENT record."""
    tracker.probe(row, values, left_out)
    assessed = tracker.scratch.work.copy()
    return np.minimum(np.nan_to_num(assessed["strangeness"]) * weights(tracker, row), LARGEST), assessed


def weights(tracker: Tracker, row: int) -> Floats:
    """Return the factor on each sensor's strangeness, which is zero for one that is not judged."""
    sensors = tracker[row].sensors
    is_judged = sensors["is_known"] & ~tracker.scratch.work["is_context"] & (sensors["allowance"] < LARGEST)
    return np.asarray(tracker.config["gain"] * is_judged / (1 + sensors["allowance"]))


def blame(tracker: Tracker, row: int, values: Floats) -> tuple[list[int], Floats]:
    """Return the sensors without which the values would be normal, and each sensor's strangeness without them.

    Either end of a broken relation would do. So a sensor that is strange by itself is named first, and then those that
    have just moved, unless far fewer of the others would explain the values.
    """
    sensors, weight = tracker[row].sensors, weights(tracker, row)
    by_statistic = strangenesses(sensors) * weight[:, None]
    alone = np.maximum(by_statistic[:, :DEVIATION].max(axis=1), are_stuck(sensors) * weight)
    certain = [j for j in np.argsort(-alone)[:MOST_NAMED_AT_ONCE].tolist() if alone[j] >= 1]
    noise = noise_of(tracker[row].baselines[IN_FORCE])
    moves = np.nan_to_num(abs(values - sensors["smoothed"]) / noise) * (weight > 0)
    named = _isolate(tracker, row, values, certain, moves)
    if len(named) > WORSE and WORSE * len(fewest := _isolate(tracker, row, values, certain, 0 * moves)) < len(named):
        named = fewest
    strangeness, assessed = examine(tracker, row, values, named)
    strangeness = np.maximum(strangeness, alone)
    named = [j for j in named if strangeness[j] >= 1] or [_most_shifted(sensors, by_statistic)]
    partners = (j + int(assessed["partner"][j]) for j in named)
    return list(dict.fromkeys([*named, *partners])), strangeness.clip(1, LARGEST)


def _isolate(tracker: Tracker, row: int, values: Floats, certain: list[int], moves: Floats) -> list[int]:
    """Leave sensors out greedily until the rest are normal, put back each that need not have gone, and return them."""

    def rest(left_out: list[int]) -> Floats:
        strangeness = examine(tracker, row, values, left_out)[0]
        strangeness[left_out] = 0
        return strangeness

    named, moves = list(certain), moves.copy()
    while len(named) < MOST_NAMED_AT_ONCE and (strangeness := rest(named)).max() >= 1:
        moves[named] = 0
        named.append(int(moves.argmax() if moves.max() >= MOVED else strangeness.argmax()))
    for j in named[len(certain) :]:  # At a change of mode, sound sensors have just moved too.
        others = [each for each in named if each != j]
        if others and rest(others).max() < 1:
            named = others
    return named


def _most_shifted(sensors: Record, by_statistic: Floats) -> int:
    """Return the sensor with the largest shift among those nearly the strangest, for a fault too faint to isolate."""
    strangeness = by_statistic.max(axis=1)
    return int((abs(sensors["statistics"][:, SHIFT]) * (2 * strangeness >= strangeness.max())).argmax())


def other_end(tracker: Tracker, row: int, named: int, values: Floats) -> list[Finding]:
    """Return the other end of a broken relation, if any: a sensor that explains the values as well as `named`."""
    strangeness = examine(tracker, row, values, [])[0]
    strangeness[named] = 0
    other = int(strangeness.argmax())
    if strangeness[other] < 1:
        return []
    strangeness, assessed = examine(tracker, row, values, [other])
    if np.delete(strangeness, other).max() >= 1 or assessed["partner"][other]:
        return []
    value, usual = float(values[other]), float(assessed["usual"][other])
    return [Finding(other, value, usual, value, usual)]


def records_of(sensors: Record) -> Floats:
    return np.stack([sensors["lows"], sensors["highs"]], axis=1)


def example_of(tracker: Tracker, row: int) -> Example:
    """Return the open incident as an example."""
    it = tracker[row]
    signature, values = it.sensors["signature"].copy(), it.sensors["worst"].copy()
    named, readings = np.flatnonzero(signature.any(axis=1)).tolist(), it.machine["seen"] - it.machine["opened_at"] + 1
    usual = np.where(signature.any(axis=1), examine(tracker, row, values, named)[1]["usual"], values)
    return Example(signature, int(readings), values, usual, records_of(it.sensors))


def note_symptoms(sensors: Record) -> None:
    """Record the statistic for which each sensor that is news was named. A strange value outranks how it moves."""
    by_statistic, is_news = strangenesses(sensors)[:, :DEVIATION], sensors["is_news"]
    is_by_value = (by_statistic[:, LEVEL] >= 1) | (by_statistic.max(axis=1) < 1) | (sensors["own_strangeness"] >= 1)
    sensors["symptom"][is_news] = np.where(is_by_value, LEVEL, by_statistic.argmax(axis=1))[is_news]
    sensors["symptom"][are_stuck(sensors)] = RUN


def findings(tracker: Tracker, row: int, is_last: bool) -> list[Finding]:
    """Describe the named sensors, with the leading one first. The last event also has those whose fault has passed."""
    it = tracker[row]
    note_symptoms(it.sensors)
    sensors, worst = it.sensors, it.sensors["signature"].max(axis=1)
    _, assessed = examine(tracker, row, latest_values(it.sensors), np.flatnonzero(sensors["is_named"]).tolist())
    expected = np.where(np.isnan(assessed["usual"]), sensors["usual_at_peak"], assessed["usual"])
    table = np.column_stack([sensors["last"], expected, sensors["peak"], sensors["usual_at_peak"]]).tolist()
    is_told = worst > 0 if is_last else sensors["is_named"] & ((sensors["quiet_readings"] == 0) | sensors["is_news"])
    leading = it.machine["leading_sensor"]
    is_told[leading] = True
    found = []
    for j in sorted(np.flatnonzero(is_told).tolist(), key=lambda j: (j != leading, -worst[j])):
        offset = int(assessed["partner"][j])
        partner = tuple(table[j + offset]) if offset else None
        (value, now, peak, usual), symptom = table[j], SYMPTOMS[sensors["symptom"][j] % len(SYMPTOMS)]
        found.append(Finding(j, value, now, peak, usual, symptom, bool(sensors["is_news"][j]), partner))
    return found
