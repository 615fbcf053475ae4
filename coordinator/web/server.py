"""Runs an ASGI app on a thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request

from stoker.errors import InputError
from stoker.wire.link import Credentials

MAX_BODY_BYTES = 4096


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
        limit_concurrency=500,
        timeout_graceful_shutdown=1,
    )
    config.load()
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield config
    finally:
        server.should_exit = True
        thread.join(3)


async def small_body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the request is larger than {MAX_BODY_BYTES} bytes")
    return body
