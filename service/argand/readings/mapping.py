"""The one mapping from fields to a reading, for topics and files alike."""

from typing import Any, Literal

from argand.readings.features import read_features
from argand.readings.reading import MAX_TEXT_LENGTH, Reading, Rejected, Source, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.times import epoch_ms

Role = Literal["id", "key", "ts", "ignored", "feature"]


class FieldMapping:
    def __init__(self, settings: ReadingSettings) -> None:
        self._key_field = settings.key or "key"
        self._roles: dict[str, Role] = dict.fromkeys(settings.ignore, "ignored")
        self._roles |= {"id": "id", "key": "ignored", "ts": "ts", self._key_field: "key"}
        self._not_features = {*settings.ignore, self._key_field}

    def role(self, name: str) -> Role:
        """What a column of this name is for."""
        return self._roles.get(name, "feature")

    def reading(self, fields: Any, source: Source, key: str | None = None, ts: int | None = None) -> Reading:
        """`key` and `ts` are the record's own, and stand in where the fields give none."""
        if type(fields) is not dict:
            raise Rejected("bad_field", f"a reading is a JSON object with features, not {quoted(fields)}")
        features = fields.get("features")
        if features is None:
            raise Rejected("no_features", "the reading has no 'features' field")
        own_key = fields.get(self._key_field)
        if type(features) is dict and not self._not_features.isdisjoint(features):
            own_key = features.get(self._key_field, own_key)
            features = {name: value for name, value in features.items() if name not in self._not_features}
        layout, values = read_features(features)
        if own_key is not None:
            key = str(_label("key", own_key))
        if (own_ts := fields.get("ts")) is not None:
            ts = epoch_ms(own_ts)
        if (own_id := fields.get("id")) is not None:
            _label("id", own_id)
        return Reading(layout, values, own_id, key, ts, source)


def _label(field: str, value: Any) -> str | int:
    if type(value) is str:
        if len(value) > MAX_TEXT_LENGTH:
            raise Rejected("too_large", f"the {field} is longer than {MAX_TEXT_LENGTH} characters")
        return value
    if type(value) is int and abs(value) < 2**63:
        return value
    raise Rejected("bad_field", f"the {field} must be text or a 64-bit whole number, not {quoted(value)}")
