"""Avro schemas from a Schema Registry.

Only the registry's own word that it has no such schema counts against a record. Every other failure raises,
so that the record is read again.
"""

import base64
import ssl
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
from msgspec import Struct

from argand.kafka.ports import Refused, describe
from argand.kafka.settings import RegistrySettings
from argand.readings.avro import Schema, decode_avro, read_schema, schema_id
from argand.readings.reading import Record, Rejected, quoted

DEADLINE_S = 5
MAX_ANSWER_BYTES = 8 * 1024 * 1024
MAX_CACHED_SCHEMAS = 1000
MAX_REFERENCES = 100
SCHEMA_NOT_FOUND = 40403
UNKNOWN = Rejected("malformed", "is not in the Schema Registry")


class RegistryError(ConnectionError):
    """The registry gave no usable answer, which says nothing about the record."""


class Reference(Struct, frozen=True):
    subject: str
    version: int


class Answer(Struct, rename={"schema_type": "schemaType"}):
    schema: str | None = None
    schema_type: str | None = None
    references: list[Reference] | None = None
    error_code: int | None = None


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        if settings.schema_registry is None:
            raise Refused("--format avro needs --schema-registry URL")
        self._url, self._headers = settings.schema_registry, {}
        if password := settings.schema_registry_password:
            login = f"{settings.schema_registry_username}:{password.get_secret_value()}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        ca_file = settings.schema_registry_ca_file
        try:
            self._tls: ssl.SSLContext | bool = ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as error:
            raise Refused(f"cannot use --schema-registry-ca-file {ca_file}: {error}") from None
        self._schemas: dict[int, Schema] = {}

    def decode(self, message: bytes) -> Any:
        return decode_avro(self._schemas, message)

    async def fetch_for(self, records: Sequence[Record]) -> None:
        """A schema never changes, so it is kept. An unknown id is asked about again, as it may yet be given out."""
        wanted = {number for record in records if (number := schema_id(record.value or b"")) is not None}
        if len(self._schemas) > MAX_CACHED_SCHEMAS:
            self._schemas = {number: self._schemas[number] for number in wanted & self._schemas.keys()}
        if missing := sorted(number for number in wanted if self._schemas.get(number, UNKNOWN) is UNKNOWN):
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(DEADLINE_S)) as client:
                for number in missing:
                    self._schemas[number] = await self._fetch(client, number)

    async def _fetch(self, client: aiohttp.ClientSession, number: int) -> Schema:
        answer = await self._ask(client, f"/schemas/ids/{number}", may_be_unknown=True)
        if answer.schema is None:
            return UNKNOWN
        if answer.schema_type not in (None, "AVRO"):
            return Rejected("malformed", f"is {quoted(answer.schema_type)}, not Avro")
        texts: list[str] = []
        seen: set[Reference] = set()

        async def follow(user: Answer) -> None:
            for reference in user.references or ():
                if reference not in seen and len(seen) <= MAX_REFERENCES:
                    seen.add(reference)
                    path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true"
                    await follow(used := await self._ask(client, path))
                    texts.append(used.schema or "")

        await follow(answer)
        if len(seen) > MAX_REFERENCES:
            return Rejected("too_large", f"refers to more than {MAX_REFERENCES} others")
        return read_schema(answer.schema, texts)

    async def _ask(self, client: aiohttp.ClientSession, path: str, may_be_unknown: bool = False) -> Answer:
        where, body = f"the Schema Registry at {self._url}{path}", bytearray()
        try:
            async with client.get(
                self._url + path, headers=self._headers, ssl=self._tls, allow_redirects=False
            ) as reply:
                while len(body) <= MAX_ANSWER_BYTES and (chunk := await reply.content.readany()):
                    body += chunk
        except (aiohttp.ClientError, OSError) as error:
            # Not chained: aiohttp's errors hold the request's headers, and so the login.
            raise RegistryError(f"cannot reach {where}: {describe(error)}") from None
        try:
            answer = msgspec.json.decode(body, type=Answer)
        except (ValueError, RecursionError):
            answer = Answer()
        if reply.status == 200 and answer.schema is not None:
            return answer
        if may_be_unknown and (reply.status, answer.error_code) == (404, SCHEMA_NOT_FOUND):
            return Answer()
        advice = "; check the login" if reply.status in (401, 403) else "; check the URL" if reply.status < 429 else ""
        raise RegistryError(f"{where} answered {reply.status} and gave no schema{advice}")
