"""One Modbus connection, shared by the devices at an address. It keeps their quiet times, and finds their replies.

RTU replies carry no number, so a late one could pass for the answer to a later request. On a network, closing the
connection drops it. On a serial line it cannot be stopped. So for each reply that a unit still owes, a read is made
once more, and only the last answer counts.
"""

import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from pymodbus import FramerType
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ModbusIOException
from pymodbus.framer import FramerRTU

from edge_agent.drivers.driver import DriverError
from edge_agent.drivers.modbus.settings import ModbusDevice
from edge_agent.drivers.waiting import Threads

OWED_TIMEOUTS = 8  # after so many, a reply is no longer expected
_READ_FUNCTIONS, _ECHOED_FUNCTIONS = (1, 2, 3, 4), (5, 6)  # the reply to one of the latter equals its request


class Line:
    def __init__(self, device: ModbusDevice) -> None:
        url = urlsplit(device.address)
        self.keep_open, self._serial, self._rtu = device.keep_open, url.scheme == "rtu", url.scheme != "tcp"
        self._threads = Threads()
        self._quiet_until_s, self._last_s = 0.0, time.monotonic()
        self._owed: list[tuple[int, float]] = []  # each unit, and until when its reply may come
        self._sent = self._heard = b""
        self._echoes = False
        self.client: Any
        options: dict[str, Any] = {"retries": 0, "trace_packet": self._see_packet}
        if self._serial:
            options |= device.model_dump(include={"baudrate", "parity", "stopbits"})
            self.client = ModbusSerialClient(url.path, **options)
        else:
            framer = FramerType.RTU if self._rtu else FramerType.SOCKET
            self.client = ModbusTcpClient(str(url.hostname), port=url.port or 502, framer=framer, **options)

    def ask(self, device: ModbusDevice, request: Callable[[Any], Any], timeout_s: float, repeatable: bool) -> Any:
        """Raises DriverError."""
        self._owed = [(unit, until_s) for unit, until_s in self._owed if until_s > time.monotonic()]
        owed = sum(unit == device.unit for unit, _ in self._owed)
        for _ in range(owed if repeatable else 0):
            self._ask_once(device, request, timeout_s)
        return self._ask_once(device, request, timeout_s)

    def _ask_once(self, device: ModbusDevice, request: Callable[[Any], Any], timeout_s: float) -> Any:
        self.client.comm_params.timeout_connect = self.client.transaction.comm_params.timeout_connect = timeout_s
        if not (reused := self.client.connected):
            if not self._threads.call("connect", self.client.connect, timeout_s + 0.5):
                raise DriverError("the serial port cannot be opened" if self._serial else "cannot connect")
            if device.connect_delay_s:
                time.sleep(device.connect_delay_s)
        if (quiet_s := max(self._quiet_until_s, self._last_s + device.request_gap_s) - time.monotonic()) > 0:
            time.sleep(quiet_s)
        try:
            return request(self.client)
        except ModbusIOException as error:
            self.client.close()
            if self._serial:
                self._quiet_until_s = time.monotonic() + timeout_s
                self._owed.append((device.unit, time.monotonic() + OWED_TIMEOUTS * timeout_s))
            raise DriverError(self._why_no_reply(timeout_s)) from error
        except Exception as error:  # sockets, termios and pymodbus's decoder each raise their own
            self.client.close()
            if reused:  # gateways drop idle connections, and USB adapters come back as new files
                return self._ask_once(device, request, timeout_s)
            raise DriverError("the connection broke") from error
        finally:
            self._last_s = time.monotonic()

    def _why_no_reply(self, timeout_s: float) -> str:
        if not self._heard:
            return f"no reply within {timeout_s:g} s"
        keys = (
            "`unit`, `baudrate` and `parity`" if self._serial else "`unit`, and whether the address is tcp or rtu+tcp"
        )
        return f"a reply came and was not understood ({self._heard[:12].hex(' ')}); check {keys}"

    def _see_packet(self, sending: bool, data: bytes) -> bytes:
        """pymodbus calls this with all that has come so far. It gets only the reply, once that is whole."""
        if sending:
            self._sent, self._heard = data, b""
            return data
        function = self._sent[1 if self._rtu else 7]
        if (self._echoes or function not in _ECHOED_FUNCTIONS) and (at := data.find(self._sent)) in (0, 1):
            self._echoes, data = True, data[at + len(self._sent) :]
        self._heard = data
        starts = (data[start:] for start in range(min(len(data), 300)))
        return next(filter(None, map(self._rtu_reply if self._rtu else self._tcp_reply, starts)), b"")

    def _rtu_reply(self, data: bytes) -> bytes:
        unit, function = self._sent[:2]
        if len(data) < 5 or data[1] & 0x7F != function or data[0] not in (unit, unit if self._owed else 0):
            return b""
        size = 5 if data[1] & 0x80 else 5 + data[2] if function in _READ_FUNCTIONS else 8
        if len(data) < size or not FramerRTU.check_CRC(data[: size - 2], int.from_bytes(data[size - 2 : size])):
            return b""
        frame = bytes([unit]) + data[1 : size - 2]
        return frame + FramerRTU.compute_CRC(frame).to_bytes(2)

    def _tcp_reply(self, data: bytes) -> bytes:
        """Some devices answer with 0 for the transaction, or with 0 or 255 for the unit."""
        sent, size = self._sent, 6 + int.from_bytes(data[4:6])
        if not 9 <= size <= len(data) or data[:4] not in (sent[:4], bytes(4)) or data[7] & 0x7F != sent[7]:
            return b""
        return sent[:4] + data[4:6] + sent[6:7] + data[7:size] if data[6] in (sent[6], 0, 255) else b""
