"""This module makes one post to the *receiver*, the server at the notifier's URL, and interprets its answer.

The URL is a secret. aiohttp's errors quote it and an error page may too, so neither is ever passed on.
"""

import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Literal, NamedTuple

import aiohttp
import msgspec
from pydantic import SecretStr
from yarl import URL

from argand.kafka.tls import proxy_arguments, tls_context

DEADLINE_S = 15
MAX_RETRY_AFTER_S = 3600

Outcome = Literal["accepted", "limited", "failed"]  # "limited" is a 429.


class Answer(NamedTuple):
    outcome: Outcome
    why: str = ""
    retry_after_s: float = 0


class Receiver:
    def __init__(self, client: aiohttp.ClientSession, url: SecretStr) -> None:
        self._client, self._url = client, url
        self._proxy = proxy_arguments(url.get_secret_value())
        self._clock_ahead_s = 0.0

    def now_ms(self) -> int:
        """Return the time by the receiver's clock, or by this machine's until the receiver has answered."""
        return int((time.time() + self._clock_ahead_s) * 1000)

    async def post(self, body: object) -> Answer:
        data, headers = msgspec.json.encode(body), {"Content-Type": "application/json"}
        try:
            url = URL(self._url.get_secret_value(), encoded=True)  # A signed URL must go exactly as it was given.
            # A redirect would turn the post into a GET, whose 200 would pass for delivery.
            async with self._client.post(
                url, data=data, headers=headers, allow_redirects=False, **self._proxy
            ) as reply:
                text = b""
                with suppress(aiohttp.ClientError, TimeoutError):  # the status has said enough
                    text = await reply.content.read(100)
        except Exception as error:
            return Answer("failed", f"the receiver cannot be reached: {_cause(error)}")
        if (date_s := _epoch_s(reply.headers.get("Date", ""))) is not None:
            self._clock_ahead_s = date_s - time.time()
        return self._meaning(reply.status, text.decode(errors="replace"), reply.headers.get("Retry-After", ""))

    def _meaning(self, status: int, text: str, retry_after: str) -> Answer:
        # Only an error code like Slack's `channel_is_archived` is safe to log.
        is_code = re.fullmatch(r"[a-z]+(_[a-z]+)+", text) and text not in self._url.get_secret_value()
        why = f"the receiver answered {status}" + (f" ({text})" if is_code else "")
        if 200 <= status < 300:
            return Answer("accepted")
        is_seconds = re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after)
        wait_s = float(retry_after) if is_seconds else (_epoch_s(retry_after) or 0) - self.now_ms() / 1000
        return Answer("limited" if status == 429 else "failed", why, min(max(wait_s, 0), MAX_RETRY_AFTER_S))


@asynccontextmanager
async def connect(url: SecretStr) -> AsyncIterator[Receiver]:
    timeout, connector = aiohttp.ClientTimeout(DEADLINE_S), aiohttp.TCPConnector(ssl=tls_context())
    async with aiohttp.ClientSession(timeout=timeout, connector=connector) as client:
        yield Receiver(client, url)


def _cause(error: Exception) -> str:
    match error:
        case TimeoutError():
            return "no answer in time"
        case aiohttp.ClientConnectorDNSError():
            return "its host name is unknown"
        case aiohttp.ClientConnectorCertificateError():
            return "its certificate is not trusted"
        case aiohttp.ClientSSLError():
            return "TLS failed"
        case OSError(errno=int(number)):
            return os.strerror(number)
    return type(error).__name__


def _epoch_s(http_date: str) -> int | None:
    with suppress(ValueError, OverflowError):
        return mktime_tz(parts) if (parts := parsedate_tz(http_date)) else None
    return None
