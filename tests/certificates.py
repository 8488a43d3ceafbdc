"""The tests' certificates are made on the spot, and are as bare as many private authorities make them.

An authority has no key usage, and a server's certificate has no authority key identifier, as with Strimzi's.
OpenSSL's strict check refuses both.
"""

import ssl
import subprocess


def make_certificate(folder, name, authority=None, *extensions, is_authority=False):
    """Write NAME.crt and NAME.key. With no authority, the certificate is a root authority."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-days", "2", "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
    if authority:
        command += ["-CA", f"{authority}.crt", "-CAkey", f"{authority}.key"]
    if authority and not is_authority:
        extensions += ("basicConstraints=CA:FALSE", "authorityKeyIdentifier=none")
    for extension in extensions:
        command += ["-addext", extension]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def server_context(folder, name):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / f"{name}.crt", folder / f"{name}.key")
    return context
