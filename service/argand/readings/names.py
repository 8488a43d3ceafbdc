"""This module holds the names by which Argand recognises a field or a column as a key, a time, a value and so on."""

import re
from functools import lru_cache
from typing import NamedTuple

# These lists are spelled as `normalised` spells a name, with the likeliest first.
MACHINE_NAMES = ("asset", "machine", "device", "assetid", "machineid", "deviceid")
TIME_NAMES = ("ts", "timestamp", "time", "@timestamp", "_time", "datetime", "date", "eventtime", "createdat", "tsms")
SENSOR_NAMES = ("tag", "sensor", "tagname", "tagpath", "sensorname", "sensortype", "metric", "metricname")
# Ignition's tables have a column for each type of value.
TYPED_VALUES = ("floatvalue", "doublevalue", "intvalue", "longvalue", "booleanvalue", "boolvalue")
VALUES = ("value", "val", "v", "reading", "_value", *TYPED_VALUES)
QUALITIES = ("quality", "q", "validity", "good", "dataintegrity", "statuscode", "status")
# These are the quality fields of WinCC, Ignition and PI, each with the values that mean good.
GOOD_CODES = {"validity": ("1",), "dataintegrity": ("192",), "good": ("1", "true")}
# These fields may accompany a sensor's name and value, and do not count as further measurements.
COMPANIONS = frozenset(
    {*QUALITIES, *TYPED_VALUES, "t", "s", "unit", "units", "table", "millitm", "type", "uatype"}
    | {"alias", "datatype", "isnull", "ishistorical", "istransient", "properties", "metadata"}  # Sparkplug
    | {"questionable", "substituted", "annotated", "vvalue", "qualitydetail", "opcquality"}  # PI and Wonderware
)

# ChirpStack 4 and 3, The Things Stack and Zigbee2MQTT name the device at these paths.
MACHINE_PATHS = ("deviceInfo.devEui", "devEUI", "end_device_ids.device_id", "device.friendlyName")
TIME_PATHS = ("header.timestamp", "meta.timestamp", "metadata.timestamp", "payload.timestamp", "Value.SourceTimestamp")
METADATA_PATHS = ("uplink_message.settings", "uplink_message.locations", "update.progress", "update.remaining")


class Pair(NamedTuple):
    """This is a known pair of field names, of which one holds a sensor's name and the other its value."""

    names: tuple[str, ...]
    values: tuple[str, ...] = VALUES
    is_certain: bool = False  # The pair holds even if the record has other numbers.
    may_name_machine: bool = False  # The name could be a machine's, unless another field names the machine.
    may_be_numbered: bool = False  # The name may be a number.
    needs_list: bool = False  # The pair holds only in an item of a list.
    needs_quality: bool = False  # The pair holds only if the record has a quality too.


# The first pair that fits a record is used.
NAME_VALUE_PAIRS = (
    Pair(("entityid",), ("state",), is_certain=True),  # Home Assistant
    Pair(("varname",), ("varvalue",), is_certain=True),  # WinCC
    Pair(("_field",), ("_value",), is_certain=True),  # InfluxDB
    Pair(SENSOR_NAMES),
    Pair(("variable", "parameter", "attribute", "property", "resourcename", "signal", "measurement")),
    Pair(("nodeid", "point", "pointname", "datapoint", "channel", "quantity")),
    Pair(("tagid",), may_be_numbered=True),  # Ignition
    Pair(("name", "label", "type", "topic", "path"), may_name_machine=True),
    Pair(("sensorid",), may_name_machine=True, may_be_numbered=True),
    Pair(("id", "key"), needs_list=True),
    Pair(("id",), ("v",), needs_quality=True),  # Kepware
    Pair(("n",), ("v", "vb")),
)
ANY_VALUES = {value for pair in NAME_VALUE_PAIRS for value in pair.values}

TIME_NAME = re.compile(
    r"(?i:_time|@?(ts|time|time[ _]?stamp|date[ _/]?time|date|epoch|unix[ _]?time|event_?time)"
    r"([ _](s|ms|us|ns|utc)| ?[(\[].*)?)"
    r"|(?i:.*(timestamp|_ts|_ts_ms|ed_at))|.*edAt"
)
# A field with such a name is a time only if its value is one, so `cycle_time` can be a sensor.
PERHAPS_TIME_NAME = re.compile(
    r"(?i:b?t|origin|.*(time|date|epoch|stamp|_at|updated|changed|seen)([ _]?(s|ms|us|ns|utc|string))?)"
)
# Among several times, one with such a word is likely to be the reading's own, which `installed_at` is not.
READING_TIME_WORD = re.compile(r"(?i:^(time|date)|event|measur|record|observ|sampl|read|collect|creat|updat|seen)")
ID_NAME = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z]I[Dd]")
# These are sequence and record numbers, addresses, versions and radio figures.
METADATA_NAME = re.compile(
    r"(?i:__.*|(seq|sequence|rec|record|msg|message|packet|frame)[ _-]?(no|nr|num|number|count|counter)"
    r"|seq|sequence|record|bdseq|lsn|f_?cnt(up|down)?|f_?port"
    r"|(.*[ _])?(dev_?)?addr(ess)?|dev_?eui|mac|(?-i:ip|dr)|serial([ _]?(no|number))?|imei|iccid"
    r"|#|n[or]\.|.*_ndx|qos|uatype|retain|dup|frm_payload|update_available|quality_?code"
    r"|(.*[ _.-]|fw|sw|hw|.*ware|api|app|schema)?version|.*(?-i:[a-z]Version)"
    r"|(fw|sw|hw)([ _]?(ver|rev))?|firmware|revision"
    r"|(.*[ _])?(rssi|rsrp|rsrq|lqi|link_?quality)|(lora_?)?snr|spreading_?factor|adr|confirmed(uplink)?"
    r"|(rx|tx|device)_?info|rx_metadata|consumed_airtime|wifi)"
)
# These begin the names of tags that describe the gateway or the protocol, and not the machine.
SYSTEM_TAG = re.compile(r"\$RT_|bdSeq|(Node|Device) Control/|Properties/|(.*\.)?_(System|Statistics)\.")


@lru_cache(maxsize=4096)
def normalised(name: str) -> str:
    """Return a spelling in which `Tag Name`, `tag_name` and `tagName` are the same."""
    return (name[:1] + re.sub(r"[\s_]", "", name[1:])).lower()


@lru_cache(maxsize=4096)
def why_not_a_sensor(name: str) -> str | None:
    """Return the reason why a field with this name is not a feature by default, or None if it may be one."""
    if TIME_NAME.fullmatch(name):
        return "another time"
    if ID_NAME.fullmatch(name) or name.lower() == "key":
        return "an identifier"
    return "metadata" if METADATA_NAME.fullmatch(name) else None


@lru_cache(maxsize=4096)
def is_metadata(sensor: str) -> bool:
    """Say whether a sensor's name, as given beside a value, describes the device or the message and no measurement."""
    return bool(SYSTEM_TAG.match(sensor) or METADATA_NAME.fullmatch(re.split("[./]", sensor)[-1]))


@lru_cache(maxsize=4096)
def may_be_time(name: str) -> bool:
    return bool(TIME_NAME.fullmatch(name) or PERHAPS_TIME_NAME.fullmatch(name))


@lru_cache(maxsize=4096)
def natural_order(name: str) -> tuple[list[str], str]:
    """Return a sort key by which `s2` comes before `s10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", name)], name
