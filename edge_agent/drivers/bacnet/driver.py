"""The BACnet/IP driver. It asks each device at its own address, and sends no broadcast."""

import math
import socket
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from bacpypes3.apdu import AbortPDU, ErrorRejectAbortNack
from bacpypes3.ipv4.app import NormalApplication
from bacpypes3.local.device import DeviceObject
from bacpypes3.pdu import IPv4Address
from bacpypes3.primitivedata import Null

from edge_agent.drivers.bacnet.settings import LAST_INSTANCE, BacnetDevice, BacnetObject, CommandedObject
from edge_agent.drivers.driver import Driver, DriverError, Rejected
from edge_agent.drivers.settings import Point, Sample
from edge_agent.drivers.waiting import EventLoop

ANY_DEVICE = f"device,{LAST_INSTANCE + 1}"  # stands for whichever is asked
MOST_LISTED = 2000
_FAULT, _OUT_OF_SERVICE = 1, 3  # among the status flags

T = TypeVar("T")


class Bacnet(Driver[BacnetDevice]):
    def __init__(self, devices: Mapping[str, BacnetDevice], period_s: float, speed: float = 1.0) -> None:
        super().__init__(devices, period_s, speed)
        self._loop = EventLoop("bacnet")
        self._ends: dict[str, NormalApplication] = {}  # by our own address
        self._commandable: set[Point] = set()

    def read(self, points: list[Point]) -> dict[Point, Sample]:
        return self.read_each(cast(list[BacnetObject], points), self._sample)

    def write(self, point: Point, value: float) -> None:
        assert isinstance(point, CommandedObject)
        if point.priority and point not in self._commandable:  # any other would take the value, and keep it for good
            self.ask(point.device, partial(self._slot, point))
        raw = Null(()) if math.isnan(value) else point.raw_for(value)
        arguments = point.object, "present-value", raw, None, point.priority
        self.ask(point.device, partial(self._request, point.device, "write_property", *arguments))

    def offers(self, name: str, wait_s: float) -> dict[str, str]:
        found, read = {}, partial(self._request, name, "read_property")
        device = self._identifier(name)
        for index in range(1, min(read(device, "object-list", 0), MOST_LISTED) + 1):
            identifier = str(read(device, "object-list", index))
            with suppress(Rejected):  # an object without a value
                shown = f"{read(identifier, 'present-value')} ({read(identifier, 'object-name')})"
                found[f'object = "{identifier}"'] = shown
        return found

    def close(self) -> None:
        async def close() -> None:
            for end in self._ends.values():
                end.close()

        with suppress(DriverError):
            self._loop.call(close(), 1)
        self._loop.close()

    def _identifier(self, name: str) -> str:
        try:
            return str(self._request(name, "read_property", ANY_DEVICE, "object-identifier"))
        except Rejected:  # then it is asked who it is
            device = self.devices[name]

            async def who_is() -> Any:
                return await self._end_for(device).who_is(address=IPv4Address(urlsplit(device.address).netloc))

            for answer in self._loop.call(_as_driver_errors(who_is()), 10):
                return str(answer.iAmDeviceIdentifier)
            raise

    def _sample(self, point: BacnetObject) -> Sample:
        read = partial(self._request, point.device, "read_property", point.object)
        if not isinstance(present := read("present-value"), int | float):
            raise Rejected("its present value is no number")
        sample = point.sample_of(float(present))
        if isinstance(point, CommandedObject):
            return _at_priority(sample, self._slot(point)) if point.priority else sample
        with suppress(Rejected):  # not every device has flags
            if (flags := read("status-flags"))[_FAULT] or flags[_OUT_OF_SERVICE]:
                return Sample(fault="it is faulty" if flags[_FAULT] else "it is out of service", raw=sample.raw)
        return sample

    def _slot(self, point: CommandedObject) -> Any:
        """What the object has at our priority."""
        try:
            slot = self._request(point.device, "read_property", point.object, "priority-array", point.priority)
        except Rejected as error:
            if "unknown-property" in str(error):
                raise Rejected("the object has no priorities; give `release` in place of `priority`") from error
            raise
        self._commandable.add(point)
        return slot

    def _request(self, name: str, service: str, *arguments: object) -> Any:
        device, timeout_s = self.devices[name], self.timeouts_s[name]

        async def request() -> Any:
            return await getattr(self._end_for(device), service)(urlsplit(device.address).netloc, *arguments)

        return self._loop.call(_as_driver_errors(request()), timeout_s)

    def _end_for(self, device: BacnetDevice) -> NormalApplication:
        """On the loop's thread. If another process has our port, as the agent has during `check`, it takes any."""
        own, far = urlsplit(f"//{device.bind or ''}"), urlsplit(device.address)
        if (key := device.bind or str(far.hostname)) not in self._ends:
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                if own.hostname:
                    try:
                        probe.bind((own.hostname, 47_808 if own.port is None else own.port))
                    except OSError:
                        probe.bind((own.hostname, 0))
                else:
                    probe.connect((far.hostname, far.port))  # it sends nothing, and finds the interface
                host, port = probe.getsockname()
            identity = DeviceObject(
                objectIdentifier=("device", LAST_INSTANCE),
                objectName="Stoker",
                numberOfApduRetries=0,
                apduTimeout=int(1000 * max(self.timeouts_s.values())),
            )
            self._ends[key] = NormalApplication(identity, IPv4Address(f"{host}/32:{port}"))
        return self._ends[key]


def _at_priority(present: Sample, slot: Any) -> Sample:
    """An output's raw value is what it has at our priority, and its value what acts on the plant."""
    if slot.null is not None:
        return present._replace(raw=math.nan)
    if float(getattr(slot, slot._choice)) != present.raw:
        return Sample(fault="a higher priority overrides it", raw=math.inf)
    return present


async def _as_driver_errors(request: Coroutine[Any, Any, T]) -> T:
    try:
        return await request
    except AbortPDU as error:
        raise DriverError(f"the request was aborted: {error}") from None
    except ErrorRejectAbortNack as error:  # these are no Exceptions
        raise Rejected(f"BACnet error: {error}") from None
    except OSError as error:
        raise DriverError(f"cannot use the network; check `bind`: {error.strerror}") from error
    except Exception as error:  # the decoder raises whatever a malformed reply causes
        raise DriverError(f"the reply was not understood: {error}") from error
