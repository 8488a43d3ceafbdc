"""This module decides which certificates Argand's clients trust, and which proxy their HTTPS requests use."""

import base64
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from argand.kafka.ports import Refused


def tls_context(ca_file: Path | None = None, option: str = "", *, with_system: bool = False) -> ssl.SSLContext:
    """Return a context that verifies the server's chain and host name, in the same way under every Python version.

    It trusts the authorities in `ca_file`, and the system's if there is no file or `with_system` is set. An unusable
    file raises `Refused`, which names the `option` that gave it.
    """
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        why = "expected a PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise Refused(f"cannot use {option} {ca_file}: {why}") from None
    if with_system and ca_file:
        context.load_default_certs()
    # Python 3.13 turned both flags on. The first demands extensions that many private authorities leave out,
    # such as a key usage or an authority key identifier. The second lets an intermediate authority be trusted.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def proxy_arguments(url: str) -> dict[str, Any]:
    """Return the arguments that send an aiohttp request through HTTPS_PROXY, unless NO_PROXY names the host.

    Plain HTTP is for a neighbour, such as another container, so it never uses a proxy. aiohttp's `trust_env` would
    also read ~/.netrc, and send a login from it or fail if the request has its own.
    """
    from urllib.request import getproxies, proxy_bypass  # slow to load, and few commands need it

    target, proxy = urlsplit(url), getproxies().get("https")
    if target.scheme != "https" or not proxy or proxy_bypass(target.netloc.rpartition("@")[2]):
        return {}
    scheme, _, rest = proxy.rpartition("://")
    login, _, address = rest.rpartition("@")
    # The login goes in a header, because aiohttp's errors quote the proxy's URL.
    headers = {"Proxy-Authorization": basic_authorization(unquote(login))} if login else None
    return {"proxy": f"{scheme or 'http'}://{address}", "proxy_headers": headers}


def basic_authorization(login: str) -> str:
    """Return the header value for a login of the form USER:PASSWORD."""
    return f"Basic {base64.b64encode(login.encode()).decode()}"
