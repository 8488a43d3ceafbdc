"""This module reads the JSON messages of OPC UA PubSub (OPC 10000-14, section 7.2.5).

A network message holds data set messages, each from one writer. Either header may be absent. A field is a bare value,
a Variant or a DataValue. Publishers differ in the letter case of the headers, so that is ignored.
"""

from collections.abc import Iterator
from typing import Any

from argand.readings.applying import is_good
from argand.readings.fields import MAX_DEPTH
from argand.readings.reading import Report
from argand.readings.settings import ReadingSettings
from argand.readings.times import epoch_ms, is_plausible_time
from argand.readings.updates import SensorValue, Update

MARKER_FIELDS = (
    "MessageType",
    "messageType",
    "DataSetWriterId",
    "dataSetWriterId",
    "DataSetWriterName",
    "body",
    "payload",
)
STATUS_CODE_TYPE = 19
_DATA = (None, "ua-data", "ua-keyframe", "ua-deltaframe")
_TYPE_OF_STRUCTURE = ("TypeId", "Encoding", "UaTypeId", "UaEncoding")
_AROUND_A_VALUE = frozenset(
    {"value", "body", "type", "uatype", "dimensions", "status", "statuscode"}
    | {"sourcetimestamp", "sourcepicoseconds", "servertimestamp", "serverpicoseconds"}
)


def updates(message: dict[str, Any], settings: ReadingSettings) -> list[Update] | None:
    """Return an update for each data set, or None if this is not PubSub. Keep-alives, events and metadata give none."""
    wrapped = (each for each in (message, message.get("body"), message.get("payload")) if type(each) is dict)
    if not (network := next(filter(_is_pubsub, wrapped), None)):
        return None
    header = _lowered(network)
    data_sets = header.get("messages", network) if header.get("messagetype") in _DATA else []
    outer = _scalars(message) | _scalars(network)
    found = []
    for data_set in data_sets if type(data_sets) is list else [data_sets]:
        own = _lowered(data_set)
        if own.get("messagetype") not in _DATA or type(own.get("payload")) is not dict:
            continue
        writer = own.get("datasetwriterid", own.get("datasetwritername"))
        parts = [own.get("publisherid", header.get("publisherid")), writer]
        # Under --key, several writers may belong to one machine, and their fields may have the same names.
        is_keyed_by_writer = not settings.key or settings.key.lower().startswith("datasetwriter")
        shares_machine = writer is not None and not is_keyed_by_writer
        samples = [
            each if _has_good_status(own) else each._replace(value=None)
            for name, value in own["payload"].items()
            for each in _samples(f"{writer}/{name}" if shares_machine else name, value, None, 0)
        ]
        report = Report("birth" if own.get("messagetype") == "ua-keyframe" and not shares_machine else "data")
        if is_plausible_time(
            own.get("timestamp")
        ):  # A field's own time is that of its last change, which may be long ago.
            samples = [each._replace(ts=None) for each in samples]
        machine = "/".join(str(part) for part in parts if part is not None) or None
        found.append(Update(samples, outer | _scalars(data_set), machine, report))
    return found


def _is_pubsub(message: dict[str, Any]) -> bool:
    header = _lowered(message)
    has_writer = "payload" in header and ("datasetwriterid" in header or "datasetwritername" in header)
    return has_writer or (type(kind := header.get("messagetype")) is str and kind.startswith("ua-"))


def _samples(name: str, value: Any, ts: int | None, depth: int) -> Iterator[SensorValue]:
    """Yield the values in a field, without the Variants and DataValues round them. A bad one is None."""
    if type(value) not in (dict, list):
        yield SensorValue(name, value, ts)
    elif depth > MAX_DEPTH or _is_status(_lowered(value)):
        yield SensorValue(name, None, ts)
    elif type(value) is dict and (around := _lowered(value)).keys() <= _AROUND_A_VALUE:
        times = [around.get("sourcetimestamp"), around.get("servertimestamp")]
        ts = next(
            (epoch_ms(each) for each in times if each and is_plausible_time(each)), ts
        )  # A null time is in the year 1.
        for sample in _samples(name, around.get("value", around.get("body")), ts, depth + 1):
            yield sample if _has_good_status(around) else sample._replace(value=None)
    else:
        for member, inner in value.items() if type(value) is dict else enumerate(value):
            if member not in _TYPE_OF_STRUCTURE:
                yield from _samples(f"{name}.{member}", inner, ts, depth + 1)


def _is_status(fields: dict[str, Any]) -> bool:
    """Say whether an object is a status code, which takes the place of a bad value if fields are sent as Variants."""
    is_bare = bool(fields) and fields.keys() <= {"code", "symbol"}
    return is_bare or fields.get("uatype", fields.get("type")) == STATUS_CODE_TYPE


def _has_good_status(fields: dict[str, Any]) -> bool:
    status = fields.get("statuscode", fields.get("status"))
    if type(status) is dict:
        status = _lowered(status).get("code", _lowered(status).get("symbol"))
    return is_good(status)


def _lowered(node: Any) -> dict[str, Any]:
    return {name.lower(): value for name, value in node.items()} if type(node) is dict else {}


def _scalars(node: Any) -> dict[str, Any]:
    return {name: value for name, value in node.items() if type(value) not in (dict, list)}
