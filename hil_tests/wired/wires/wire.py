"""What the plant's side of a protocol does. All but `__init__` runs on the server's loop."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from hil_tests.wired.rig import Rig


@dataclass
class Faults:
    """Of one unit. Only `drops_writes` works on every wire; the others are for Modbus."""

    silent: bool = False
    delay_s: float = 0.0
    exception: bool = False
    drops_writes: bool = False  # and acknowledges them
    forced: dict[int, int] = field(default_factory=dict)  # input register -> the word that it shows


class Wire(ABC):
    def __init__(self, rig: Rig, address: str, catch_up: Callable[[], None]) -> None:
        """`catch_up` moves the plant on to the present."""
        self.rig, self.address, self.url, self.catch_up = rig, address, urlsplit(address), catch_up
        self.faults = [Faults() for _ in rig.units]
        self.requests: deque[tuple[float, int]] = deque(maxlen=200_000)  # Modbus: when each arrived, and its function

    @abstractmethod
    async def start(self) -> None:
        """Raises OSError if it cannot serve there. It sets `address`, if that left the port open."""

    @abstractmethod
    async def stop(self) -> None: ...

    async def show(self) -> None:  # noqa: B027
        """Bring what the agents see up to date. It is called many times a second."""

    def take(self, index: int, name: str, value: float) -> None:
        """An agent wrote a command or its heartbeat."""
        if not self.faults[index].drops_writes:
            self.rig.set(self.rig.units[index], name, value)
            self.catch_up()

    def on_port(self, port: int) -> None:
        self.address = f"{self.url.scheme}://{self.url.hostname}:{port}"
