"""This module turns a sample's profile into warnings and suggested options, which `peek` and `map` both print."""

import shlex

from argand.preview.sample_profile import SampleProfile
from argand.readings.reading import quoted

# A suggested --window spans this many cycles, and at least this many readings.
CYCLES_IN_WINDOW, SHORTEST_WINDOW = 3, 50


def advice(sample: SampleProfile, has_window: bool = False) -> list[str]:
    lines = [
        f"Warning: the feature {quoted(name)} {why}; --ignore {_argument(name)} leaves it out."
        for name, why in sample.feature_warnings().items()
    ]
    lines += [
        f"Warning: no reading has a key. If {quoted(name)} names the machine, add --key {_argument(name)}."
        for name in sample.possible_keys()
    ]
    lines += [
        f"Warning: {quoted(name)} is left out as text. If it is a decimal from Debezium, set "
        "decimal.handling.mode=double in the connector."
        for name in sample.possible_decimals()
    ]
    if not has_window and (periods := sample.periods()):
        name = max(periods, key=periods.__getitem__)
        lines.append(
            f"The feature {quoted(name)} oscillates, with a cycle of about {periods[name]} readings. To map how it "
            f"moves and not where it is, add --window {max(CYCLES_IN_WINDOW * periods[name], SHORTEST_WINDOW)}."
        )
    return lines


def _argument(name: str) -> str:
    return shlex.quote(name) if name.isprintable() else repr(name)
