"""The Modbus driver. Every request has a bounded time, and a silent device is left alone for a while."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast
from urllib.parse import urlsplit

from pymodbus import FramerType
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ModbusIOException

from edge_agent.drivers.driver import Driver, DriverError, Point, Sample
from edge_agent.drivers.modbus.example import example_points
from edge_agent.drivers.modbus.registers import (
    ADDRESS_FORMS,
    BIT_TABLES,
    InputRegister,
    ModbusDevice,
    OutputRegister,
    Place,
    Register,
)

log = logging.getLogger(__name__)

MAX_WORDS = 64  # in one read; small devices take fewer than the protocol's 125
LONGEST_BACKOFF = 32  # a silent device is left alone for at most this many of its timeouts
_READS = {
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
    "input": "read_input_registers",
    "holding": "read_holding_registers",
}
_EXCEPTIONS = {1: "illegal function", 2: "illegal address", 3: "illegal value", 4: "device failure", 6: "device busy"}
_GATEWAY_EXCEPTIONS = (10, 11)  # the gateway answers, and the device behind it does not


class Rejected(DriverError):
    """The device answered with a Modbus exception."""


class _Line:
    """One connection, shared by the devices at one address."""

    def __init__(self, device: ModbusDevice) -> None:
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
            raise DriverError("the serial port cannot be opened" if self.serial else "cannot connect")
        try:
            return request(self.client)
        except ModbusIOException as error:
            # RTU replies carry no number, so a late one would pass for the answer to the next request.
            # Closing drops it on a network; on a serial line only waiting does.
            self.client.close()
            if self.serial:
                self.quiet_until_s = time.monotonic() + timeout_s
            raise DriverError(f"no reply within {timeout_s:g} s") from error
        except Exception as error:  # sockets, termios and pymodbus's decoder each raise their own
            self.client.close()
            if reused:  # gateways drop idle connections, and USB adapters come back as new files
                return self.ask(request, timeout_s)
            raise DriverError("the connection broke") from error


class Modbus(Driver):
    address_forms = ADDRESS_FORMS
    device_type = ModbusDevice
    input_type = InputRegister
    output_type = OutputRegister
    example_heartbeat = '{ device = "plant", table = "holding", register = 200 }'
    example = staticmethod(example_points)

    def __init__(self, devices: Mapping[str, ModbusDevice], period_s: float) -> None:
        super().__init__(devices, period_s)
        self._devices = devices
        self._lines = {device.address: _Line(device) for device in devices.values()}
        self._failures: dict[str, int] = {}  # in a row, for each silent device
        self._retry_s: dict[str, float] = {}  # when to ask it again

    def read(self, points: list[Point]) -> dict[Point, Sample]:
        registers = cast(list[Register], points)
        replies, samples = self.read_words(register.place for register in registers), dict[Point, Sample]()
        for register in registers:
            reply = replies[register.place]
            samples[register] = Sample(fault=str(reply)) if isinstance(reply, DriverError) else register.sample(reply)
        return samples

    def read_words(self, places: Iterable[Place]) -> dict[Place, list[int] | DriverError]:
        """Neighbouring points share a request. A gap never does: one unmapped register fails a whole read."""
        results: dict[Place, list[int] | DriverError] = {}
        for batch in _batches(places):
            first = batch[0]
            try:
                words = self._read(first._replace(words=max(p.register + p.words for p in batch) - first.register))
                results |= {p: words[p.register - first.register :][: p.words] for p in batch}
            except DriverError as error:
                if isinstance(error, Rejected) and len(batch) > 1:  # find the point that it objects to
                    for place in batch:
                        results |= self.read_words([place])
                else:
                    results |= dict.fromkeys(batch, error)
        return results

    def write(self, point: Point, value: float) -> None:
        assert isinstance(point, OutputRegister)
        place, words = point.place, point.words(value, point.write_word_order)
        if place.table == "coil":
            self._ask(place, "write_coil", bool(words[0]))
        elif len(words) == 1 and not self._devices[point.device].write_multiple:
            self._ask(place, "write_register", words[0])
        else:
            self._ask(place, "write_registers", words)

    def retry_now(self) -> None:
        self._retry_s.clear()

    def rest(self) -> None:
        for line in self._lines.values():
            if not line.keep_open:
                line.client.close()

    def close(self) -> None:
        for line in self._lines.values():
            line.client.close()

    def _read(self, place: Place) -> list[int]:
        reply = self._ask(place, _READS[place.table], count=place.words)
        bits = place.table in BIT_TABLES
        words = [int(bit) for bit in reply.bits[: place.words]] if bits else reply.registers
        if len(words) != place.words:
            self._lines[self._devices[place.device].address].client.close()
            raise DriverError(f"asked for {place.words} values and got {len(words)}")
        return words

    def _ask(self, place: Place, method: str, *values: Any, **options: int) -> Any:
        name, device = place.device, self._devices[place.device]
        if name in self.silent and time.monotonic() < self._retry_s.get(name, 0.0):
            raise DriverError(self.silent[name])
        try:
            reply = self._lines[device.address].ask(
                lambda client: getattr(client, method)(place.register, *values, device_id=device.unit, **options),
                self.timeouts_s[name],
            )
            if reply.isError() and reply.exception_code in _GATEWAY_EXCEPTIONS:
                raise DriverError(f"the gateway has no answer from unit {device.unit}")
        except DriverError as error:
            self.errors += 1
            if name not in self.silent:
                log.warning("device %s at %s: %s", name, device.address, error)
                self._failures[name] = 0
            self.silent[name] = str(error)
            self._failures[name] += 1
            backoff = min(2 ** min(self._failures[name], 10), LONGEST_BACKOFF)
            self._retry_s[name] = time.monotonic() + backoff * self.timeouts_s[name]
            raise
        if self.silent.pop(name, None):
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
