"""What the name of a field or a column says about it."""

import re
from functools import lru_cache

TIME_FIELDS = ("ts", "timestamp", "time", "@timestamp", "datetime", "date", "event_time", "created_at", "ts_ms")
MACHINE_FIELDS = ("asset", "machine", "device", "asset_id", "machine_id", "device_id", "deviceId")
SENSOR_FIELDS = ("tag", "sensor")
# A number outside 1990 to 2100 is elapsed time, a spreadsheet's day count or a date in digits: not an epoch.
EPOCH_MS_RANGE = range(631_152_000_000, 4_102_444_800_000)

TIME_NAME = re.compile(
    r"(?i:@?(ts|time|time[ _]?stamp|date[ _/]?time|date|epoch|unix[ _]?time|event_?time)"
    r"([ _](s|ms|us|ns|utc)| ?[(\[].*)?)"
    r"|(?i:.*(timestamp|_ts|_ts_ms|ed_at))|.*edAt"
)
ID_NAME = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z]I[Dd]")
# It is a time if its value is one. `cycle_time` is a sensor.
PERHAPS_TIME_NAME = re.compile(
    r"(?i:t|.*(time|date|epoch|stamp|_at|updated|changed|seen)([ _]?(s|ms|us|ns|utc|string))?)"
)
METADATA_NAME = re.compile(
    r"(?i:__.*|(seq|sequence|rec|record|msg|message|packet|frame)[ _-]?(no|nr|num|number|count|counter)"
    r"|seq|sequence|record|bdseq|lsn|f_?cnt(up|down)?|f_?port"
    r"|(.*[ _])?(dev_?)?addr(ess)?|dev_?eui|mac|ip|serial([ _]?(no|number))?|imei|iccid"
    r"|.*version|(fw|sw|hw)([ _]?(ver|rev))?|firmware|revision"
    r"|(.*[ _])?(rssi|rsrp|rsrq)|(lora_?)?snr|lqi|link_?quality|spreading_?factor|dr|adr|confirmed"
    r"|(rx|tx|device)_?info|rx_metadata|consumed_airtime|wifi)"
)


@lru_cache(maxsize=4096)
def is_no_sensor(name: str) -> bool:
    """Whether it names a time, an id, or something about the message and its way here."""
    return bool(name == "key" or TIME_NAME.fullmatch(name) or ID_NAME.fullmatch(name) or METADATA_NAME.fullmatch(name))


@lru_cache(maxsize=4096)
def may_be_time(name: str) -> bool:
    return bool(TIME_NAME.fullmatch(name) or PERHAPS_TIME_NAME.fullmatch(name))


@lru_cache(maxsize=4096)
def natural_order(name: str) -> tuple[list[str], str]:
    """So that `s2` comes before `s10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", name)], name
