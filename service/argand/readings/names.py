"""What the name of a field or a column says about it."""

import re
from functools import lru_cache

TIME_FIELDS = ("ts", "timestamp", "time", "@timestamp", "datetime", "date", "event_time", "created_at", "ts_ms")
MACHINE_FIELDS = ("asset", "machine", "device", "asset_id", "machine_id", "device_id", "deviceId")
SENSOR_FIELDS = ("tag", "sensor")

TIME_NAME = re.compile(
    r"(?i:@?(ts|time|time[ _]?stamp|date[ _/]?time|date|epoch|unix[ _]?time|event_?time)"
    r"([ _](s|ms|us|ns|utc)| ?[(\[].*)?)"
    r"|(?i:.*(timestamp|_ts|_ts_ms|ed_at))|.*edAt"
)
ID_NAME = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z]I[Dd]")


@lru_cache(maxsize=4096)
def is_time_or_id(name: str) -> bool:
    return bool(name == "key" or TIME_NAME.fullmatch(name) or ID_NAME.fullmatch(name))
