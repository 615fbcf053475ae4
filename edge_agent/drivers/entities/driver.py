"""Reads Home Assistant's entities, and sets them by calling its services."""

import time
from collections.abc import Mapping
from contextlib import closing
from datetime import datetime
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

import msgspec

from edge_agent.drivers.driver import Driver, DriverError, Rejected
from edge_agent.drivers.entities.settings import NUMBERS, SWITCHES, Entity, HomeAssistantServer, OutputEntity
from edge_agent.drivers.logins import read_secret, tls_context
from edge_agent.drivers.settings import Point, Sample
from edge_agent.drivers.waiting import Threads
from stoker.wire.link import describe

MAX_REPLY_BYTES = 32 * 1024 * 1024  # the list of all entities

T = TypeVar("T")


class State(msgspec.Struct):
    entity_id: str
    state: str
    attributes: dict[str, Any] = {}
    last_updated: datetime | None = None
    last_reported: datetime | None = None

    def number(self, attribute: str, default: float) -> float:
        return float(value) if isinstance(value := self.attributes.get(attribute), int | float) else default


class Entities(Driver[HomeAssistantServer]):
    def __init__(self, devices: Mapping[str, HomeAssistantServer], period_s: float, speed: float = 1.0) -> None:
        super().__init__(devices, period_s, speed)
        self._threads = Threads()
        self._tokens = {
            name: read_secret(each.token_file, f"devices.{name}.token_file") for name, each in devices.items()
        }
        self._tls = {
            name: tls_context(each.ca_file, f"devices.{name}.ca_file")
            for name, each in devices.items()
            if each.address.startswith("homeassistants")
        }

    def read(self, points: list[Point]) -> dict[Point, Sample]:
        return self.read_each(cast(list[Entity], points), self._sample)

    def write(self, point: Point, value: float) -> None:
        assert isinstance(point, OutputEntity)
        raw, data = point.raw_for(value), dict[str, object](entity_id=point.entity)
        state = self.ask(point.device, partial(self._state, point))
        if state.state == "unavailable":  # a service would do nothing, and say nothing
            raise Rejected("the device reports unavailable")
        if point.domain in SWITCHES:
            service = "turn_on" if raw else "turn_off"
        elif point.domain in NUMBERS:
            service, data["value"] = "set_value", _within_range(point, state, raw)
        else:
            service, data["option"] = "select_option", point.word_for(raw)
        self.ask(
            point.device, partial(self._request, point.device, f"services/{point.domain}/{service}", msgspec.Raw, data)
        )

    def offers(self, name: str, wait_s: float) -> dict[str, str]:
        return {
            f'entity = "{each.entity_id}"': f"{each.state} {each.attributes.get('unit_of_measurement') or ''}".strip()
            for each in sorted(self._request(name, "states", list[State]), key=lambda each: each.entity_id)
        }

    def attributes(self, name: str, entity: str, only: str | None) -> dict[str, Any]:
        """All of an entity's, or one with the unit. A weather entity gives its hourly forecast."""
        found = self._request(name, f"states/{entity}", State).attributes
        if entity.startswith("weather."):
            asked = {"entity_id": entity, "type": "hourly"}
            reply = self._request(name, "services/weather/get_forecasts?return_response", dict, asked)
            return {"unit": found.get("temperature_unit"), "forecast": reply.get("service_response")}
        if only and only not in found:
            raise Rejected(f"it has no attribute {only}; it has {', '.join(list(found)[:20]) or 'none'}")
        return {key: each for key, each in found.items() if key == only or not (only and isinstance(each, list | dict))}

    def _state(self, point: Entity) -> State:
        return self._request(point.device, f"states/{point.entity}", State)

    def _sample(self, point: Entity) -> Sample:
        state = self._state(point)
        own = not point.attribute or state.state == "unavailable"
        try:
            number = point.number_in(state.state if own else state.attributes.get(str(point.attribute)))
            factor, offset = point.conversion(own and state.attributes.get("unit_of_measurement"))
        except ValueError as error:
            return Sample(fault=str(error))
        stamp = state.last_reported or state.last_updated
        facts = {"age_s": max(time.time() - stamp.timestamp(), 0) * self.speed if stamp else 0.0}
        if point.domain in NUMBERS:
            facts["step"] = factor * state.number("step", 1e-6)
            facts["lowest"] = factor * state.number("min", float("-inf")) + offset
            facts["highest"] = factor * state.number("max", float("inf")) + offset
        return point.sample_of(float(f"{factor * number + offset:.12g}"), **facts)

    def _request(self, name: str, path: str, kind: type[T], data: object = None) -> T:
        url, timeout_s, tls = urlsplit(self.devices[name].address), self.timeouts_s[name], self._tls.get(name)
        headers = {"Authorization": f"Bearer {(self._tokens[name] or '').strip()}", "Content-Type": "application/json"}

        def exchange() -> tuple[int, bytes]:
            connect = partial(HTTPSConnection, context=tls) if tls else HTTPConnection
            with closing(connect(url.netloc, timeout=0.9 * timeout_s)) as connection:
                body = msgspec.json.encode(data) if data else None
                connection.request("POST" if data else "GET", f"/api/{path}", body, headers)
                reply = connection.getresponse()
                return reply.status, reply.read(MAX_REPLY_BYTES)

        try:
            status, body = self._threads.call(name, exchange, timeout_s)
        except TimeoutError as error:
            raise DriverError(f"no reply within {timeout_s:g} s") from error
        except ValueError as error:
            cause = describe(error) if isinstance(error, OSError) else "`token_file` must hold one line of plain text"
            raise DriverError(cause) from None
        except (OSError, HTTPException) as error:
            raise DriverError(f"cannot reach Home Assistant: {describe(error)}") from error
        if status in (401, 403):
            raise DriverError("Home Assistant refuses the token; put a long-lived access token in `token_file`")
        if status != 200:
            raise Rejected("there is no such entity" if status == 404 else f"Home Assistant answers with HTTP {status}")
        try:
            return msgspec.json.decode(body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise DriverError(f"the reply is not Home Assistant's: {error}") from error


def _within_range(point: Entity, state: State, raw: float) -> float:
    """In the entity's own unit, range and steps."""
    try:
        factor, offset = point.conversion(state.attributes.get("unit_of_measurement"))
    except ValueError as error:
        raise Rejected(str(error)) from error
    value, lowest = (raw - offset) / factor, state.number("min", float("-inf"))
    if step := state.number("step", 0):
        value = state.number("min", 0) + round((value - state.number("min", 0)) / step) * step
    return round(min(max(value, lowest), state.number("max", float("inf"))), 9)
