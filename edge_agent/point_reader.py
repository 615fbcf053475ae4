"""Reads a point's table in the site file: the keys of its use, those of its protocol, and those of its profile."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from edge_agent.drivers.profiles import Profile
from edge_agent.drivers.settings import Device
from edge_agent.points.settings import Input, Output
from stoker.errors import InputError
from stoker.settings import Table, suggest, validate

Use = TypeVar("Use", Input, Output)

USUAL_AGE_PERIODS = 3  # for which a pushed value counts, unless `max_age_s` says otherwise
MOST_STEPS, DEEPEST = 16, 3


def _keys(*tables: type[Table]) -> set[str]:
    return {field.alias or name for table in tables for name, field in table.model_fields.items()} - {"sequence"}


class PointReader:
    """Its methods take a table and its key, for messages. The end of a `name`, such as `_kw`, gives its unit."""

    def __init__(
        self, path: Path, period_s: float, devices: Mapping[str, Device], profiles: Mapping[str, Profile]
    ) -> None:
        self._path, self._period_s, self._devices, self._profiles = path, period_s, devices, profiles

    def input(self, values: Any, key: str, name: str = "", depth: int = 0) -> Input:
        if isinstance(values, dict) and "value" in values:
            if len(values) > 1:
                self._refuse(key, "a constant `value` takes no other key")
            return validate(Input, values, self._path, key)
        if depth > DEEPEST:
            self._refuse(key, f"points can be nested {DEEPEST} deep")
        values = self._with_profile(Input, values, key)
        if isinstance(values.get("add"), list):
            others = enumerate(values["add"])
            values["add"] = [self._inner(values, each, f"{key}.add.{index}", name, depth) for index, each in others]
        if "negative_if" in values:
            values["negative_if"] = self._inner(values, values["negative_if"], f"{key}.negative_if", "", depth)
        wired = self._built(Input, values, key, name)
        if wired.point and wired.point.pushed and not wired.max_age_s:
            return wired.model_copy(update={"max_age_s": USUAL_AGE_PERIODS * self._period_s})
        return wired

    def outputs(self, values: Any, key: str, name: str) -> dict[str, Output]:
        """One output, or the `steps` of a sequence, by their keys."""
        values = self._with_profile(Output, values, key)
        if "steps" not in values:
            return {key: self._output(values, key, name)}
        steps, device = values.pop("steps"), values.pop("device")
        if not isinstance(steps, list) or not 1 <= len(steps) <= MOST_STEPS or values:
            self._refuse(
                key, f"`steps` is a list of 1 to {MOST_STEPS} outputs, with no other key than `device` beside it"
            )
        outputs = {}
        for index, step in enumerate(steps):
            own_key = f"{key}.steps.{index}"
            step = self._with_profile(Output, {"device": device} | step if isinstance(step, dict) else step, own_key)
            outputs[own_key] = self._output(step, own_key, name).model_copy(update={"sequence": key})
        return outputs

    def heartbeat(self, values: Any, key: str) -> Output:
        own = _keys(Output) - {"refresh_s"}
        for name in sorted(own.intersection(values) - {"point"}) if isinstance(values, dict) else ():
            self._refuse(f"{key}.{name}", "unknown key")
        values = {name: value for name, value in self._with_profile(Output, values, key).items() if name not in own}
        return self._built(Output, values | {"readback": False}, key, "")

    def _output(self, values: dict[str, Any], key: str, name: str) -> Output:
        for inner in values.keys() & {"feedback", "percent_of", "min", "max"}:
            given = (
                values[inner] if isinstance(values[inner], dict) or inner == "feedback" else {"value": values[inner]}
            )
            values[inner] = self._inner(values, given, f"{key}.{inner}", name, 0)
            if values[inner].counter or (inner == "feedback" and not values[inner].point):
                self._refuse(f"{key}.{inner}", "give a point that shows what the actuator has")
        output = self._built(
            Output, values, key, "" if values.keys() & {"map", "by_sign", "value", "percent_of"} else name
        )
        if output.point.readable:
            return output
        refresh_s = output.refresh_s or (0 if output.writes_per_day or "refresh_s" in values else self._period_s)
        return output.model_copy(update={"readback": False, "refresh_s": refresh_s})

    def _inner(self, outer: dict[str, Any], values: Any, key: str, name: str, depth: int) -> Input:
        """It is on the device of the point that holds it, unless it names another."""
        if isinstance(values, dict) and "value" not in values:
            values = {"device": outer["device"]} | values
        return self.input(values, key, name, depth + 1)

    def _with_profile(self, use: type[Use], values: Any, key: str) -> dict[str, Any]:
        if not isinstance(values, dict):
            self._refuse(key, f'expected a table such as {{ device = "...", ... }}, not {values!r:.40}')
        if (device := values.get("device")) is None:
            self._refuse(f"{key}.device", "this key is required")
        if not isinstance(device, str) or device not in self._devices:
            self._refuse(f"{key}.device", f"there is no [devices.{device}]{suggest(str(device), self._devices)}")
        if "point" not in values:
            return dict(values)
        if device not in self._profiles:
            self._refuse(f"{key}.point", f"devices.{device} has no profile")
        name, points, kind = str(values["point"]), self._profiles[device].points, self._devices[device]
        if name not in points:
            self._refuse(f"{key}.point", f"the profile has no {name!r}{suggest(name, points)}")
        # A profile's point may be both read and written, and then it has keys for the other use too.
        own = _keys(use, kind.input_type if use is Input else kind.output_type)
        unused = _keys(Input, Output, kind.input_type, kind.output_type) - own
        supplied = {each: value for each, value in points[name].items() if each not in unused}
        return supplied | {each: value for each, value in values.items() if each != "point"}

    def _built(self, use: type[Use], values: dict[str, Any], key: str, name: str) -> Use:
        """Split the keys into those of the point's use as an input or output, and those of its protocol."""
        device = self._devices[values["device"]]
        point_type = device.input_type if use is Input else device.output_type
        for unknown in sorted(values.keys() - (known := _keys(point_type, use))):
            self._refuse(f"{key}.{unknown}", f"unknown key{suggest(unknown, known)}")
        of_protocol = {each: value for each, value in values.items() if each not in use.model_fields}
        of_use = {each: value for each, value in values.items() if each in use.model_fields}
        if "unit" in point_type.model_fields and "_" in name:
            of_protocol.setdefault("unit", name.rpartition("_")[2])
        return validate(use, of_use | {"point": validate(point_type, of_protocol, self._path, key)}, self._path, key)

    def _refuse(self, key: str, cause: str) -> NoReturn:
        raise InputError(f"{self._path}: {key}: {cause}")
