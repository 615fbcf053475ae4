"""Enrolment under clients that stall, and what `join` says when it cannot be served."""

import socket
import ssl
from contextlib import ExitStack, contextmanager, suppress

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from coordinator.enrolment import registry
from coordinator.web import server
from coordinator.web.enrolment import enrolment_app
from edge_agent.fleet import identity

HALF_SENT = {
    "headers": b"POST /v1/join HTTP/1.1\r\nHost: fleet\r\n",
    "body": b"POST /v1/join HTTP/1.1\r\nHost: fleet\r\nContent-Length: 99\r\n\r\n{",
}


@contextmanager
def enrolment(desk, app):
    with desk.operator() as fleet:
        listener = server.listen("127.0.0.1", fleet.config.enrolment_port, "enrolment")
        with server.serving(app(fleet), listener, fleet.folder.credentials):
            yield registry.invite(desk.fleet, {"newcomer": None})[0]


def stall(code, context, stage):
    connection = socket.create_connection((code.host, code.port), 10)
    if stage != "handshake":
        connection = context.wrap_socket(connection, server_hostname=code.host)
        connection.sendall(HALF_SENT[stage])
    return connection


def test_hundreds_of_stalled_clients_do_not_keep_a_device_out(desk, tmp_path, caplog):
    context = ssl.create_default_context(cafile=desk.root / "ca.pem")
    with enrolment(desk, enrolment_app) as code, ExitStack() as held:
        for number in range(510):
            held.enter_context(stall(code, context, "body" if number % 2 else "headers"))
        assert identity.join(code, "hot-water-tank", tmp_path / "state").name == "newcomer"
    assert not caplog.records


@pytest.mark.parametrize("stage", ["handshake", "headers", "body"])
def test_a_stalled_connection_is_closed_in_time(desk, monkeypatch, caplog, stage):
    monkeypatch.setattr(server, "CONNECTION_S", 1.0 if stage == "handshake" else 3.0)  # others must shake hands first
    context = ssl.create_default_context(cafile=desk.root / "ca.pem")
    with enrolment(desk, enrolment_app) as code, stall(code, context, stage) as stalled, suppress(ConnectionError):
        assert stalled.recv(1) == b""
    assert not caplog.records


def test_join_does_not_take_a_busy_coordinator_for_another_fleet(desk, tmp_path):
    def busy(fleet):
        return Starlette(routes=[Route("/v1/ca", PlainTextResponse("Service Unavailable", 503))])

    with enrolment(desk, busy) as code, pytest.raises(identity.Unreachable, match=r"busy.*503.*try again"):
        identity.join(code, "hot-water-tank", tmp_path / "state")
