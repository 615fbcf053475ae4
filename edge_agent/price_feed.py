"""The prices that a live agent knows. When new ones cannot be read, the old ones last until they run out."""

import logging
import math
import threading
from datetime import datetime
from typing import Annotated

import msgspec
import numpy as np

from edge_agent.local_broker import link_faults, local_link
from edge_agent.site import Site
from stoker.arrays import Arrays
from stoker.errors import InputError
from stoker.series.prices import Prices, read_prices
from stoker.series.table import Reading, Series
from stoker.wire.link import Link

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 256 * 1024
POLL_S = 0.5  # between looks at the file


class Price(msgspec.Struct):
    start: Annotated[datetime, msgspec.Meta(tz=True)]
    value: Annotated[float, msgspec.Meta(ge=-10, le=50)] | None  # for a kWh


class PriceFeed:
    def __init__(self, site: Site) -> None:
        self._site, self._source = site, site.file.prices
        self._prices: Prices | None = None
        self._stamp: object = None
        self._link: Link | None = None
        self._closing = threading.Event()
        self.trouble = ""
        self._look_at_file()

    def start(self) -> None:
        if self._source and self._source.topic:
            self._link = local_link(self._site, self._take_message)
            self._link.subscribe([self._source.topic])
            self._link.start()
        elif self._source:
            threading.Thread(target=self._watch_file, name="prices", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        if self._link:
            self._link.close()

    def feeds(self, time_s: float) -> Arrays:
        """The price for each period from now on, or NaN."""
        model, prices = self._site.model, self._prices
        times = {feed.name: time_s + model.period_s * np.arange(feed.length)[None] for feed in model.feeds}
        return {name: prices.at(each) if prices else np.full(each.shape, np.nan) for name, each in times.items()}

    def faults(self, feeds: Arrays) -> list[str]:
        lacking = [f"no {name} are known" for name, values in feeds.items() if math.isnan(values[0, 0])]
        return ([self.trouble] if self.trouble else []) + lacking + link_faults(self._link)

    def _watch_file(self) -> None:
        while not self._closing.wait(POLL_S):
            self._look_at_file()

    def _look_at_file(self) -> None:
        if not self._source or self._source.file is None:
            return
        file = self._site.path.parent / self._source.file
        try:
            if (stamp := (file.stat().st_mtime_ns, file.stat().st_size)) != self._stamp:
                self._stamp = stamp
                self._prices, self.trouble = read_prices(file, Reading(self._site.zone), self._source.column), ""
        except (InputError, OSError) as error:
            self._complain(f"{file}: {error.strerror}" if isinstance(error, OSError) else str(error))

    def _take_message(self, topic: str, data: bytes) -> None:
        """A message replaces the prices from its first on. Those of the two days before that are kept."""
        try:
            if len(data) > MAX_MESSAGE_BYTES:
                raise msgspec.DecodeError(f"it is larger than {MAX_MESSAGE_BYTES // 1024} KiB")
            given = {p.start.timestamp(): p.value for p in msgspec.json.decode(data, type=list[Price])}
            if not (news := {time_s: value for time_s, value in given.items() if value is not None}):
                raise msgspec.DecodeError("it holds no price")
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            self._complain(
                f'the price message is not like [{{"start": "2030-01-01T00:00+01:00", "value": 0.1}}]: {error}'
            )
            return
        if before := self._prices and self._prices.series:
            first_s = min(news)
            news |= {t: v for t, v in zip(before.utc_s, before.values, strict=True) if first_s - 172_800 <= t < first_s}
        times, values = np.array(sorted(news.items())).T
        self._prices, self.trouble = Prices("MQTT", Series("", "", times, times, values, True)), ""

    def _complain(self, trouble: str) -> None:
        if trouble != self.trouble:
            log.warning("%s", trouble)
        self.trouble = trouble
