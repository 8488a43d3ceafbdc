"""What the name of a field or a column says about it."""

import re
from functools import lru_cache

TIME_FIELDS = ("ts", "timestamp", "time", "@timestamp", "datetime", "date", "event_time", "created_at", "ts_ms")
TIME_PATHS = ("header.timestamp", "meta.timestamp", "metadata.timestamp", "payload.timestamp", "Value.SourceTimestamp")
MACHINE_FIELDS = (
    *("asset", "machine", "device", "asset_id", "machine_id", "device_id", "deviceId"),
    *("assetId", "machineId", "AssetId", "MachineId", "DeviceId", "ASSET_ID", "MACHINE_ID", "DEVICE_ID"),
    *("Asset ID", "Machine ID", "Device ID"),
)
# Of ChirpStack 4 and 3, The Things Stack and Zigbee2MQTT.
MACHINE_PATHS = ("deviceInfo.devEui", "devEUI", "end_device_ids.device_id", "device.friendlyName")
METADATA_PATHS = ("uplink_message.settings", "uplink_message.locations", "update.progress", "update.remaining")
SENSOR_FIELDS = ("tag", "sensor")
# A number outside 1990 to 2100 is elapsed time, a spreadsheet's day count or a date in digits: not an epoch.
EPOCH_MS_RANGE = range(631_152_000_000, 4_102_444_800_000)

TIME_NAME = re.compile(
    r"(?i:_time|@?(ts|time|time[ _]?stamp|date[ _/]?time|date|epoch|unix[ _]?time|event_?time)"
    r"([ _](s|ms|us|ns|utc)| ?[(\[].*)?)"
    r"|(?i:.*(timestamp|_ts|_ts_ms|ed_at))|.*edAt"
)
ID_NAME = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z]I[Dd]")
# It is a time if its value is one. `cycle_time` is a sensor.
PERHAPS_TIME_NAME = re.compile(
    r"(?i:b?t|origin|.*(time|date|epoch|stamp|_at|updated|changed|seen)([ _]?(s|ms|us|ns|utc|string))?)"
)
# Of a table's times, those that say when a row was true, which `installed_at` does not.
ROW_TIME_NAME = re.compile(r"(?i:@?time|ts|date|event|measur|record|observ|sampl|read|collect|creat|updat)")
METADATA_NAME = re.compile(
    r"(?i:__.*|(seq|sequence|rec|record|msg|message|packet|frame)[ _-]?(no|nr|num|number|count|counter)"
    r"|seq|sequence|record|bdseq|lsn|f_?cnt(up|down)?|f_?port"
    r"|(.*[ _])?(dev_?)?addr(ess)?|dev_?eui|mac|(?-i:ip|dr)|serial([ _]?(no|number))?|imei|iccid"
    r"|#|n[or]\.|.*_ndx|qos|retain|frm_payload|update_available|quality_?code"
    r"|(.*[ _.-]|fw|sw|hw|.*ware|api|app|schema)?version|.*(?-i:[a-z]Version)"
    r"|(fw|sw|hw)([ _]?(ver|rev))?|firmware|revision"
    r"|(.*[ _])?(rssi|rsrp|rsrq|lqi|link_?quality)|(lora_?)?snr|spreading_?factor|adr|confirmed(uplink)?"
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
