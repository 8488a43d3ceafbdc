"""Numbers as devices write them in text."""

import re

NUMBER = re.compile(r"\s*[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
SWITCHES = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "open": 1.0, "closed": 0.0}
UNIT = re.compile(
    r"[^\d\s+-]{0,4}[°%µμ²³Ω].{0,8}|[a-z]\w{0,3}/\w{1,4}|deg ?[cf]?|[kmc]?(m|g|s|v|a|w|wh|va|varh?|hz|pa|bar|n|nm|l)"
    r"|[cfkh]|sec|min|rpm|pp[mb]|psi|lux|lx|dbm?|hpa|m3",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"([-+]?[0-9.,]*[0-9])( ?)(\D.{0,11})")


def without_unit(text: str) -> str:
    """`20.1 °C` is `20.1`. A whole number with one letter stuck to it, such as `3A`, is more often a name."""
    if (found := _QUANTITY.fullmatch(text)) and UNIT.fullmatch(unit := found[3]):
        is_name = found[1].isdigit() and not found[2] and len(unit) == 1 and unit.isalpha()
        return text if is_name else found[1]
    return text


def number_in(text: str) -> float | None:
    if NUMBER.fullmatch(number := without_unit(text := text.strip())):
        return float(number)
    return SWITCHES.get(text.lower())
