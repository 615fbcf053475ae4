"""Runs an ASGI app on a thread."""

import asyncio
import logging
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from stoker.errors import InputError
from stoker.wire.link import Credentials

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 4096
MAX_CONNECTIONS = 300  # for each server; together they stay under the usual limit of 1024 open files
CONNECTION_S = 15.0  # for the TLS handshake, the one request and its answer


class _Listener(socket.socket):
    """Limits how long connections last and how many there are, so that stalled clients cannot keep others out.

    uvicorn has no time limit for a request, and does not see a connection until its TLS handshake is done.
    """

    def __init__(self, fileno: int) -> None:
        super().__init__(fileno=fileno)
        self._hosts: dict[socket.socket, str] = {}  # of each open connection, oldest first

    def accept(self) -> tuple[socket.socket, Any]:
        self._hosts = {each: host for each, host in self._hosts.items() if each.fileno() != -1}
        if len(self._hosts) >= MAX_CONNECTIONS:
            [(busiest, _)] = Counter(self._hosts.values()).most_common(1)
            self._cut(next(each for each, host in self._hosts.items() if host == busiest))
            raise BlockingIOError  # the event loop closes that connection, and then asks again
        connection, address = super().accept()
        self._hosts[connection] = address[0]
        asyncio.get_running_loop().call_later(CONNECTION_S, self._cut, connection)
        return connection, address

    def _cut(self, connection: socket.socket) -> None:
        self._hosts.pop(connection, None)
        with suppress(OSError):  # it has closed already
            connection.shutdown(socket.SHUT_RDWR)


def listen(host: str, port: int, what: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"{what} cannot listen on {host}:{port}: {error.strerror}; see fleet.toml") from error


@contextmanager
def serving(app: Starlette, listener: socket.socket, tls: Credentials | None) -> Iterator[uvicorn.Config]:
    config = uvicorn.Config(
        app,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        loop="asyncio",  # uvloop would not call the listener's `accept`
        headers=[("Connection", "close")],  # or the time limit could cut a later request short
        timeout_graceful_shutdown=1,
    )
    config.load()
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([_Listener(listener.detach())],), daemon=True)
    thread.start()
    try:
        yield config
    finally:
        server.should_exit = True
        thread.join(3)


async def small_body(request: Request) -> bytes:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"the request is larger than {MAX_BODY_BYTES} bytes")
    except ClientDisconnect:
        raise HTTPException(400, "the request was cut short") from None
    return body


async def unavailable(request: Request, error: Exception) -> Response:
    """The client may be anyone, so the details go to the log."""
    log.error("a request failed: %s", error)
    return PlainTextResponse("it cannot use its store or its disk; its log says why", 503)
