"""This module caches the schemas that records need, and tells a fault of one schema from a fault of the registry.

A status code cannot tell the two apart, so a *control request* does: when a schema cannot be fetched, the registry is
asked for one that it has served before. A schema that keeps failing while that request keeps succeeding has its records
rejected. If the control request fails even once, an error is raised, so that the records are read again.
"""

import asyncio
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import aiohttp

from argand.kafka.registry_api import NotFound, RegistryApi, RegistryError
from argand.kafka.settings import RegistrySettings
from argand.readings.formats.avro import Schema, decode_avro
from argand.readings.formats.framing import ApicurioId, SchemaId, message_of, schema_id
from argand.readings.reading import Record, Rejected

DEADLINE_S = 5
MAX_CACHED_SCHEMAS = 1000
# These are the pauses between attempts. A replay waits longer, because its records were readable the first time.
PAUSES_S, REPLAY_PAUSES_S = (0.1, 0.4, 1.5), (0.1, 0.4, 1.5, 4, 8, 16)
# A failed schema is asked for again after this long, plus a multiple of the time that the registry took over it.
RETRY_AFTER_S, RETRY_FACTOR = 5, 10
NO_PAUSES_S = 60  # For this long after a schema has failed, attempts follow each other without pauses.
CLIENT_REFUSALS = (401, 403, 429)  # These statuses may be about the client, and not about the schema.

UNKNOWN = Rejected("malformed", "is not in the Schema Registry")
LONG_PREFIX = Rejected("malformed", "is unknown; if Apicurio put an 8-byte id in front, have it use headers")
NOT_APICURIO = Rejected("malformed", "needs Apicurio's URL as --schema-registry, ending in /apis/ccompat/vN")


class Registry:
    def __init__(self, settings: RegistrySettings, topic: str | None, is_replay: bool = False) -> None:
        self._api, self._is_replay = RegistryApi(settings, topic), is_replay
        self._schemas: dict[SchemaId, Schema] = {}
        self._retry_at_s: dict[SchemaId, float] = {}  # This says when to ask again for each missing schema.
        self._last_served: SchemaId | None = None
        self._pauses_resume_s = -math.inf

    def decode(self, message: bytes) -> Any:
        return decode_avro(self._schemas, message)

    def has_protobuf(self) -> bool:
        return any(map(callable, self._schemas.values()))

    async def fetch_for(self, records: Sequence[Record]) -> list[Record]:
        """Fetch the records' schemas, and return the records that have one that the registry did not give.

        A schema never changes, so it is cached. A missing one is asked for again, since it may be registered later.
        """
        numbers = list(map(_schema_id_of, records))
        wanted = {number: None for number in dict.fromkeys(numbers) if number is not None}
        if len(self._schemas) > MAX_CACHED_SCHEMAS:
            self._schemas = {number: self._schemas[number] for number in wanted.keys() & self._schemas.keys()}
            self._retry_at_s = {number: self._retry_at_s[number] for number in wanted.keys() & self._retry_at_s.keys()}
        now_s = time.monotonic()
        if missing := [n for n in wanted if n not in self._schemas or self._retry_at_s.get(n, math.inf) <= now_s]:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(DEADLINE_S)) as client:
                await self._fetch_or_reject(client, missing)
        if not self._retry_at_s:
            return []
        return [record for record, number in zip(records, numbers, strict=True) if number in self._retry_at_s]

    async def _fetch_or_reject(self, client: aiohttp.ClientSession, numbers: Iterable[SchemaId]) -> None:
        """Fetch these schemas with retries, and cache a rejection in the place of each that keeps failing."""
        began_s = time.monotonic()
        pauses_s: Sequence[float] = REPLAY_PAUSES_S if self._is_replay else PAUSES_S
        if began_s < self._pauses_resume_s:  # a steady stream of bad records must not slow the good ones down
            pauses_s = (0,) * len(PAUSES_S)
        for attempt, pause_s in enumerate((0, *pauses_s), 1):
            await asyncio.sleep(pause_s)
            if not (failures := await self._try_each(client, numbers)):
                return
            # With a fixed number of control requests, a balancer could send every attempt to the same broken node.
            for _ in range(attempt):
                await self._require_working(client, failures)
            numbers = failures.keys()
        now_s = time.monotonic()
        retry_at_s = now_s + RETRY_AFTER_S + RETRY_FACTOR * (now_s - began_s - sum(pauses_s))
        self._pauses_resume_s = retry_at_s + NO_PAUSES_S
        for number, error in failures.items():
            self._schemas[number] = Rejected("malformed", f"cannot be fetched from the Schema Registry: {error.cause}")
            self._retry_at_s[number] = retry_at_s

    async def _try_each(
        self, client: aiohttp.ClientSession, numbers: Iterable[SchemaId]
    ) -> dict[SchemaId, RegistryError]:
        """Ask for each schema once, and return the failures that may be the fault of either schema or registry."""
        failures = {}
        for number in numbers:
            if not self._api.can_look_up(number):
                self._schemas[number] = NOT_APICURIO
                continue
            try:
                self._schemas[number] = await self._api.fetch(client, number)
                self._retry_at_s.pop(number, None)
                self._last_served = number
            except NotFound:
                self._schemas[number] = LONG_PREFIX if number == 0 else UNKNOWN
                self._retry_at_s[number] = -math.inf
            except RegistryError as error:
                failures[number] = error
                if error.status is None:  # a silent registry must not cost a deadline for every schema
                    await self._require_working(client, {number: error})
        return failures

    async def _require_working(self, client: aiohttp.ClientSession, failures: Mapping[SchemaId, RegistryError]) -> None:
        """Make the control request, and raise an error unless it shows that the registry works for this client.

        The request follows no references, since the failing schema may share one of them. Until a schema has been
        served, it asks for the id 0, to which a working registry says "no such schema". That answer needs no right to
        any schema, so it proves nothing after one of the `CLIENT_REFUSALS`.
        """
        number, error = next(iter(failures.items()))
        control = self._last_served
        if control is None:
            control = number._replace(number=0) if isinstance(number, ApicurioId) else 0
        try:
            await self._api.look_up(client, control)
        except NotFound:
            if refusals := [each for each in failures.values() if each.status in CLIENT_REFUSALS]:
                raise refusals[0] from None
        except RegistryError:
            raise error from None


def _schema_id_of(record: Record) -> SchemaId | None:
    try:
        return None if record.value is None else schema_id(message_of(record))
    except Rejected:  # Decoding it will say why.
        return None
