"""This module gets and renews the tokens for SASL OAUTHBEARER."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote_plus

import msgspec
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import OAuthAuthenticator

from argand.kafka.ports import Refused, describe
from argand.kafka.settings import ClusterSettings
from argand.kafka.tls import basic_authorization, proxy_arguments, tls_context

DEADLINE_S = 10
MAX_ANSWER_BYTES = 256 * 1024
RENEW_AFTER = 0.5  # A token is renewed once this share of its remaining life has passed.


class Grant(msgspec.Struct):
    access_token: str = ""
    expires_in: float = 60


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """This gets tokens from --sasl-oauth-url by the client credentials grant. With no URL, `secret` is the token."""

    def __init__(self, settings: ClusterSettings, secret: Callable[[], str]) -> None:
        _notice_refusals()
        self._settings, self._secret = settings, secret
        # The token endpoint may share the brokers' private authority, or have a public certificate.
        self._tls = tls_context(settings.tls_ca_file, "--tls-ca-file", with_system=True)
        self._token, self._renew_at_s, self._expires_at_s = "", 0.0, 0.0

    def extensions(self) -> dict[str, str]:
        return dict(each.split("=", 1) for each in self._settings.sasl_oauth_extension)

    async def token(self) -> str:
        if self._settings.sasl_oauth_url is None:
            return self._secret()
        if (now_s := time.monotonic()) >= self._renew_at_s:
            try:
                grant = await self._ask(self._settings.sasl_oauth_url)
                self._token, self._expires_at_s = grant.access_token, now_s + grant.expires_in
            except (ConnectionError, Refused):
                if time.monotonic() >= self._expires_at_s:
                    raise
            self._renew_at_s = now_s + RENEW_AFTER * (self._expires_at_s - now_s)
        return self._token

    async def _ask(self, url: str) -> Grant:
        import aiohttp  # slow to load, and few commands need it

        client_id, scope, body = self._settings.sasl_username or "", self._settings.sasl_oauth_scope, bytearray()
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        headers = {"Authorization": basic_authorization(f"{quote_plus(client_id)}:{quote_plus(self._secret())}")}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(DEADLINE_S)) as client,
                client.post(
                    url, data=form, headers=headers, allow_redirects=False, ssl=self._tls, **proxy_arguments(url)
                ) as reply,
            ):
                while len(body) <= MAX_ANSWER_BYTES and (chunk := await reply.content.readany()):
                    body += chunk
        except aiohttp.ClientConnectorCertificateError as error:
            raise Refused(f"{url} has a certificate that is not trusted: {error.certificate_error}") from None
        except (aiohttp.ClientError, OSError) as error:
            # Not chained: aiohttp's errors hold the request's headers, and so the secret.
            raise ConnectionError(f"cannot reach {url} for a token: {describe(error)}") from None
        if reply.status == 429 or reply.status >= 500:
            raise ConnectionError(f"{url} answered {reply.status} and gave no token")
        with suppress(ValueError, RecursionError):
            if reply.status == 200 and (grant := msgspec.json.decode(body, type=Grant, strict=False)).access_token:
                return grant
        raise Refused(f"{url} answered {reply.status} and gave {client_id} no token; check the URL, secret and scope")


@cache
def _notice_refusals() -> None:
    """Make aiokafka fail on a refused token. The broker sends a challenge and no error, which passes for a login."""
    step = OAuthAuthenticator.step

    async def checked_step(authenticator: Any, challenge: bytes | None) -> Any:
        if challenge:
            raise errors.SaslAuthenticationFailed("the token was refused")
        return await step(authenticator, challenge)

    OAuthAuthenticator.step = checked_step
