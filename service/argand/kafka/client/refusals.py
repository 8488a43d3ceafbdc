"""This module tells a refusal (a wrong login, certificate or ACL) from an outage, and says what to change.

A restarting broker also drops connections, so only a definite answer counts as a refusal.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from aiokafka import errors
from aiokafka.conn import create_conn
from aiokafka.protocol.admin import SaslHandShakeRequest

from argand.kafka.ports import Refused

PROBE_DEADLINE_S = 5
TLS_ALERT = 0x1503  # A TLS alert begins with these two bytes, which a plaintext client reads as part of a length.
NO_ANSWER = (OSError, errors.KafkaError)


@contextmanager
def needing(topic_right: str) -> Iterator[None]:
    """Turn an authorisation error into `Refused`. Kafka names only the resource, so the caller gives the right."""
    try:
        yield
    except errors.KafkaError as error:
        for cause in _causes(error):
            if right := _missing_right(cause, topic_right):
                raise not_authorized(right) from None
        raise


def raise_if_write_refused(error: BaseException, offset_topics: Iterable[str]) -> None:
    """Raise `Refused` if a transaction failed for want of a right.

    One failure fails every call in the transaction, so the missing right is told from the error and not from the call.
    """
    for cause in _causes(error):
        right = _missing_right(cause, "Write")
        # An error that names no topic comes from sending the group's offsets.
        if not right and isinstance(cause, errors.TopicAuthorizationFailedError):
            right = f"Read on the topic {' and '.join(sorted(offset_topics))}"
        if right:
            raise not_authorized(right) from None


def not_authorized(right: str) -> Refused:
    return Refused(f"not authorized: this needs {right}")


def _missing_right(error: BaseException, topic_right: str) -> str | None:
    name = error.args[0] if error.args else None
    match error:
        case errors.TopicAuthorizationFailedError() if name:
            names = ", ".join(sorted(name)) if isinstance(name, set) else name
            return f"{topic_right} on the topic {names}"
        case errors.GroupAuthorizationFailedError():
            return f"Read on the group {name}"
        case errors.TransactionalIdAuthorizationFailed():
            return f"Write on the transactional id {name}"
    return None


async def raise_if_refused(addresses: Iterable[tuple[str, int]], security: Mapping[str, Any]) -> None:
    """Connect once more to learn why connecting failed, since aiokafka only logs the cause."""
    for refusal in await asyncio.gather(*(_refusal(host, port, security) for host, port in addresses)):
        if refusal:
            raise Refused(refusal)


async def _refusal(host: str, port: int, security: Mapping[str, Any]) -> str | None:
    broker = f"the broker at {host}:{port}"
    try:
        async with _connection(host, port, security) as connection:
            # Only a listener that is waiting for a login answers this with its mechanisms.
            reply = await connection.send(SaslHandShakeRequest(""))
            if reply.error_code == errors.UnsupportedSaslMechanismError.errno:
                return f"{broker} needs a login: give --sasl-mechanism {' or '.join(sorted(reply.enabled_mechanisms))}"
    except NO_ANSWER as error:
        for cause in _causes(error):
            if answer := _definite_answer(cause, security):
                return f"{broker} {answer}"
        if security["ssl_context"] and not isinstance(error, TimeoutError | ConnectionRefusedError):
            with suppress(*NO_ANSWER):
                async with _connection(host, port, {}):  # asks for versions, and sends no credentials
                    return f"{broker} does not use TLS on that port"
    return None


def _definite_answer(error: BaseException, security: Mapping[str, Any]) -> str | None:
    mechanism = security.get("sasl_mechanism")
    match error:
        case ssl.SSLCertVerificationError():
            return f"has a certificate that is not trusted: {error.verify_message}"
        case ssl.SSLError() if _rejects_certificate(reason := getattr(error, "reason", None) or ""):
            return f"needs a client certificate that it trusts: check --tls-cert-file ({reason})"
        case asyncio.IncompleteReadError() if (error.expected or 0) >> 16 == TLS_ALERT:
            return "uses TLS on that port: give --tls or --tls-ca-file"
        case errors.SaslAuthenticationFailed() if mechanism == "OAUTHBEARER":
            return "refused the OAUTHBEARER token: it has expired, or is not for this cluster"
        case errors.SaslAuthenticationFailed():
            return f"refused the {mechanism} login of {security['sasl_plain_username']}: wrong user name or password"
        case errors.UnsupportedSaslMechanismError():
            return f"does not offer the SASL mechanism {mechanism}"
        case errors.IllegalSaslStateError():
            return "does not use SASL on that port"
    return None


def _rejects_certificate(reason: str) -> bool:
    return "ALERT" in reason and ("CERTIFICATE" in reason or "UNKNOWN_CA" in reason)


@asynccontextmanager
async def _connection(host: str, port: int, security: Mapping[str, Any]) -> AsyncIterator[Any]:
    async with asyncio.timeout(PROBE_DEADLINE_S):
        connection = await create_conn(host, port, client_id="argand", **security)
        try:
            yield connection
        finally:
            connection.close()


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
