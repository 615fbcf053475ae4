"""A site's devices, each reached through the driver that its address names."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from edge_agent.drivers.driver import Driver, Unavailable
from edge_agent.drivers.protocols import PROTOCOLS, Protocol, protocol_for
from edge_agent.drivers.settings import Device, Point, Sample
from stoker.errors import InputError

MOST_SPARE_S = 15.0  # in a tick, for trying again and for writes that show late

Samples = dict[Point, Sample]


class Connections:
    def __init__(
        self, devices: Mapping[str, Device], period_s: float, speed: float = 1.0, need_all: bool = True
    ) -> None:
        """Raises InputError if a library or a secret is lacking. Without `need_all`, those devices' requests fail."""
        self._drivers: list[Driver[Any]] = []
        self.driver_of: dict[str, Driver[Any]] = {}  # by the device's name
        for protocol in PROTOCOLS:
            if served := {name: device for name, device in devices.items() if protocol_for(device.address) is protocol}:
                try:
                    self._drivers.append(_driver(protocol, served, period_s, speed))
                except InputError as error:
                    if need_all:
                        raise
                    self._drivers.append(Unavailable(served, period_s, str(error)))
                self.driver_of |= dict.fromkeys(served, self._drivers[-1])
        self.begin()

    @property
    def silent(self) -> dict[str, str]:
        return {name: cause for driver in self._drivers for name, cause in driver.silent.items()}

    @property
    def errors(self) -> int:
        return sum(driver.errors for driver in self._drivers)

    def begin(self, spare_s: float = MOST_SPARE_S) -> None:
        for driver in self._drivers:
            driver.begin(min(spare_s, MOST_SPARE_S))

    def read(self, points: Iterable[Point]) -> Samples:
        points, samples = list(dict.fromkeys(points)), Samples()
        for driver in self._drivers:
            samples |= driver.read([point for point in points if self.driver_of[point.device] is driver])
        return samples

    def retry_now(self) -> None:
        for driver in self._drivers:
            driver.retry_now()

    def rest(self) -> None:
        for driver in self._drivers:
            driver.rest()

    def close(self) -> None:
        for driver in self._drivers:
            driver.close()


def _driver(protocol: Protocol, devices: Mapping[str, Device], period_s: float, speed: float) -> Driver[Any]:
    if protocol.library and not find_spec(protocol.library):
        cause = f"it needs {protocol.library}; run deploy/install.sh with --protocols, or install it with pip"
        raise InputError(f"devices.{next(iter(devices))}: {cause}")
    return resolve_name(f"edge_agent.drivers.{protocol.folder}.driver:{protocol.driver}")(devices, period_s, speed)
