"""This module keeps each sensor in the first unit that it came in, since dashboards go from 950 W to 1.1 kW."""

from array import array

from msgspec.structs import replace

from argand.model.settings import MAX_FEATURES
from argand.readings.reading import Entry, Reading
from argand.readings.values import conversion


def in_first_units(first_units: dict[str, str], entry: Entry) -> Entry:
    if not (isinstance(entry, Reading) and entry.units) or entry.layout.is_complex:
        return entry
    values = array("d", entry.values)
    for place, name in enumerate(entry.layout.names or ()):
        if (unit := entry.units.get(name)) and (name in first_units or len(first_units) < MAX_FEATURES):
            values[place] *= conversion(unit, first_units.setdefault(name, unit))
    return replace(entry, values=values, units=None)
