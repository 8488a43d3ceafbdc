"""This module turns what a monitor has found into the reasons and the summary of an alert."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from argand.machines.alerts import Alert, Reason
from argand.machines.frame import Sensors
from argand.model.novelty.protocol import Finding, MachineSnapshot
from argand.readings.reading import MAX_TEXT_LENGTH
from argand.readings.times import iso_time, span_text

MAX_REASONS = 3  # An alert may name as many sensors again that are new since its last event.

Names = tuple[str, ...]


def explain(alert: Alert, stuck: Names, findings: Sequence[Finding], sensors: Sensors) -> tuple[Alert, Names]:
    """Return the alert with new reasons, and those of their sensors that are stuck. No findings change nothing."""
    if alert.kind == "silent":
        return replace(alert, summary=_silence_summary(alert)), ()
    if not findings:
        return alert, stuck
    news = [each for each in findings if each.is_news][:MAX_REASONS]
    told = [each for place, each in enumerate(findings) if place < MAX_REASONS or each in news]
    reasons = tuple(
        Reason(sensors.names[each.sensor][:MAX_TEXT_LENGTH], each.value, each.usual, each.peak) for each in told
    )
    stuck = tuple(reason.sensor for reason, each in zip(reasons, told, strict=True) if each.is_stuck)
    if alert.kind == "missing":
        texts = [reason.absence_text(is_back=alert.resolution == "recovered") for reason in reasons]
        if len(findings) > len(told):
            texts.append(f"and {len(findings) - len(told)} more")
    else:
        texts = [reason.text(reason.sensor in stuck, reason.sensor in sensors.totals) for reason in reasons]
    return replace(alert, reasons=reasons, summary="; ".join(texts)), stuck


def as_now(alert: Alert, stuck: Names, machine: MachineSnapshot, sensors: Sensors) -> Alert:
    """Return an open alert with its sensors' latest values, in the place of those at its last event."""
    findings = []
    for place, reason in enumerate(alert.reasons):
        j = sensors.names.index(reason.sensor) if reason.sensor in sensors.names else None
        if j is None or alert.kind == "missing" or not math.isfinite(machine.values[j] - machine.usual[j]):
            return alert
        value, usual = float(machine.values[j]), float(machine.usual[j])
        peak = value if abs(value - usual) > abs(reason.peak - usual) else reason.peak
        is_stuck = value == reason.value and reason.sensor in stuck
        if place == 0 or is_stuck or machine.strangeness[j] >= 1:
            findings.append(Finding(j, value, usual, peak, is_stuck, is_news=place >= MAX_REASONS))
    return explain(alert, stuck, findings, sensors)[0]


def _silence_summary(alert: Alert) -> str:
    if alert.since is None or alert.ts is None:
        return alert.summary
    if alert.resolution == "recovered":
        return f"reports again after {span_text(max(alert.ts - alert.since, 0))}"
    return f"no reading since {iso_time(alert.since)}"
