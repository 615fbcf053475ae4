"""The readings that a forecast learns from, at regular steps. They never leave the site."""

import numpy as np

from stoker.arrays import Arrays
from stoker.clock import DAY_S, WEEK_S, Moment
from stoker.forecasts import Forecast


class History:
    def __init__(self, model: type[Forecast], arrays: Arrays, end_s: float, calendar: Arrays) -> None:
        """A signal that the model has gained since `arrays` were saved is unknown in them."""
        self._model, self.end_s, self._calendar = model, end_s, calendar
        local_s = arrays.get("local_s", np.zeros(0))
        unknown = np.full(len(local_s), np.nan, np.float32)
        self.arrays = {signal.name: arrays.get(signal.name, unknown) for signal in model.signals} | {"local_s": local_s}

    @property
    def with_calendar(self) -> Arrays:
        return self.arrays | self._calendar

    def __len__(self) -> int:
        return len(self.arrays["local_s"])

    def add(self, readings: dict[str, float], now: Moment) -> None:
        """Add the step that ends now. A gap is stored as two weeks at most, so that it cannot push out the past."""
        period_s = self._model.period_s
        steps, week = round((now.utc_s - self.end_s) / period_s) if len(self) else 1, round(WEEK_S / period_s)
        if -DAY_S < steps * period_s <= 0:  # the clock was set back a little
            return
        steps = steps if 0 < steps <= 2 * week else steps % week + week
        news = {"local_s": now.local_s - period_s * np.arange(steps, 0, -1)}
        for signal in self._model.signals:
            news[signal.name] = np.full(steps, np.nan, np.float32)
            if signal.low <= readings[signal.name] <= signal.high:
                news[signal.name][-1] = readings[signal.name]
        kept = round(self._model.kept_days * DAY_S / period_s)
        self.arrays = {name: np.append(self.arrays[name], values)[-kept:] for name, values in news.items()}
        self.end_s = now.utc_s
