"""The OPC UA driver. It reads a server's nodes in one request, and trusts only values whose status is good."""

import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

import msgspec
from asyncua import Client, ua

from edge_agent.drivers.driver import Driver, DriverError, Rejected
from edge_agent.drivers.logins import read_secret
from edge_agent.drivers.opcua.session import Session
from edge_agent.drivers.opcua.settings import OpcServer
from edge_agent.drivers.settings import Point, Sample
from edge_agent.drivers.waiting import EventLoop

NODES_A_REQUEST, MOST_LISTED, LISTING_S = 100, 2000, 60.0
_RANGES = {
    "Boolean": range(2),
    "SByte": range(-(2**7), 2**7),
    "Byte": range(2**8),
    **{f"Int{bits}": range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for bits in (16, 32, 64)},
    **{f"UInt{bits}": range(2**bits) for bits in (16, 32, 64)},
}

T = TypeVar("T")

logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it logs every failure, and the driver logs changes


class OpcUa(Driver[OpcServer]):
    def __init__(self, devices: Mapping[str, OpcServer], period_s: float, speed: float = 1.0) -> None:
        super().__init__(devices, period_s, speed)
        self._sessions = {
            name: Session(server, read_secret(server.password_file, f"devices.{name}.password_file"))
            for name, server in devices.items()
        }
        self._types: dict[Point, ua.VariantType] = {}  # a write must have its node's own
        self._loop = EventLoop("opcua")

    def read(self, points: list[Point]) -> dict[Point, Sample]:
        by_device = [[point for point in points if point.device == name] for name in self.devices]
        batches = [own[first:][:NODES_A_REQUEST] for own in by_device for first in range(0, len(own), NODES_A_REQUEST)]
        replies = self.ask_all(
            (batch[0].device, partial(self._request, batch[0].device, partial(_read, batch))) for batch in batches
        )
        samples: dict[Point, Sample] = {}
        for batch, reply in zip(batches, replies, strict=True):
            if isinstance(reply, DriverError):
                samples |= dict.fromkeys(batch, Sample(fault=str(reply)))
            else:
                samples |= zip(batch, map(self._sample, batch, reply), strict=True)
        return samples

    def write(self, point: Point, value: float) -> None:
        if point not in self._types and (fault := self.read([point])[point].fault) and point not in self._types:
            raise DriverError(fault)
        raw, kind = point.raw_for(value), self._types[point]
        if kind.name in _RANGES:
            if round(raw) not in _RANGES[kind.name]:
                raise Rejected(f"{value:g} does not fit the node, whose type is {kind.name}")
            raw = bool(round(raw)) if kind == ua.VariantType.Boolean else round(raw)

        async def write(client: Client) -> None:
            data = ua.DataValue(ua.Variant(raw, kind), SourceTimestamp=None)  # PLCs refuse a write with a time
            (status,) = await client.uaclient.write_attributes([_node_id(point)], [data], ua.AttributeIds.Value)
            if not status.is_good():
                raise Rejected(f"the server answers {status.name}")

        self.ask(point.device, partial(self._request, point.device, write))

    def is_bit(self, point: Point) -> bool:
        if point not in self._types:
            self.read([point])
        return self._types.get(point) == ua.VariantType.Boolean

    def offers(self, name: str, wait_s: float) -> dict[str, str]:
        return self._request(name, _variables, LISTING_S)

    def close(self) -> None:
        for session in self._sessions.values():
            with suppress(DriverError):
                self._loop.call(session.drop(), 1)
        self._loop.close()

    def _sample(self, point: Point, data: ua.DataValue) -> Sample:
        value = data.Value and data.Value.Value
        if data.Value and isinstance(value, int | float):
            self._types[point] = data.Value.VariantType
        if data.StatusCode and not data.StatusCode.is_good():
            return Sample(fault=f"the server reports {data.StatusCode.name}")
        if not isinstance(value, int | float):
            return Sample(fault="its value is no number")
        single, whole = self._types[point] == ua.VariantType.Float, type(value) is int
        raw = float(f"{value:.7g}") if single else float(value)  # single precision holds 7 digits
        age_s = max(time.time() - data.SourceTimestamp.timestamp(), 0) * self.speed if data.SourceTimestamp else 0.0
        rounding = 2e-6 * abs(raw) if single else 0.0
        return point.sample_of(raw, age_s=age_s, step=1.0 if whole else rounding)

    def _request(self, name: str, use: Callable[[Client], Awaitable[T]], timeout_s: float | None = None) -> T:
        session = self._sessions[name]

        async def request() -> T:
            try:
                return await use(await session.client())
            except DriverError:
                raise
            except Exception as error:  # asyncua passes on what its sockets, ciphers and decoders raise
                cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
                raise DriverError(f"cannot reach the server: {cause}") from error

        try:
            return self._loop.call(request(), timeout_s or self.timeouts_s[name])
        except DriverError as error:
            if not isinstance(error, Rejected):
                self._loop.start(session.drop())
            raise


def _node_id(point: Point) -> ua.NodeId:
    try:
        return ua.NodeId.from_string(point.location[1])
    except ua.UaError:
        return ua.NodeId()  # which the server reports as unknown


async def _read(points: list[Point], client: Client) -> list[ua.DataValue]:
    values = await client.uaclient.read_attributes(list(map(_node_id, points)), ua.AttributeIds.Value)
    if len(values) != len(points):
        raise DriverError(f"asked for {len(points)} values and got {len(values)}")
    return values


async def _variables(client: Client) -> dict[str, str]:
    """Those outside the standard's own namespace."""
    found, seen, waiting = {}, set[str](), deque([client.nodes.objects])
    while waiting and len(seen) < MOST_LISTED:
        for child in await waiting.popleft().get_children_descriptions():
            if child.NodeId.NamespaceIndex and (text := child.NodeId.to_string()) not in seen:
                seen.add(text)
                waiting.append(node := client.get_node(child.NodeId))
                if child.NodeClass == ua.NodeClass.Variable:
                    data = await node.read_data_value(raise_on_bad_status=False)
                    found[f"node = {msgspec.json.encode(text).decode()}"] = str(data.Value and data.Value.Value)
    return found
