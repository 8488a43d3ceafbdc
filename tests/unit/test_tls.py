"""These tests cover whom the HTTPS clients trust, and which proxy they use."""

import asyncio
import base64
import os
import traceback
from contextlib import asynccontextmanager, suppress

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic import SecretStr

from argand.kafka.client.security import security_arguments
from argand.kafka.decoding import Decoding
from argand.kafka.ports import Refused
from argand.kafka.settings import ClusterSettings, RegistrySettings
from argand.notify.receiver import connect
from argand.readings.settings import ReadingSettings
from tests.certificates import make_certificate, server_context
from tests.kafka.broker import HOST, require
from tests.support import FakeRecord


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require("openssl")
    folder = tmp_path_factory.mktemp("certificates")
    for authority in ("private-ca", "public-ca", "other-ca"):
        make_certificate(folder, authority)
    make_certificate(folder, "intermediate-ca", "other-ca", is_authority=True)
    for name in ("private", "public", "other", "intermediate"):
        make_certificate(folder, name, f"{name}-ca", f"subjectAltName=IP:{HOST}")
    make_certificate(folder, "misnamed", "private-ca", "subjectAltName=DNS:elsewhere.example")
    return folder


@pytest.fixture(autouse=True)
def environment(folder, monkeypatch):
    """The system trusts `public-ca`, and has no proxy."""
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "public-ca.crt"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@asynccontextmanager
async def serving(folder, certificate):
    """Yield the URL of a server whose one answer is both a token and a schema."""

    async def answer(request):
        assert "Proxy-Authorization" not in request.headers
        return web.json_response({"access_token": "granted", "schema": '"int"'})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    server = TestServer(app, host=HOST)
    await server.start_server(ssl=certificate and server_context(folder, certificate))
    try:
        yield str(server.make_url(""))
    finally:
        await server.close()


@asynccontextmanager
async def proxying(status=200):
    """Yield a proxy's address, and the heads of the requests that it gets."""
    heads = []

    async def relay(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(f"HTTP/1.1 {status} Whatever\r\n\r\n".encode())
        if status != 200:
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection(HOST, head.split()[1].rpartition(":")[2])
        return await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))

    async with await asyncio.start_server(tunnel, HOST) as server:
        yield f"{HOST}:{server.sockets[0].getsockname()[1]}", heads


async def get_token(url, ca_file):
    login = {"sasl_mechanism": "OAUTHBEARER", "sasl_username": "id", "sasl_password": "secret"}
    arguments = security_arguments(ClusterSettings(tls_ca_file=ca_file, sasl_oauth_url=url, **login))
    assert await arguments["sasl_oauth_token_provider"].token() == "granted"


async def get_schema(url, ca_file):
    login = {"schema_registry_username": "ann", "schema_registry_password": "secret"}
    settings = RegistrySettings(schema_registry=url, schema_registry_ca_file=ca_file, **login)
    decoding, message = Decoding(ReadingSettings(format="avro"), settings), b"\0\0\0\0\1\x0e"
    await decoding.prepare([FakeRecord(message)])
    assert decoding.decode(message) == 7


each_client = pytest.mark.parametrize("get", [get_token, get_schema])


@each_client
@pytest.mark.parametrize("name", ["private", "intermediate"])
async def test_an_authority_in_the_file_is_trusted(folder, get, name):
    async with serving(folder, name) as url:
        await get(url, folder / f"{name}-ca.crt")


@each_client
async def test_without_a_file_the_systems_authorities_are_trusted(folder, get):
    async with serving(folder, "public") as url:
        await get(url, None)


async def test_a_public_token_endpoint_works_beside_a_private_authority_for_kafka(folder):
    async with serving(folder, "public") as url:
        await get_token(url, folder / "private-ca.crt")


async def test_the_registrys_file_replaces_the_systems_authorities(folder):
    async with serving(folder, "public") as url:
        with pytest.raises(ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            await get_schema(url, folder / "private-ca.crt")


@pytest.mark.parametrize(("get", "error"), [(get_token, Refused), (get_schema, ConnectionError)])
@pytest.mark.parametrize(("name", "cause"), [("other", "unable to get local issuer"), ("misnamed", "mismatch")])
async def test_the_chain_and_the_host_name_are_verified(folder, get, error, name, cause):
    async with serving(folder, name) as url:
        with pytest.raises(error, match=cause):
            await get(url, folder / "private-ca.crt")


@each_client
@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_https_goes_through_the_proxy(folder, monkeypatch, tmp_path, get, scheme):
    (tmp_path / "netrc").write_text("default login someone password else\n")  # it must not displace the login
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    async with serving(folder, "private") as url, proxying() as (proxy, heads):
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}bob:p%40ss@{proxy}")
        await get(url, folder / "private-ca.crt")
    (head,) = heads
    assert head.startswith(f"CONNECT {url.removeprefix('https://')} ")
    assert f"Proxy-Authorization: Basic {base64.b64encode(b'bob:p@ss').decode()}" in head


@each_client
@pytest.mark.parametrize(("certificate", "no_proxy"), [("private", f"elsewhere.example,{HOST}"), (None, "")])
async def test_no_proxy_and_plain_http_go_direct(folder, monkeypatch, get, certificate, no_proxy):
    async with serving(folder, certificate) as url, proxying() as (proxy, heads):
        for name, value in {
            "HTTPS_PROXY": f"http://{proxy}",
            "HTTP_PROXY": f"http://{proxy}",
            "NO_PROXY": no_proxy,
        }.items():
            monkeypatch.setenv(name, value)
        await get(url, folder / "private-ca.crt")
    assert heads == []


@each_client
async def test_a_proxy_that_refuses_is_an_outage_and_its_password_is_not_shown(folder, monkeypatch, get):
    password = "hunter2"
    async with serving(folder, "private") as url, proxying(status=407) as (proxy, _):
        monkeypatch.setenv("HTTPS_PROXY", f"http://bob:{password}@{proxy}")
        with pytest.raises(ConnectionError, match="407") as failure:
            await get(url, folder / "private-ca.crt")
    assert password not in "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize(("name", "outcome"), [("public", "accepted"), ("other", "failed")])
async def test_the_notifier_trusts_the_systems_authorities(folder, name, outcome):
    async with serving(folder, name) as url, connect(SecretStr(url)) as receiver:
        assert (await receiver.post({})).outcome == outcome


async def test_the_notifier_uses_the_proxy_and_sends_no_login_from_netrc(folder, monkeypatch, tmp_path):
    async def answer(request):
        logins.append(request.headers.get("Authorization"))
        return web.Response()

    (tmp_path / "netrc").write_text("default login someone password else\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    app, logins = web.Application(), []
    app.router.add_post("/", answer)
    server = TestServer(app, host=HOST)
    await server.start_server(ssl=server_context(folder, "public"))
    async with server, proxying() as (proxy, heads):
        monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy}")
        for url in (server.make_url("/"), server.make_url("/").with_user("ann").with_password("own")):
            async with connect(SecretStr(str(url))) as receiver:
                assert (await receiver.post({})).outcome == "accepted"
    assert logins == [None, f"Basic {base64.b64encode(b'ann:own').decode()}"]
    assert len(heads) == 2
