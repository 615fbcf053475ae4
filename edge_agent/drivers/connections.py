"""A site's devices, each reached through the driver that its address names."""

from collections.abc import Iterable, Mapping

from edge_agent.drivers.driver import Device, Driver, Point, Sample
from edge_agent.drivers.modbus.driver import Modbus

DRIVERS: tuple[type[Driver], ...] = (Modbus,)

Samples = dict[Point, Sample]


def driver_for(address: str) -> type[Driver]:
    """Raises ValueError if no driver serves the address's scheme."""
    for driver in DRIVERS:
        if address.strip().partition(":")[0].lower() in driver.address_forms:
            return driver
    forms = [form for driver in DRIVERS for form in driver.address_forms.values()]
    raise ValueError(f"{address!r} is not {', '.join(forms[:-1])} or {forms[-1]}")


class Connections:
    def __init__(self, devices: Mapping[str, Device], period_s: float) -> None:
        self._drivers: list[Driver] = []
        self.driver_of: dict[str, Driver] = {}  # by the device's name
        for kind in DRIVERS:
            if served := {name: device for name, device in devices.items() if driver_for(device.address) is kind}:
                self._drivers.append(kind(served, period_s))
                self.driver_of |= dict.fromkeys(served, self._drivers[-1])

    @property
    def silent(self) -> dict[str, str]:
        return {name: cause for driver in self._drivers for name, cause in driver.silent.items()}

    @property
    def errors(self) -> int:
        return sum(driver.errors for driver in self._drivers)

    def read(self, points: Iterable[Point]) -> Samples:
        points, samples = list(points), Samples()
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
