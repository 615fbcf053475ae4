"""Reads a site file, and refuses what could not work or would not be safe."""

from pathlib import Path
from typing import Any, NoReturn, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from edge_agent.modbus.points import Device, Input, Output, Place, Point
from edge_agent.modbus.profiles import Profile, load_profile
from edge_agent.site import Dwelling, Site, SiteFile, Wiring
from stoker.errors import InputError
from stoker.forecasts import find_model
from stoker.settings import read_toml, suggest, validate
from stoker.tasks.task import Span

P = TypeVar("P", bound=Point)
_LINE_KEYS = ("baudrate", "parity", "stopbits", "keep_open")


def load_site(path: Path) -> Site:
    return _Reader(path).site()


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = validate(SiteFile, read_toml(path), path)
        try:
            self._task = find_model(self._file.task, path.parent)
        except InputError as error:
            self._refuse("task", str(error))
        self._profiles: dict[str, Profile] = {}
        self._devices = {name: self._device(name, values) for name, values in self._file.devices.items()}
        self._written: list[tuple[str, Place, Point]] = []

    def site(self) -> Site:
        file = self._file
        for key, hint in (("timezone", '"Europe/Brussels", say'), ("watchdog", '"none", or a heartbeat point')):
            if file.mode == "active" and self._task.commands and getattr(file, key) is None:
                self._refuse(key, f"this key is required when active: {hint}")
        for key in ("dwellings", "explore", "watchdog", "override", "report_meter"):
            if not self._task.commands and getattr(file, key) not in (None, "none", 0, {}):
                self._refuse(key, f"{self._task.name} is a forecast for one meter or room, and has no use for this")
        if file.prices and not self._task.feeds:
            self._refuse("prices", f"{self._task.name} uses none")
        if (file.home_assistant or (file.prices and file.prices.topic)) and not file.local_broker:
            self._refuse("local_broker", "this table is required for [home_assistant], and for a price topic")
        self._check_lines()
        shared = self._wiring(file, "")
        dwellings = {name: self._wiring(own, f"dwellings.{name}.", shared) for name, own in file.dwellings.items()}
        for name, dwelling in (dwellings := dwellings or {"": shared}).items():
            self._check_complete(dwelling, f"dwellings.{name}." if name else "")
        watchdog = None if file.watchdog in (None, "none") else self._point(Point, file.watchdog, "watchdog")
        if watchdog:
            self._check_writable(watchdog, "watchdog")
        override, meter = (
            None if values is None else self._point(Input, values, key)
            for key, values in (("override", file.override), ("report_meter", file.report_meter))
        )
        limits = validate(self._task.limits_type, file.limits, self._path, "limits")
        return Site(
            self._path, file, self._task, limits, self._zone(), self._devices, dwellings, watchdog, override, meter
        )

    def _refuse(self, key: str, cause: str) -> NoReturn:
        raise InputError(f"{self._path}: {key}: {cause}")

    def _zone(self) -> ZoneInfo:
        name = "UTC" if self._file.timezone is None else self._file.timezone
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            self._refuse("timezone", f"unknown time zone {name!r}{suggest(name, available_timezones())}")

    def _device(self, name: str, values: dict[str, Any]) -> Device:
        if isinstance(values.get("profile"), str):
            try:
                self._profiles[name] = load_profile(values["profile"], self._path.parent)
            except InputError as error:
                self._refuse(f"devices.{name}.profile", str(error))
            values = self._profiles[name].device | values
        return validate(Device, values, self._path, "devices", name)

    def _check_lines(self) -> None:
        first: dict[str, str] = {}
        for name, device in self._devices.items():
            other = first.setdefault(device.address, name)
            for key in _LINE_KEYS:
                if getattr(device, key) != getattr(self._devices[other], key):
                    self._refuse(
                        f"devices.{name}.{key}", f"it differs from devices.{other}, which has the same address"
                    )

    def _point(self, kind: type[P], values: Any, key: str) -> P:
        if not isinstance(values, dict):
            self._refuse(
                key, f'expected a table such as {{ device = "...", table = "...", register = 0 }}, not {values!r:.40}'
            )
        point = validate(kind, values, self._path, key)
        if "value" in values:
            if len(values) > 1:
                self._refuse(key, "a constant `value` takes no other key")
            return point
        if point.device is None:
            self._refuse(f"{key}.device", "this key is required")
        if point.device not in self._devices:
            self._refuse(f"{key}.device", f"there is no [devices.{point.device}]{suggest(point.device, self._devices)}")
        if point.point is not None:
            if point.device not in self._profiles:
                self._refuse(f"{key}.point", f"devices.{point.device} has no profile")
            points = self._profiles[point.device].points
            if point.point not in points:
                self._refuse(f"{key}.point", f"the profile has no {point.point!r}{suggest(point.point, points)}")
            # A point that can be read and written has keys for both uses.
            others = (Input.model_fields.keys() | Output.model_fields.keys()) - kind.model_fields.keys()
            supplied = {name: value for name, value in points[point.point].items() if name not in others}
            point = validate(kind, supplied | values, self._path, key)
        for name, value in (("table", point.table), ("register", point.address)):
            if value is None:
                self._refuse(f"{key}.{name}", "this key is required")
        if point.is_bit and "type" in point.model_fields_set:
            self._refuse(f"{key}.type", f"a {point.table} is one bit, and has no type")
        if point.place.register + point.place.words > 65_536:
            self._refuse(f"{key}.register", "a 32-bit value does not fit in the last register")
        return point

    def _wiring(self, wiring: Wiring, prefix: str, shared: Dwelling | None = None) -> Dwelling:
        """Top-level signals and commands belong to every dwelling."""
        spans = {span.name: span for span in self._task.commands}
        for table, known in (("signals", [signal.name for signal in self._task.signals]), ("commands", list(spans))):
            for name in getattr(wiring, table).keys() - known:
                self._refuse(
                    f"{prefix}{table}.{name}", f"{self._task.name} has only {', '.join(known)}{suggest(name, known)}"
                )
        signals = {
            name: self._point(Input, values, f"{prefix}signals.{name}") for name, values in wiring.signals.items()
        }
        for signal in self._task.signals:
            value = signals[signal.name].value if signal.name in signals else None
            if value is not None and not signal.low <= value <= signal.high:
                self._refuse(
                    f"{prefix}signals.{signal.name}.value", f"{value:g} is outside {signal.low:g}..{signal.high:g}"
                )
        commands = {name: list(outputs) for name, outputs in shared.commands.items()} if shared else {}
        for name, values in wiring.commands.items():
            several = isinstance(values, list)
            for index, entry in enumerate(values if several else [values]):
                key = f"{prefix}commands.{name}" + f".{index}" * several
                commands.setdefault(name, []).append(self._output(entry, key, spans[name]))
        return Dwelling((shared.signals if shared else {}) | signals, commands)

    def _output(self, values: Any, key: str, span: Span) -> Output:
        if isinstance(values, dict) and "feedback" in values:
            feedback = self._point(Input, values["feedback"], f"{key}.feedback")
            if feedback.value is not None or feedback.counter:
                self._refuse(f"{key}.feedback", "give a point that shows what the actuator has")
            values = values | {"feedback": feedback}
        output = self._point(Output, values, key)
        if output.part is not None and output.part not in self._task.parts:
            self._refuse(f"{key}.part", f"{self._task.name} has the parts {', '.join(self._task.parts) or '(none)'}")
        low, high = (0, 1) if output.part else (span.low, span.high)
        if output.map and (low != 0 or len(output.map) != high + 1):
            self._refuse(f"{key}.map", f"give one value for each of {low:g} to {high:g}")
        if output.release is None and self._file.mode == "active":
            self._refuse(f"{key}.release", "this key is required when active: the value that hands control back")
        possible = output.map or (range(int(low), int(high) + 1) if self._task.choices else (low, high))
        if (output.min_on_s or output.min_off_s) and set(possible) != {0, 1}:
            self._refuse(key, "minimum times need an output that is 0 or 1; use `part` or `map`")
        if 0 < output.refresh_s < self._task.period_s:
            self._refuse(f"{key}.refresh_s", f"outputs are written once a period, which is {self._task.period_s:g} s")
        if output.max_change_per_s and self._task.choices and not output.map:
            self._refuse(f"{key}.max_change_per_s", "a rate needs a quantity, such as a set point given by `map`")
        for name, needed in (("", possible), (".release", [output.release or output.offset])):
            for value in needed:
                try:
                    output.words(value)
                except ValueError as error:
                    self._refuse(key + name, f"{error}{'' if name else '; use `part`, `map` or another type'}")
        self._check_writable(output, key)
        return output

    def _check_writable(self, point: Point, key: str) -> None:
        if point.table not in ("coil", "holding"):
            self._refuse(f"{key}.table", f'only "coil" and "holding" can be written, not {point.table!r}')
        device = self._devices[str(point.device)]
        place = point.place._replace(device=f"{device.address} {device.unit}")
        for other_key, at, other in self._written:
            overlaps = at[:2] == place[:2] and -place.words < place.register - at.register < at.words
            # Only on/off parts and mapped values can be combined: the highest of two raw commands means nothing.
            combines = isinstance(point, Output) and (point.part or point.map) and point == other
            if overlaps and not combines:
                self._refuse(
                    key, f"{other_key} writes there too; a shared output needs `part` or `map`, and equal keys"
                )
        self._written.append((key, place, point))

    def _check_complete(self, dwelling: Dwelling, prefix: str) -> None:
        for signal in self._task.signals:
            if not signal.optional and signal.name not in dwelling.signals:
                self._refuse(f"{prefix}signals.{signal.name}", "this key is required")
        wired, commands = dwelling.signals.keys() | dwelling.commands.keys(), [s.name for s in self._task.commands]
        absent = {name for group in self._task.equipment if wired.isdisjoint(group) for name in group}
        for group in self._task.equipment:
            for name in sorted(set(group) - wired - absent - set(commands)):
                self._refuse(f"{prefix}signals.{name}", f"this key is required with {min(wired.intersection(group))}")
        for name in commands:
            if self._file.mode == "active" and not dwelling.commands.get(name) and name not in absent:
                self._refuse(f"{prefix}commands.{name}", "this key is required when active")
