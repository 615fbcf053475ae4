"""MQTT topics, and who may use which."""

from dataclasses import dataclass

COORDINATOR = "coordinator"  # its name at the broker; no device can have it


@dataclass(frozen=True)
class Topics:
    fleet: str

    def up(self, device: str) -> str:
        return f"stoker/{self.fleet}/up/{device}"

    def down(self, device: str) -> str:
        return f"stoker/{self.fleet}/down/{device}"

    def release(self, model: str, channel: str) -> str:
        return f"stoker/{self.fleet}/release/{model}/{channel}"

    def steps(self, model: str) -> str:
        return self.release(model, "steps")

    def peer(self, sender: str, receiver: str) -> str:
        return f"stoker/{self.fleet}/peer/{sender}/{receiver}"

    def readable(self, name: str) -> list[str]:
        if name == COORDINATOR:
            return [self.up("+")]
        return [self.down(name), self.release("+", "+"), self.peer("+", name)]

    def writable(self, name: str) -> list[str]:
        if name == COORDINATOR:
            return [self.down("+"), self.release("+", "+")]
        return [self.up(name), self.peer(name, "+")]
