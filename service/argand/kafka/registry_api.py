"""This module asks a Schema Registry for one schema, through Confluent's API or through Apicurio's own.

Apicurio's API is only for the ids that its serializers put in headers. Version 2 of it is served by Apicurio 2 and 3.
"""

import asyncio
import json
import re
from typing import NamedTuple, TypeVar
from urllib.parse import quote
from uuid import UUID

import aiohttp
import msgspec
from msgspec import Struct

from argand.kafka.ports import describe
from argand.kafka.settings import RegistrySettings
from argand.kafka.tls import basic_authorization, proxy_arguments, tls_context
from argand.readings.formats.avro import JSON, Schema, read_schema
from argand.readings.formats.framing import ApicurioId, SchemaId
from argand.readings.reading import Rejected, quoted

MAX_ANSWER_BYTES = 8 * 1024 * 1024
MAX_MESSAGE_LENGTH = 200  # This many characters of a registry's error message are quoted.
MAX_REFERENCES = 100
# Confluent's error codes and the names of Apicurio's errors. A 404 without one of these may come from a wrong URL.
NOT_FOUND = (40401, 40403, "ArtifactNotFoundException", "ContentNotFoundException", "VersionNotFoundException")

T = TypeVar("T")


class RegistryError(ConnectionError):
    """The registry gave no schema. This alone does not tell whether the fault is the schema's or the registry's."""

    def __init__(self, url: str, status: int | None, detail: str = "") -> None:
        self.status, self.detail = status, detail  # the status is None if there was no answer
        self.cause = f"{url} answered {status}" if status else f"{url} gave no answer"
        if detail:
            self.cause += f" ({detail})"
        if status is None:
            super().__init__(f"cannot reach the Schema Registry at {url}: {detail}")
        else:
            advice = "; check the login" if status in (401, 403) else "; check the URL" if status < 429 else ""
            super().__init__(f"the Schema Registry at {self.cause} and gave no schema{advice}")


class NotFound(RegistryError):
    """The registry itself says that it has no such schema."""


class ErrorBody(Struct):
    error_code: int | None = None
    name: str | None = None
    message: str | None = None


class Reference(Struct):
    subject: str
    version: int
    name: str = ""


class SchemaBody(Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    subject: str | None = None
    references: list[Reference] | None = None


class ApicurioReference(Struct, rename="camel"):
    artifact_id: str
    version: str
    group_id: str | None = None
    name: str = ""


class SchemaText(NamedTuple):
    text: str
    kind: str  # AVRO, JSON or PROTOBUF
    references: list[tuple[str, str]]  # Each has the name by which it is imported, and its URL.


class RegistryApi:
    def __init__(self, settings: RegistrySettings, topic: str | None) -> None:
        self._url = settings.schema_registry or ""
        # Each of Confluent's schema contexts has its own ids, and the registry finds the context by the subject.
        self._subject_query = f"?subject={_escaped(topic)}-value" if topic else ""
        apicurio = re.match(r"(.*/apis)/ccompat/v[0-9]+$", self._url)
        self._apicurio_url = f"{apicurio[1]}/registry/v2" if apicurio else None
        self._request_arguments = proxy_arguments(self._url)
        if settings.schema_registry_ca_file or self._url.startswith("https:"):  # Authorities are slow to load.
            self._request_arguments["ssl"] = tls_context(settings.schema_registry_ca_file, "--schema-registry-ca-file")
        if password := settings.schema_registry_password:
            login = f"{settings.schema_registry_username}:{password.get_secret_value()}"
            self._request_arguments["headers"] = {"Authorization": basic_authorization(login)}

    def can_look_up(self, number: SchemaId) -> bool:
        return self._apicurio_url is not None or not isinstance(number, ApicurioId)

    async def look_up(self, client: aiohttp.ClientSession, number: SchemaId) -> SchemaText:
        """Fetch the schema with this id, but none of the schemas that it refers to."""
        if isinstance(number, ApicurioId):
            return await self._ask_apicurio(client, f"{self._apicurio_url}/ids/{number.kind}s/{number.number}")
        if isinstance(number, UUID):
            return await self._ask_confluent(client, f"{self._url}/schemas/guids/{number}")
        return await self._ask_confluent(client, f"{self._url}/schemas/ids/{number}{self._subject_query}")

    async def fetch(self, client: aiohttp.ClientSession, number: SchemaId) -> Schema:
        """Return the schema with its references resolved. `NotFound` is raised only for the id itself."""
        found = await self.look_up(client, number)
        ask = self._ask_apicurio if isinstance(number, ApicurioId) else self._ask_confluent
        if found.kind == "JSON":
            return JSON
        if found.kind not in ("AVRO", "PROTOBUF"):
            return Rejected(
                "malformed", f"is {quoted(found.kind)}, which is not supported; send Avro, Protobuf or JSON"
            )
        texts: list[tuple[str, str]] = []
        seen: set[str] = set()

        async def follow(user: SchemaText) -> None:
            for name, reference in user.references:
                if reference not in seen and len(seen) <= MAX_REFERENCES:
                    seen.add(reference)
                    try:
                        used = await ask(client, reference)
                    except NotFound as error:
                        raise RegistryError(reference, 404, f"a reference is missing: {error.detail}") from None
                    await follow(used)
                    texts.append((name, used.text))

        await follow(found)
        if len(seen) > MAX_REFERENCES:
            return Rejected("too_large", f"refers to more than {MAX_REFERENCES} others")
        if found.kind == "AVRO":
            return read_schema(found.text, [text for _, text in texts])
        from argand.kafka.protoc import compile_schema

        try:
            return (await asyncio.to_thread(compile_schema, found.text, dict(texts))).decode
        except Rejected as rejected:
            return rejected.detached()

    async def _ask_confluent(self, client: aiohttp.ClientSession, url: str) -> SchemaText:
        answer = _parsed(await self._get(client, url), SchemaBody, url)
        references = [
            (
                each.name,
                f"{self._url}/subjects/{_escaped(_in_context(each.subject, answer.subject))}"
                f"/versions/{each.version}?deleted=true",
            )
            for each in answer.references or ()
        ]
        return SchemaText(answer.schema, answer.schema_type or "AVRO", references)

    async def _ask_apicurio(self, client: aiohttp.ClientSession, url: str) -> SchemaText:
        text = (await self._get(client, url)).decode(errors="replace")
        listed = _parsed(await self._get(client, f"{url}/references"), list[ApicurioReference], url)
        references = [
            (
                each.name,
                f"{self._apicurio_url}/groups/{_escaped(each.group_id or 'default')}"
                f"/artifacts/{_escaped(each.artifact_id)}/versions/{_escaped(each.version)}",
            )
            for each in listed
        ]
        return SchemaText(text, _kind_of(text, url), references)

    async def _get(self, client: aiohttp.ClientSession, url: str) -> bytes:
        body = bytearray()
        try:
            async with client.get(url, allow_redirects=False, **self._request_arguments) as reply:
                while len(body) <= MAX_ANSWER_BYTES and (chunk := await reply.content.readany()):
                    body += chunk
        except (aiohttp.ClientError, OSError) as error:
            # Not chained: aiohttp's errors hold the request's headers, and so the login.
            raise RegistryError(url, None, describe(error)) from None
        if reply.status == 200:
            return bytes(body)
        try:
            failure = msgspec.json.decode(body, type=ErrorBody)
        except (ValueError, RecursionError):
            failure = ErrorBody()
        is_unknown = reply.status == 404 and (failure.error_code in NOT_FOUND or failure.name in NOT_FOUND)
        # The message of a 401 is left out, because it might quote the login.
        detail = repr(failure.message[:MAX_MESSAGE_LENGTH]) if failure.message and reply.status != 401 else ""
        raise (NotFound if is_unknown else RegistryError)(url, reply.status, detail)


def _parsed(body: bytes, shape: type[T], url: str) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (ValueError, RecursionError):
        raise RegistryError(url, 200, "its body is not a schema") from None


def _escaped(name: str) -> str:
    return quote(name, safe="")


def _in_context(subject: str, user: str | None) -> str:
    """Put a referenced subject into the context of its `user`, unless it names its own, as `:.plant:axis` does."""
    context = re.match(r":\.[^:]*:", user or "")
    return context[0] + subject if context and not subject.startswith(":.") else subject


def _kind_of(text: str, url: str) -> str:
    """Tell the kind of a schema from its text, since Apicurio does not say."""
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError):
        if re.search(r"\b(message|enum)\s+\w+\s*\{|^[A-Za-z0-9+/]{16,}=*$", text):
            return "PROTOBUF"
        raise RegistryError(url, 200, "its body is not a schema") from None
    is_json = isinstance(schema, dict) and (schema.get("type", "object") == "object" or "$schema" in schema)
    return "JSON" if is_json else "AVRO"
