"""This module chooses the decoder for a message format, and fetches the schemas that it needs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from argand.kafka.ports import Refused
from argand.kafka.settings import RegistrySettings
from argand.readings.formats.framing import APICURIO_TYPE_HEADER, ID_HEADERS, KEY_ID_HEADERS
from argand.readings.formats.json_text import decode_json
from argand.readings.messages import Decode
from argand.readings.reading import Record, Rejected
from argand.readings.settings import ReadingSettings


class Decoding:
    """This holds the decoder for --format, whose library it imports on demand. Unusable settings raise `Refused`."""

    def __init__(
        self, fields: ReadingSettings, registry: RegistrySettings, topic: str | None = None, is_replay: bool = False
    ) -> None:
        self.fields = fields
        self.headers = {fields.key_header}  # A reading can depend on these headers, so forwarding keeps them.
        self.decode: Decode = decode_json
        self._registry = None
        if fields.format == "influx":
            from argand.readings.formats.influx import decode_influx

            self.decode = decode_influx
        elif fields.format == "sparkplug":
            from argand.readings.formats.sparkplug_binary import decode_sparkplug

            self.decode = decode_sparkplug
        elif fields.format == "protobuf" and registry.descriptor_set:
            self.decode = _decoder_from(registry.descriptor_set, registry.message_type)
        elif fields.format in ("avro", "protobuf"):
            if not registry.schema_registry:
                other = " or --descriptor-set FILE" if fields.format == "protobuf" else ""
                raise Refused(f"--format {fields.format} needs --schema-registry URL{other}")
            from argand.kafka.registry import Registry

            self._registry = Registry(registry, topic, is_replay)
            self.decode = self._registry.decode
        if fields.format in ("avro", "protobuf"):
            self.headers.update(ID_HEADERS, KEY_ID_HEADERS, [APICURIO_TYPE_HEADER])

    @property
    def has_met_protobuf(self) -> bool:
        return bool(self._registry and self._registry.has_protobuf())

    async def prepare(self, records: Sequence[Record]) -> list[Record]:
        """Fetch the schemas that the records need before they are decoded. A `ConnectionError` is worth a retry.

        Return the records that will be rejected for want of a schema. The registry may have that schema later, so a
        replay of those records could have another outcome.
        """
        return await self._registry.fetch_for(records) if self._registry else []


def _decoder_from(path: Path, message_type: str | None) -> Decode:
    from argand.readings.formats.protobuf import Types

    try:
        types = Types.of_set(path.read_bytes())
        return partial(types.decode, descriptor=types.named(message_type))
    except OSError as error:
        raise Refused(f"cannot read --descriptor-set {path}: {error.strerror}") from None
    except Rejected as rejected:
        raise Refused(f"--descriptor-set {path} {rejected.reason}") from None
