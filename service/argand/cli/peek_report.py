"""This module formats what `argand peek` has found in a sample, as text for a terminal."""

import shlex
from collections import Counter
from collections.abc import Iterable

from argand.preview.advice import advice
from argand.preview.sample_profile import MAX_TEXTS, FieldSummary, SampleProfile
from argand.readings.reading import Source, listed, quoted
from argand.readings.times import iso_time

MAX_FIELDS_SHOWN = 100
MAX_VALUES_SHOWN = 3
MAX_KEYS_SHOWN = 10
MAX_REASONS_SHOWN = 3
MAX_NAME_WIDTH = 60


def report(sample: SampleProfile, heading: list[str], command: list[str] | None) -> str:
    sections = [
        heading,
        _table("FIELD", sample.fields),
        _table("SENSOR", sample.sensors),
        [*_keys(sample.keys), *_times(sample.times), *_outcomes(sample)],
        advice(sample),
        ["To map it:", f"  {shlex.join(command)}"] if command else [],
    ]
    return "\n\n".join("\n".join(map(_escaped, section)) for section in sections if section)


def _escaped(text: str) -> str:
    """Escape what is not printable, so that the data cannot send control codes to the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _table(title: str, fields: dict[str, FieldSummary]) -> list[str]:
    if not fields:
        return []
    rows = [(title, "TYPE", "ROLE", "KNOWN", "RANGE")]
    for name, summary in list(fields.items())[:MAX_FIELDS_SHOWN]:
        shown = _escaped(name if len(name) <= MAX_NAME_WIDTH else name[: MAX_NAME_WIDTH - 3] + "...")
        types = ", ".join(kind for kind, _ in summary.types.most_common()) or "empty"
        rows.append((shown, types, summary.role, f"{summary.types.total():,}", _range(summary)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines + ([f"and {len(fields) - MAX_FIELDS_SHOWN:,} more"] if len(fields) > MAX_FIELDS_SHOWN else [])


def _range(summary: FieldSummary) -> str:
    parts = []
    if summary.low <= summary.high:
        parts.append(" to ".join(dict.fromkeys(map(_number, (summary.low, summary.high)))))
    if texts := summary.texts:
        shown = 1 if summary.role in ("time", "id") else MAX_VALUES_SHOWN
        common = ", ".join(quoted(text) for text, _ in texts.most_common(shown))
        more = "many more" if len(texts) >= MAX_TEXTS else f"{len(texts) - shown:,} more"
        parts.append(common if len(texts) <= shown else f"{common} and {more}")
    return "; ".join(parts)


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"


def _keys(keys: Counter[str | None]) -> list[str]:
    named = [f"{quoted(key)} ({count:,})" for key, count in keys.most_common() if key is not None]
    if not named:
        return ["Keys: none."] if keys else []
    more = f" and {len(named) - MAX_KEYS_SHOWN:,} more" if len(named) > MAX_KEYS_SHOWN else ""
    keyless = f"; {keys[None]:,} readings have none" if keys[None] else ""
    return [f"Keys ({len(named):,}): {', '.join(named[:MAX_KEYS_SHOWN])}{more}{keyless}."]


def _times(times: list[int]) -> list[str]:
    return [f"Times: {iso_time(min(times))} to {iso_time(max(times))}."] if times else []


def _outcomes(sample: SampleProfile) -> Iterable[str]:
    rejected = sum(map(len, sample.rejections.values()))
    yield f"Would map {sample.mapped:,} readings and reject {rejected:,}."
    for kind, cases in sample.rejections.items():
        yield f"  {len(cases):,} as {kind}:"
        first_places: dict[str, Source] = {}
        for source, rejection in cases:
            first_places.setdefault(rejection.reason, source)
        for reason, source in list(first_places.items())[:MAX_REASONS_SHOWN]:
            yield f"    {source}: {reason}"
    if sample.skipped:
        yield f"{sample.skipped:,} give no reading of their own: they are part of a vector, or have nothing to map."
    if unused := sample.unused_features():
        yield f"Too rare in this sample to join a map: {listed(unused)}."
