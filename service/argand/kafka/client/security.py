"""This module turns the TLS and SASL settings into the arguments that every aiokafka client takes."""

import logging
import ssl
from typing import Any, NoReturn

from argand.kafka.client.oauth import TokenProvider
from argand.kafka.ports import Refused
from argand.kafka.settings import ClusterSettings
from argand.kafka.tls import tls_context

# At debug level this logger prints every request, and a SASL request holds the password.
logging.getLogger("aiokafka.conn").addFilter(lambda record: record.levelno > logging.DEBUG)


def security_arguments(settings: ClusterSettings) -> dict[str, Any]:
    protocol = "SSL" if settings.uses_tls else "PLAINTEXT"
    context = _broker_context(settings) if settings.uses_tls else None
    arguments = {"security_protocol": protocol, "ssl_context": context}
    if settings.sasl_mechanism is None:
        return arguments
    arguments |= {"security_protocol": f"SASL_{protocol}", "sasl_mechanism": settings.sasl_mechanism}
    password = _password(settings)
    if settings.sasl_mechanism == "OAUTHBEARER":  # A token's file may be renewed, so it is read for each connection.
        return arguments | {"sasl_oauth_token_provider": TokenProvider(settings, lambda: _password(settings))}
    return arguments | {"sasl_plain_username": settings.sasl_username, "sasl_plain_password": password}


def _broker_context(settings: ClusterSettings) -> ssl.SSLContext:
    certificate, key = settings.tls_cert_file, settings.tls_key_file

    def refuse_to_prompt() -> NoReturn:
        raise Refused(f"the private key in {key or certificate} is encrypted; give one that is not")

    context = tls_context(settings.tls_ca_file, "--tls-ca-file")
    if certificate:
        try:
            context.load_cert_chain(certificate, key, password=refuse_to_prompt)
        except OSError as error:
            files = f"--tls-cert-file {certificate}" + (f" with --tls-key-file {key}" if key else "")
            why = "expected a PEM certificate and its key" if isinstance(error, ssl.SSLError) else error.strerror
            raise Refused(f"cannot use {files}: {why}") from None
    return context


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
