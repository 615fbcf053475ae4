"""Connections to a site's devices. Every request has a bounded time, and a silent device is left alone for a while."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlsplit

from pymodbus import FramerType
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ModbusIOException

from edge_agent.modbus.points import Device, Place

log = logging.getLogger(__name__)

MAX_WORDS = 64  # in one read; small devices take fewer than the protocol's 125
LONGEST_BACKOFF = 32  # timeouts
_READS = {
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
    "input": "read_input_registers",
    "holding": "read_holding_registers",
}
_EXCEPTIONS = {1: "illegal function", 2: "illegal address", 3: "illegal value", 4: "device failure", 6: "device busy"}
_GATEWAY_EXCEPTIONS = (10, 11)  # the gateway answers, and the device behind it does not


class BusError(Exception):
    pass


class Rejected(BusError):
    """The device is there, and said no."""


class _Line:
    """One connection, shared by the devices at one address."""

    def __init__(self, device: Device) -> None:
        url = urlsplit(device.address)
        self.keep_open, self.serial = device.keep_open, url.scheme == "rtu"
        self.quiet_until_s = 0.0
        self.client: Any
        if self.serial:
            settings: dict[str, Any] = device.model_dump(include={"baudrate", "parity", "stopbits"})
            self.client = ModbusSerialClient(url.path, retries=0, **settings)
        else:
            framer = FramerType.RTU if url.scheme == "rtu+tcp" else FramerType.SOCKET
            self.client = ModbusTcpClient(str(url.hostname), port=url.port or 502, framer=framer, retries=0)

    def ask(self, request: Callable[[Any], Any], timeout_s: float) -> Any:
        if (quiet_s := self.quiet_until_s - time.monotonic()) > 0:
            time.sleep(quiet_s)
        self.client.comm_params.timeout_connect = self.client.transaction.comm_params.timeout_connect = timeout_s
        reused = self.client.connected
        if not self.client.connect():
            raise BusError("the serial port cannot be opened" if self.serial else "cannot connect")
        try:
            return request(self.client)
        except ModbusIOException as error:
            # RTU replies carry no number, so a late one would pass for the answer to the next request.
            # Closing drops it on a network; on a serial line only waiting does.
            self.client.close()
            self.quiet_until_s = time.monotonic() + timeout_s * self.serial
            raise BusError(f"no reply within {timeout_s:g} s") from error
        except Exception as error:  # sockets, termios and pymodbus's decoder each raise their own
            self.client.close()
            if reused:  # gateways drop idle connections, and USB adapters come back as new files
                return self.ask(request, timeout_s)
            raise BusError("the connection broke") from error


class Bus:
    def __init__(self, devices: dict[str, Device], period_s: float) -> None:
        self._devices = devices
        self._timeout_s = {name: device.timeout_s or min(1.0, period_s / 2) for name, device in devices.items()}
        self._lines = {device.address: _Line(device) for device in devices.values()}
        self._backoff: dict[str, tuple[int, float, str]] = {}  # failures, when to try again, and the cause
        self.errors = 0

    @property
    def silent(self) -> dict[str, str]:
        return {name: cause for name, (_, _, cause) in self._backoff.items()}

    def read(self, places: Iterable[Place]) -> dict[Place, list[int] | BusError]:
        """Neighbouring points share a request. A gap never does: one unmapped register fails a whole read."""
        results: dict[Place, list[int] | BusError] = {}
        for batch in _batches(places):
            first = batch[0]
            try:
                words = self._read(first._replace(words=max(p.register + p.words for p in batch) - first.register))
                results |= {p: words[p.register - first.register :][: p.words] for p in batch}
            except BusError as error:
                if isinstance(error, Rejected) and len(batch) > 1:  # find the point that it objects to
                    for place in batch:
                        results |= self.read([place])
                else:
                    results |= dict.fromkeys(batch, error)
        return results

    def write(self, place: Place, words: list[int]) -> None:
        device = self._devices[place.device]
        if place.table == "coil":
            self._ask(place, "write_coil", bool(words[0]))
        elif len(words) == 1 and not device.write_multiple:
            self._ask(place, "write_register", words[0])
        else:
            self._ask(place, "write_registers", words)

    def try_all_again(self) -> None:
        self._backoff = {name: (count, 0.0, cause) for name, (count, _, cause) in self._backoff.items()}

    def rest(self) -> None:
        """Between polls."""
        for line in self._lines.values():
            if not line.keep_open:
                line.client.close()

    def close(self) -> None:
        for line in self._lines.values():
            line.client.close()

    def _read(self, place: Place) -> list[int]:
        reply = self._ask(place, _READS[place.table], count=place.words)
        bits = place.table in ("coil", "discrete")
        words = [int(bit) for bit in reply.bits[: place.words]] if bits else reply.registers
        if len(words) != place.words:
            self._lines[self._devices[place.device].address].client.close()
            raise BusError(f"asked for {place.words} values and got {len(words)}")
        return words

    def _ask(self, place: Place, method: str, *values: Any, **options: int) -> Any:
        name, device = place.device, self._devices[place.device]
        failures, retry_s, cause = self._backoff.get(name, (0, 0.0, ""))
        if time.monotonic() < retry_s:
            raise BusError(cause)
        try:
            reply = self._lines[device.address].ask(
                lambda client: getattr(client, method)(place.register, *values, device_id=device.unit, **options),
                self._timeout_s[name],
            )
            if reply.isError() and reply.exception_code in _GATEWAY_EXCEPTIONS:
                raise BusError(f"the gateway has no answer from unit {device.unit}")
        except BusError as error:
            self.errors += 1
            if not failures:
                log.warning("device %s at %s: %s", name, device.address, error)
            wait_s = self._timeout_s[name] * min(2 ** min(failures + 1, 10), LONGEST_BACKOFF)
            self._backoff[name] = failures + 1, time.monotonic() + wait_s, str(error)
            raise
        if self._backoff.pop(name, None):
            log.info("device %s answers again", name)
        if reply.isError():
            self.errors += 1
            raise Rejected(
                f"Modbus exception {reply.exception_code} ({_EXCEPTIONS.get(reply.exception_code, 'other')})"
            )
        return reply


def _batches(places: Iterable[Place]) -> list[list[Place]]:
    batches: list[list[Place]] = []
    end = 0
    for place in sorted(set(places)):
        first = batches[-1][0] if batches else None
        stop = place.register + place.words
        if first and first[:2] == place[:2] and place.register <= end and stop - first.register <= MAX_WORDS:
            batches[-1].append(place)
            end = max(end, stop)
        else:
            batches.append([place])
            end = stop
    return batches
