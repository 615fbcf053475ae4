"""The Modbus driver: which registers share a request, and what a device's exceptions mean."""

import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, cast

from edge_agent.drivers.driver import Driver, DriverError, Rejected
from edge_agent.drivers.modbus.line import Line
from edge_agent.drivers.modbus.settings import BIT_TABLES, ModbusDevice, OutputRegister, Place, Register
from edge_agent.drivers.settings import Point, Sample

_READS = {
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
    "input": "read_input_registers",
    "holding": "read_holding_registers",
}
_EXCEPTIONS = {1: "illegal function", 2: "illegal address", 3: "illegal value", 4: "device failure", 6: "device busy"}
_BUSY = 6
_GATEWAY_EXCEPTIONS = (10, 11)  # the gateway answers, and the device behind it does not
BUSY_PAUSES_S = (0.0, 0.1, 0.5)

Replies = dict[Place, list[int] | DriverError]


class Modbus(Driver[ModbusDevice]):
    def __init__(self, devices: Mapping[str, ModbusDevice], period_s: float, speed: float = 1.0) -> None:
        super().__init__(devices, period_s, speed)
        self._lines = {device.address: Line(device) for device in devices.values()}

    def read(self, points: list[Point]) -> dict[Point, Sample]:
        registers = cast(list[Register], points)
        replies = self.read_words(
            [place for register in registers for place in register.places],
            [register.span for register in registers if register.scale_register is not None],
        )
        samples = dict[Point, Sample]()
        for register in registers:
            own = [replies[place] for place in register.places]
            error = next((reply for reply in own if isinstance(reply, DriverError)), None)
            samples[register] = Sample(fault=str(error)) if error else register.sample(*cast(list[list[int]], own))
        return samples

    def read_words(self, places: Iterable[Place], spans: Iterable[Place] = ()) -> Replies:
        """Neighbouring places share a request. A gap does only within a span: one unmapped register fails a read."""
        places, results = set(places), Replies()
        batches = self._batches(places | set(spans))
        wholes = [Place.around(batch) for batch in batches]
        replies = self.ask_all((whole.device, partial(self._read, whole)) for whole in wholes)
        for batch, whole, reply in zip(batches, wholes, replies, strict=True):
            for place in places.intersection(batch):
                if isinstance(reply, Rejected) and len(batch) > 1:  # find the place that it objects to
                    results |= self.read_words([place])
                elif isinstance(reply, DriverError):
                    results[place] = reply
                else:
                    results[place] = reply[place.register - whole.register :][: place.words]
        return results

    def write(self, point: Point, value: float) -> None:
        assert isinstance(point, OutputRegister)
        place, exponent = point.place, 0
        try:
            if point.scale_register is not None:
                exponent = point.exponent_in(self.ask(point.device, partial(self._read, point.places[1])))
            words = point.words(value, point.write_word_order, exponent)
        except ValueError as error:
            raise Rejected(str(error)) from error
        if place.table == "coil":
            request = partial(self._request, place, "write_coil", bool(words[0]))
        elif len(words) == 1 and not self.devices[point.device].write_multiple:
            request = partial(self._request, place, "write_register", words[0])
        else:
            request = partial(self._request, place, "write_registers", words)
        self.ask(point.device, request)

    def rest(self) -> None:
        for line in self._lines.values():
            if not line.keep_open:
                line.client.close()

    def close(self) -> None:
        for line in self._lines.values():
            line.client.close()

    def _read(self, place: Place) -> list[int]:
        reply = self._request(place, _READS[place.table], count=place.words)
        bits = place.table in BIT_TABLES
        words = [int(bit) for bit in reply.bits[: place.words]] if bits else reply.registers
        if len(words) != place.words:
            self._lines[self.devices[place.device].address].client.close()
            raise DriverError(f"asked for {place.words} values and got {len(words)}")
        return words

    def _request(self, place: Place, method: str, *values: Any, **options: int) -> Any:
        device, timeout_s = self.devices[place.device], self.timeouts_s[place.device]

        def request(client: Any) -> Any:
            return getattr(client, method)(place.register, *values, device_id=device.unit, **options)

        for pause_s in (*BUSY_PAUSES_S, None):
            reply = self._lines[device.address].ask(device, request, timeout_s, repeatable=not values)
            if not reply.isError():
                return reply
            if reply.exception_code != _BUSY or pause_s is None or not self.has_time(pause_s):
                break
            time.sleep(pause_s)
        if reply.exception_code in _GATEWAY_EXCEPTIONS:
            raise DriverError(f"the gateway has no answer from unit {device.unit}")
        raise Rejected(f"Modbus exception {reply.exception_code} ({_EXCEPTIONS.get(reply.exception_code, 'other')})")

    def _batches(self, places: Iterable[Place]) -> list[list[Place]]:
        batches: list[list[Place]] = []
        end = 0
        for place in sorted(places):
            first, stop = batches[-1][0] if batches else None, place.register + place.words
            most = self.devices[place.device].max_registers
            if first and first[:2] == place[:2] and place.register <= end and stop - first.register <= most:
                batches[-1].append(place)
                end = max(end, stop)
            elif place.words <= max(most, 4):  # a longer span is left out, and its two ends are read apart
                batches.append([place])
                end = stop
        return batches
