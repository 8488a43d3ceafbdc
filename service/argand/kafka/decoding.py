"""The decoder for a message format, with whatever it must fetch before it can decode."""

from collections.abc import Sequence

from argand.kafka.settings import RegistrySettings
from argand.readings.messages import Decode, decode_json
from argand.readings.reading import Record
from argand.readings.settings import ReadingSettings


class Decoding:
    def __init__(self, fields: ReadingSettings, registry: RegistrySettings) -> None:
        self.decode: Decode = decode_json

    async def prepare(self, records: Sequence[Record]) -> None:
        """Call this before decoding the records."""
