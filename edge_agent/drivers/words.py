"""Points whose values are text, as over MQTT and in Home Assistant."""

import math
from contextlib import suppress

from pydantic import Field

from edge_agent.drivers.settings import Number, Point

_USUAL = {"on": 1.0, "true": 1.0, "off": 0.0, "false": 0.0}


class TextPoint(Point):
    states: dict[str, Number] | None = Field(None, min_length=1, max_length=64)  # the number for each word

    def number_in(self, value: object) -> float:
        """Raises ValueError, with what the device showed instead."""
        text = str(value).strip()
        for word, number in (self.states or _USUAL).items():
            if word.lower() == text.lower():
                return number
        with suppress(ValueError):
            if math.isfinite(number := float(text)):
                return number
        if value is None or text.lower() in ("", "nan", "unavailable", "unknown"):
            raise ValueError(f"the device reports {'no value' if value is None else text or 'no value'}")
        raise ValueError(f"{text[:40]!r} is not a number; `states` can give a number for each word")

    def word_for(self, raw: float) -> str | None:
        return next((word for word, number in (self.states or {}).items() if number == raw), None)

    @property
    def is_bit(self) -> bool:
        return set((self.states or {}).values()) == {0, 1}

    def raw_for(self, value: float) -> float:
        raw = super().raw_for(value)
        if self.states and self.word_for(raw) is None:
            raise ValueError(f"`states` has no word for {raw:g}")
        return raw
