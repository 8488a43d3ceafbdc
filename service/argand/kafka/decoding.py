"""The decoder for a message format, with whatever it must fetch before it can decode."""

from collections.abc import Sequence

from argand.kafka.settings import RegistrySettings
from argand.readings.framing import ID_HEADERS, KEY_ID_HEADERS
from argand.readings.messages import Decode, decode_json
from argand.readings.reading import Record
from argand.readings.settings import ReadingSettings


class Decoding:
    """It imports a format's library only when that format is chosen, and raises `Refused` for unusable settings."""

    def __init__(
        self, fields: ReadingSettings, registry: RegistrySettings, topic: str | None = None, is_replay: bool = False
    ) -> None:
        self.fields = fields
        self.headers = {fields.key_header}  # those that a reading can depend on
        self.decode: Decode = decode_json
        self._registry = None
        if fields.format == "influx":
            from argand.readings.influx import decode_influx

            self.decode = decode_influx
        elif fields.format == "avro":
            from argand.kafka.registry import Registry

            self._registry = Registry(registry, topic, is_replay)
            self.headers.update(ID_HEADERS, KEY_ID_HEADERS)
            self.decode = self._registry.decode

    async def prepare(self, records: Sequence[Record]) -> list[Record]:
        """Call this before decoding the records. A `ConnectionError` means that it is worth trying again.

        It returns the records that will be rejected for want of a schema. The registry may have that schema
        later, so a replay of those records could have another outcome.
        """
        return await self._registry.fetch_for(records) if self._registry else []
