"""What an agent tells Home Assistant, by its MQTT discovery schema. It does no I/O."""

import hashlib
import math
import re
from typing import Any

from edge_agent.site import Site
from edge_agent.storage.decisions import Entry

LONGEST_STATE = 255  # characters, as Home Assistant allows
_UNITS = {
    "c": ("°C", "temperature"),
    "kw": ("kW", "power"),
    "kwh": ("kWh", None),  # Home Assistant's energy class is for running totals, and these are amounts
    "hz": ("Hz", "frequency"),
    "v": ("V", "voltage"),
    "kg": ("kg", "weight"),
    "pct": ("%", None),
    "l": ("L", None),
    "m3": ("m³", None),
    "h": ("h", None),
}


def slug(name: str) -> str:
    """Safe in topics, ids and templates. Names that differ give slugs that differ."""
    plain = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    return plain if plain == name else f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}".lstrip("_")


class Discovery:
    def __init__(self, site: Site, name: str, prefix: str) -> None:
        self._site, self._name, self._prefix, self.node = site, name, prefix, f"stoker_{slug(name)}"
        self.state_topic, self.command_topic, self.availability_topic = (
            f"stoker-home/{slug(name)}/{leaf}" for leaf in ("state", "mode/set", "availability")
        )
        self.birth_topic = f"{prefix}/status"
        self.modes = ["shadow", "active"] if site.active else ["shadow"]

    def configs(self) -> dict[str, dict[str, Any]]:
        """By topic."""
        entities: list[tuple[str, str, str, dict[str, Any]]] = [
            ("binary_sensor", "alarm", "Alarm", {"device_class": "problem"}),
            ("sensor", "alarms", "Alarms", {"entity_category": "diagnostic"}),
        ]
        if self._site.model.commands:
            switch = {"command_topic": self.command_topic, "options": self.modes, "entity_category": "config"}
            entities += [("select", "mode", "Mode", switch), ("sensor", "control", "In control", {})]
        for dwelling, wiring in self._site.dwellings.items():
            numbers = [name for name, signal in wiring.signals.items() if signal.point] + list(wiring.commands)
            for name in (*numbers, "source", "reason"):
                unit, kind = _UNITS.get(name.rpartition("_")[2], (None, None))
                keys = {"unit_of_measurement": unit, "device_class": kind, "state_class": "measurement"}
                words = name.rpartition("_")[0] if unit else name
                title = f"{dwelling} {words.replace('_', ' ')}".strip().capitalize()
                given = {key: value for key, value in keys.items() if value and name in numbers}
                entities.append(("sensor", _key(dwelling, name), title, given))
        shared = {
            "state_topic": self.state_topic,
            "availability_topic": self.availability_topic,
            "device": {"identifiers": [self.node], "name": self._name, "model": self._site.model.name},
            "origin": {"name": "Stoker"},
        }
        return {
            f"{self._prefix}/{component}/{self.node}/{key}/config": shared
            | {"name": title, "unique_id": f"{self.node}_{key}", "value_template": f"{{{{ value_json['{key}'] }}}}"}
            | keys
            for component, key, title, keys in entities
        }

    def state(self, entries: list[Entry], alarms: list[str], handed_back: str, paused: bool) -> dict[str, Any]:
        state: dict[str, Any] = {
            "alarm": "ON" if alarms else "OFF",
            "alarms": ", ".join(alarms)[:LONGEST_STATE] or "none",
            "mode": self.modes[0 if paused else -1],
            "control": f"the plant: {handed_back}" if handed_back else "Stoker",
        }
        for entry in entries:
            numbers = (entry.readings | entry.commands).items()
            values: dict[str, Any] = {name: v if v is not None and math.isfinite(v) else None for name, v in numbers}
            values |= {"source": entry.source, "reason": entry.reason[:LONGEST_STATE]}
            state |= {_key(entry.dwelling, name): value for name, value in values.items()}
        return state


def _key(dwelling: str, name: str) -> str:
    return f"{slug(dwelling)}_{slug(name)}" if dwelling else slug(name)
