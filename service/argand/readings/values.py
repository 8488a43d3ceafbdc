"""This module reads numbers that devices write as text, such as `61.5`, `20.1 °C` or `on`."""

import re

NUMBER = re.compile(r"\s*[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
BOOLEAN_WORDS = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "open": 1.0, "closed": 0.0}
UNIT = re.compile(
    r"[^\d\s+-]{0,4}[°%µμ²³Ω].{0,8}|[a-z]\w{0,3}/\w{1,4}|deg ?[cf]?|[kmc]?(m|g|s|v|a|w|wh|va|varh?|hz|pa|bar|n|nm|l)"
    r"|[cfkh]|sec|min|rpm|pp[mb]|psi|lux|lx|dbm?|hpa|m3",
    re.IGNORECASE,
)
PREFIXES = {"": 1.0, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3, "M": 1e6}
_QUANTITY = re.compile(r"([-+]?[0-9.,]*[0-9](?:e[-+][0-9]+)?)(\s?)(\D.{0,11})")


def without_unit(text: str) -> str:
    """Return `20.1` for `20.1 °C`. A whole number with one letter attached, such as `3A`, is left as a likely name."""
    if (found := _QUANTITY.fullmatch(text)) and UNIT.fullmatch(unit := found[3]):
        is_name = found[1].isdigit() and not found[2] and len(unit) == 1 and unit.isalpha()
        return text if is_name else found[1]
    return text


def unit_of(text: str) -> str:
    return "" if NUMBER.fullmatch(text) else text.strip().removeprefix(without_unit(text.strip())).strip()


def conversion(unit: str, to: str) -> float:
    """Return the factor from one prefix of a unit to another, as from kW to W. It is 1 for any other two units."""
    if unit == to or re.match(r".?m[²³3]", to):  # In an area or a volume, the prefix is not a plain factor.
        return 1.0
    for base in (to, to[1:]):
        sizes = [PREFIXES.get(each.removesuffix(base)) for each in (unit, to) if base and each.endswith(base)]
        if len(sizes) == 2 and sizes[0] and sizes[1]:
            return sizes[0] / sizes[1]
    return 1.0


def number_in(text: str) -> float | None:
    """Return the number that a text holds, without its unit, or 1 or 0 for a word such as `on` or `off`."""
    if NUMBER.fullmatch(text):
        return float(text.strip())
    text = text.strip()
    if NUMBER.fullmatch(number := without_unit(text)):
        return float(number)
    return BOOLEAN_WORDS.get(text.lower())
