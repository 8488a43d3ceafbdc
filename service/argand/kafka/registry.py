"""Schemas from a Schema Registry, through Confluent's API, or through Apicurio's own for the ids that only it has.

Only the registry's own word that it has no such schema counts against a record. Every other failure raises,
so that the record is read again.
"""

import base64
import json
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote
from uuid import UUID

import aiohttp
import msgspec
from msgspec import Struct

from argand.kafka.ports import Refused, describe
from argand.kafka.settings import RegistrySettings
from argand.readings.avro import JSON, Schema, decode_avro, read_schema
from argand.readings.framing import ApicurioId, SchemaId, message_of, schema_id
from argand.readings.reading import Record, Rejected, quoted

DEADLINE_S = 5
MAX_ANSWER_BYTES = 8 * 1024 * 1024
MAX_CACHED_SCHEMAS = 1000
MAX_REFERENCES = 100
# Confluent's error codes for a subject and a schema, and the names of Apicurio's errors.
NOT_FOUND = (40401, 40403, "ArtifactNotFoundException", "ContentNotFoundException")
UNKNOWN = Rejected("malformed", "is not in the Schema Registry")
LONG_PREFIX = Rejected("malformed", "is unknown; if Apicurio put an 8-byte id in front, have it use headers")

T = TypeVar("T")


class RegistryError(ConnectionError):
    """The registry gave no usable answer, which says nothing about the record."""


class NotFound(RegistryError):
    """The registry's own word that it has no such schema."""


class NoSuchPath(RegistryError):
    """The registry's own 404, for a wrong URL or for a call that it lacks."""


class Failure(Struct):
    error_code: int | None = None
    name: str | None = None


class Reference(Struct):
    subject: str
    version: int


class Answer(Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    subject: str | None = None
    references: list[Reference] | None = None


class ApicurioReference(Struct, rename="camel"):
    artifact_id: str
    version: str
    group_id: str | None = None


class Found(NamedTuple):
    text: str
    kind: str  # AVRO, JSON or PROTOBUF
    references: list[str]  # their URLs


class Registry:
    def __init__(self, settings: RegistrySettings, topic: str | None) -> None:
        if settings.schema_registry is None:
            raise Refused("--format avro needs --schema-registry URL")
        self._url, self._headers = settings.schema_registry, {}
        # Each context has its own ids, and the registry finds the context by the subject.
        self._subject_query = f"?subject={_escaped(topic)}-value" if topic else ""
        apicurio = re.match(r"(.*/apis)/ccompat/v[0-9]+$", self._url)
        self._apicurio_url = f"{apicurio[1]}/registry/v2" if apicurio else None
        if password := settings.schema_registry_password:
            login = f"{settings.schema_registry_username}:{password.get_secret_value()}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        ca_file = settings.schema_registry_ca_file
        try:
            self._tls: ssl.SSLContext | bool = ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as error:
            raise Refused(f"cannot use --schema-registry-ca-file {ca_file}: {error}") from None
        self._schemas: dict[SchemaId, Schema] = {}

    def decode(self, message: bytes) -> Any:
        return decode_avro(self._schemas, message)

    async def fetch_for(self, records: Sequence[Record]) -> None:
        """A schema never changes, so it is kept. An unknown id is asked about again, as it may yet be given out."""
        wanted: set[SchemaId] = set()
        for record in records:
            if record.value is not None:
                with suppress(Rejected):  # decoding it will say why
                    wanted.add(schema_id(message_of(record)))
        if len(self._schemas) > MAX_CACHED_SCHEMAS:
            self._schemas = {number: self._schemas[number] for number in wanted & self._schemas.keys()}
        if missing := [number for number in wanted if self._schemas.get(number, UNKNOWN) is UNKNOWN]:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(DEADLINE_S)) as client:
                for number in missing:
                    self._schemas[number] = await self._fetch(client, number)

    async def _fetch(self, client: aiohttp.ClientSession, number: SchemaId) -> Schema:
        ask = self._ask_confluent
        if isinstance(number, ApicurioId):
            if self._apicurio_url is None:
                return Rejected("malformed", "needs Apicurio's URL as --schema-registry, ending in /apis/ccompat/vN")
            ask, url = self._ask_apicurio, f"{self._apicurio_url}/ids/{number.kind}s/{number.number}"
        elif isinstance(number, UUID):
            url = f"{self._url}/schemas/guids/{number}"
        else:
            url = f"{self._url}/schemas/ids/{number}{self._subject_query}"
        try:
            found = await ask(client, url)
        except NotFound:
            return LONG_PREFIX if number == 0 else UNKNOWN
        except NoSuchPath:
            if not isinstance(number, UUID):
                raise
            # If it answers for ids, the URL is right and this registry has no GUIDs. Waiting would never end.
            with suppress(NotFound):
                await self._get(client, f"{self._url}/schemas/ids/0")
            return UNKNOWN
        if found.kind == "JSON":
            return JSON
        if found.kind != "AVRO":
            kind = "Protobuf" if found.kind == "PROTOBUF" else quoted(found.kind)
            return Rejected("malformed", f"is {kind}, which is not supported; send Avro or JSON")
        texts: list[str] = []
        seen: set[str] = set()

        async def follow(user: Found) -> None:
            for reference in user.references:
                if reference not in seen and len(seen) <= MAX_REFERENCES:
                    seen.add(reference)
                    await follow(used := await ask(client, reference))
                    texts.append(used.text)

        await follow(found)
        if len(seen) > MAX_REFERENCES:
            return Rejected("too_large", f"refers to more than {MAX_REFERENCES} others")
        return read_schema(found.text, texts)

    async def _ask_confluent(self, client: aiohttp.ClientSession, url: str) -> Found:
        answer = _parsed(await self._get(client, url), Answer, url)
        references = [
            f"{self._url}/subjects/{_escaped(_in_context(each.subject, answer.subject))}"
            f"/versions/{each.version}?deleted=true"
            for each in answer.references or ()
        ]
        return Found(answer.schema, answer.schema_type or "AVRO", references)

    async def _ask_apicurio(self, client: aiohttp.ClientSession, url: str) -> Found:
        text = (await self._get(client, url)).decode(errors="replace")
        listed = _parsed(await self._get(client, f"{url}/references"), list[ApicurioReference], url)
        references = [
            f"{self._apicurio_url}/groups/{_escaped(each.group_id or 'default')}"
            f"/artifacts/{_escaped(each.artifact_id)}/versions/{_escaped(each.version)}"
            for each in listed
        ]
        return Found(text, _kind_of(text, url), references)

    async def _get(self, client: aiohttp.ClientSession, url: str) -> bytes:
        body = bytearray()
        try:
            async with client.get(url, headers=self._headers, ssl=self._tls, allow_redirects=False) as reply:
                while len(body) <= MAX_ANSWER_BYTES and (chunk := await reply.content.readany()):
                    body += chunk
        except (aiohttp.ClientError, OSError) as error:
            # Not chained: aiohttp's errors hold the request's headers, and so the login.
            raise RegistryError(f"cannot reach the Schema Registry at {url}: {describe(error)}") from None
        if reply.status == 200:
            return bytes(body)
        with suppress(ValueError, RecursionError):
            if reply.status == 404 and (failure := msgspec.json.decode(body, type=Failure)).error_code is not None:
                is_unknown = failure.error_code in NOT_FOUND or failure.name in NOT_FOUND
                raise (NotFound if is_unknown else NoSuchPath)(_no_schema(url, 404))
        raise RegistryError(_no_schema(url, reply.status))


def _no_schema(url: str, status: int) -> str:
    advice = "; check the login" if status in (401, 403) else "; check the URL" if status < 429 else ""
    return f"the Schema Registry at {url} answered {status} and gave no schema{advice}"


def _parsed(body: bytes, shape: type[T], url: str) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (ValueError, RecursionError):
        raise RegistryError(_no_schema(url, 200)) from None


def _escaped(name: str) -> str:
    return quote(name, safe="")


def _in_context(subject: str, user: str | None) -> str:
    """A reference that names no context, as `:.plant:axis` does, is in that of the schema that uses it."""
    context = re.match(r":\.[^:]*:", user or "")
    return context[0] + subject if context and not subject.startswith(":.") else subject


def _kind_of(text: str, url: str) -> str:
    """Apicurio does not say what kind of schema an id has."""
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError):
        if re.search(r"\bmessage\s+\w+\s*\{", text):
            return "PROTOBUF"
        raise RegistryError(_no_schema(url, 200)) from None
    is_json = isinstance(schema, dict) and (schema.get("type", "object") == "object" or "$schema" in schema)
    return "JSON" if is_json else "AVRO"
