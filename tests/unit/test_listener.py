import asyncio
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest
from aiohttp import web
from yarl import URL

from argand.web import listener
from argand.web.listener import listening

HALF = b"GET / HTTP/1.1\r\nHost: localhost\r\n"
LARGE = 32 << 20  # This is more than the kernel buffers for a client that does not read.


@pytest.fixture
async def send():
    async def small(_):
        return web.Response(text="ok")

    async def large(_):
        return web.Response(body=bytes(LARGE))

    async def send(request):
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(address).port)
        writers.append(writer)
        writer.write(request)
        return reader

    app, writers = web.Application(), []
    app.add_routes([web.get("/", small), web.get("/large", large)])
    async with listening(app, "127.0.0.1", 0) as address:
        yield send
        for writer in writers:
            writer.close()


async def until_closed(reader):
    with suppress(ConnectionResetError):
        return await asyncio.wait_for(reader.read(), 10)
    return b""


async def test_the_oldest_connections_make_room_for_a_new_one(send, monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 8)
    held = [await send(HALF) for _ in range(20)]
    assert (await until_closed(await send(HALF + b"\r\n"))).endswith(b"ok")
    assert [await until_closed(reader) for reader in held[:13]] == [b""] * 13
    assert not any(reader.at_eof() or reader.exception() for reader in held[13:])


async def test_a_request_does_not_wait_its_turn_behind_stalled_ones(monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 40)
    async with listening(web.Application(), "127.0.0.1", 0) as address:
        with ExitStack() as stack:
            for request in [HALF] * 400 + [HALF + b"\r\n"]:
                client = stack.enter_context(socket.create_connection(("127.0.0.1", URL(address).port), timeout=5))
                client.sendall(request)
            for _ in range(10):
                await asyncio.sleep(0)
            client.setblocking(False)
            assert b" 404 " in client.recv(100)


async def test_a_connection_carries_one_request(send):
    reply = await until_closed(await send((HALF + b"Connection: keep-alive\r\n\r\n") * 3))
    assert reply.count(b"200 OK") == 1
    assert b"Connection: close\r\n" in reply


@pytest.mark.parametrize("sent", [b"", HALF])
async def test_an_unfinished_request_is_closed_at_the_deadline(send, monkeypatch, sent):
    monkeypatch.setattr(listener, "CONNECTION_DEADLINE_S", 0.05)
    assert await until_closed(await send(sent)) == b""


async def test_a_large_reply_arrives_whole_unless_the_client_stops_reading(send, monkeypatch):
    request = b"GET /large HTTP/1.1\r\nHost: localhost\r\n\r\n"
    assert len(await until_closed(await send(request))) > LARGE
    monkeypatch.setattr(listener, "CONNECTION_DEADLINE_S", 0.1)
    reader = await send(request)
    await asyncio.sleep(0.3)
    assert len(await until_closed(reader)) < LARGE


async def test_unread_replies_are_dropped_oldest_first_when_they_take_too_much_memory(send, monkeypatch):
    monkeypatch.setattr(listener, "MAX_UNSENT_BYTES", LARGE)
    readers = []
    for _ in range(3):
        readers.append(await send(b"GET /large HTTP/1.1\r\nHost: localhost\r\n\r\n"))
        await readers[-1].readexactly(1)
    assert [len(await until_closed(reader)) > LARGE for reader in readers] == [False, False, True]


async def test_a_long_path_is_refused_and_a_long_query_is_not(send):
    for target, status in ((b"/" * 32_000, b" 414 "), (b"/?" + b"x" * 32_000, b" 200 ")):
        assert status in await until_closed(await send(b"GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n" % target))


async def test_a_request_of_too_many_bytes_is_dropped(send):
    headers = b"".join(b"X-%d: %s\r\n" % (number, b"x" * 8000) for number in range(20))
    assert await until_closed(await send(HALF + headers + b"\r\n")) == b""


async def test_a_malformed_request_is_refused_without_a_traceback_in_the_log(send, caplog):
    assert b" 400 " in await until_closed(await send(HALF + b"no colon\r\n\r\n"))
    assert not caplog.records


def test_the_listener_does_not_load_the_engine():
    code = "import sys, argand.web.listener; print({'numba', 'numpy', 'argand.engine'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


async def test_a_connection_is_offered_for_diversion_only_once_it_has_sent_something(monkeypatch):
    def divert(client, start):
        client.sendall(b"diverted " + client.recv(len(start)))
        return True

    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 4)
    async with listening(web.Application(), "127.0.0.1", 0, divert) as address:
        idle = [await asyncio.open_connection("127.0.0.1", URL(address).port) for _ in range(6)]
        assert [await until_closed(reader) for reader, _ in idle[:2]] == [b""] * 2
        idle[-1][1].write(b"GET /")
        assert await until_closed(idle[-1][0]) == b"diverted GET /"
        for _, writer in idle:
            writer.close()
