"""This module turns what a monitor has found into the reasons and the summary of an alert."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from argand.machines.alerts import Alert, Reason
from argand.machines.frame import Sensors
from argand.model.novelty.verdicts import Finding, MachineSnapshot
from argand.readings.reading import MAX_TEXT_LENGTH
from argand.readings.times import iso_time, span_text

MAX_REASONS = 3  # An alert names this many sensors, and up to as many more that are new since its last event.


def explain(alert: Alert, findings: Sequence[Finding], sensors: Sensors) -> Alert:
    """Return the alert with the reasons and the summary that the findings give. With no findings it keeps its own."""
    if alert.kind == "silent":
        return replace(alert, summary=_silence_summary(alert))
    if not findings:
        return alert
    news = [each for each in findings if each.is_news][:MAX_REASONS]
    named = [each for place, each in enumerate(findings) if place < MAX_REASONS or each in news]
    reasons = tuple(_reason(each, sensors) for each in named)
    if alert.kind == "missing":
        texts = [reason.absence_text(is_back=alert.resolution == "recovered") for reason in reasons]
        if len(findings) > len(named):
            texts.append(f"and {len(findings) - len(named)} more")
    else:
        texts = [reason.text(is_rate=reason.sensor in sensors.totals) for reason in reasons]
    return replace(alert, reasons=reasons, summary="; ".join(texts))


def with_latest_values(alert: Alert, machine: MachineSnapshot, sensors: Sensors) -> Alert:
    """Return an open alert with its sensors' latest values, in the place of those at its last event."""
    findings = []
    for place, reason in enumerate(alert.reasons):
        j = sensors.names.index(reason.sensor) if reason.sensor in sensors.names else None
        if j is None or alert.kind == "missing" or not math.isfinite(machine.values[j] - machine.usual[j]):
            return alert
        value, expected = float(machine.values[j]), float(machine.usual[j])
        is_worst = abs(value - expected) > abs(reason.peak - reason.usual)
        peak, usual = (value, expected) if is_worst and reason.symptom == "value" else (reason.peak, reason.usual)
        if place == 0 or reason.symptom != "value" or machine.strangeness[j] >= 1:
            findings.append(Finding(j, value, expected, peak, usual, reason.symptom, is_news=place >= MAX_REASONS))
    return explain(alert, findings, sensors)


def _reason(finding: Finding, sensors: Sensors) -> Reason:
    name = sensors.names[finding.sensor][:MAX_TEXT_LENGTH]
    return Reason(name, finding.value, finding.usual, finding.peak, finding.expected, finding.symptom)


def _silence_summary(alert: Alert) -> str:
    if alert.since is None or alert.ts is None:
        return alert.summary
    if alert.resolution == "recovered":
        return f"reports again after {span_text(max(alert.ts - alert.since, 0))}"
    return f"no reading since {iso_time(alert.since)}"
