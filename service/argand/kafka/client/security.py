"""TLS and SASL settings, as the arguments that every aiokafka client takes."""

import logging
import ssl
from typing import Any, NoReturn

from argand.kafka.client.oauth import TokenProvider
from argand.kafka.ports import Refused
from argand.kafka.settings import ClusterSettings

# At debug level this logger prints every request, and a SASL request holds the password.
logging.getLogger("aiokafka.conn").addFilter(lambda record: record.levelno > logging.DEBUG)


def security_arguments(settings: ClusterSettings) -> dict[str, Any]:
    protocol = "SSL" if settings.uses_tls else "PLAINTEXT"
    arguments = {"security_protocol": protocol, "ssl_context": _tls_context(settings) if settings.uses_tls else None}
    if settings.sasl_mechanism is None:
        return arguments
    arguments |= {"security_protocol": f"SASL_{protocol}", "sasl_mechanism": settings.sasl_mechanism}
    password = _password(settings)
    if settings.sasl_mechanism == "OAUTHBEARER":  # whatever renews a token's file does so while the service runs
        return arguments | {"sasl_oauth_token_provider": TokenProvider(settings, lambda: _password(settings))}
    return arguments | {"sasl_plain_username": settings.sasl_username, "sasl_plain_password": password}


def _tls_context(settings: ClusterSettings) -> ssl.SSLContext:
    """Python's default context verifies both the chain and the host name."""
    certificate, key = settings.tls_cert_file, settings.tls_key_file

    def refuse_to_prompt() -> NoReturn:
        raise Refused(f"the private key in {key or certificate} is encrypted; give one that is not")

    try:
        context = ssl.create_default_context(cafile=settings.tls_ca_file)
    except OSError as error:
        raise Refused(f"cannot use --tls-ca-file {settings.tls_ca_file}: {_why(error, 'a PEM certificate')}") from None
    if certificate:
        try:
            context.load_cert_chain(certificate, key, password=refuse_to_prompt)
        except OSError as error:
            files = f"--tls-cert-file {certificate}" + (f" with --tls-key-file {key}" if key else "")
            raise Refused(f"cannot use {files}: {_why(error, 'a PEM certificate and its key')}") from None
    return context


def _why(error: OSError, expected: str) -> str:
    return f"expected {expected}" if isinstance(error, ssl.SSLError) else str(error.strerror)


def _password(settings: ClusterSettings) -> str:
    if (file := settings.sasl_password_file) is None:
        assert settings.sasl_password is not None
        return settings.sasl_password.get_secret_value()
    try:
        if password := file.read_text(encoding="utf-8").rstrip("\r\n"):
            return password
        why = "it is empty"
    except UnicodeError:  # its message would quote a byte of the password
        why = "it is not UTF-8 text"
    except OSError as error:
        why = str(error.strerror)
    raise Refused(f"cannot use --sasl-password-file {file}: {why}")
