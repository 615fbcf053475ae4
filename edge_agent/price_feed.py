"""The prices that a live agent knows. When new ones cannot be read, the old ones last until they run out."""

import logging
import re
import threading
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edge_agent.local_broker import link_faults, local_link
from edge_agent.site import Site
from edge_agent.storage.ab_store import ABStore
from edge_agent.storage.disk_writer import DiskWriter
from edge_agent.storage.status import price_text
from stoker.arrays import Arrays
from stoker.clock import DAY_S
from stoker.errors import InputError
from stoker.series.prices import Prices, prices_in, read_prices
from stoker.series.records import record_cells
from stoker.series.table import Reading, Series, TimeTable
from stoker.series.zones import zone_named
from stoker.wire.link import Link

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 256 * 1024
POLL_S = 0.5  # between looks at the file
RETAINED_WAIT_S = 2.0
KEPT_S = 2 * DAY_S  # of the prices before a message's first
MESSAGE = Path("the price message")


class StoredPrices(msgspec.Struct):
    settings: str  # the `[prices]` table that they were read with
    currencies: tuple[str, ...]
    prices: dict[int, float]  # for a kWh, by their Unix times

    def as_prices(self) -> Prices:
        times, values = np.array(sorted(self.prices.items())).T
        return Prices(str(MESSAGE), Series("", "", times, times, values, True), self.currencies)


class PriceFeed:
    def __init__(self, site: Site, writer: DiskWriter | None = None) -> None:
        """Without a `writer`, it stores nothing."""
        self._site, self._source, self._writer = site, site.file.prices, writer
        self._currency: str = getattr(site.limits, "currency", "")
        self._prices: Prices | None = None
        self._logged: Prices | None = None
        self._stamp: object = None
        self._link: Link | None = None
        self._closing, self._heard = threading.Event(), threading.Event()
        self._store, self._stored = ABStore(site.state_dir / "prices", StoredPrices), StoredPrices("", (), {})
        self._trouble = ""
        if source := self._source:
            zone = zone_named(source.timezone) if source.timezone else site.zone
            self._reading = Reading(zone, source.date_order, source.decimal, source.encoding, source.period_end)
            self._stored.settings = source.model_dump_json(exclude_unset=True)
            if source.topic and (stored := self._store.load()) and stored.settings == self._stored.settings:
                self._stored, self._prices = stored, stored.as_prices()
        self._look_at_file()

    def start(self) -> None:
        """It waits a moment for the broker's retained message, so that the first tick has the newest prices."""
        if self._source and self._source.topic:
            self._link = local_link(self._site, self._take_message)
            self._link.subscribe([self._source.topic])
            self._link.start()
            self._heard.wait(RETAINED_WAIT_S)
        elif self._source:
            threading.Thread(target=self._watch_file, name="prices", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        if self._link:
            self._link.close()

    def feeds(self, time_s: float) -> Arrays:
        """The price for each period from now on, or NaN."""
        model, prices = self._site.model, self._prices
        if prices is not self._logged:
            self._logged = prices
            log.info("price %s", price_text(self.status(time_s)))
        times = {feed.name: time_s + model.period_s * np.arange(feed.length)[None] for feed in model.feeds}
        return {name: prices.at(each) if prices else np.full(each.shape, np.nan) for name, each in times.items()}

    def status(self, time_s: float) -> dict[str, Any]:
        """The present price, its unit, and how far the prices reach without a gap."""
        prices = self._prices
        if not prices or (until_s := prices.reach_s(time_s)) is None:
            return {"price": None, "price_unit": None, "prices_until": None}
        return {
            "price": round(float(prices.at(np.array(time_s))), 6),
            "price_unit": f"{self._other_currency() or self._currency}/kWh",
            "prices_until": self._local(until_s),
        }

    def faults(self, time_s: float) -> list[str]:
        faults, prices = [self._trouble] if self._trouble else [], self._prices
        if not prices:
            faults.append("no prices are known")
        elif prices.reach_s(time_s) is None:
            first, last = map(self._local, prices.series.utc_s[[0, -1]])
            faults.append(f"no prices are known for now; those that were read are from {first} to {last}")
        if other := self._other_currency():
            faults.append(
                f"the prices are in {other}, and the fees in {self._currency}; "
                "give the fees in the prices' currency, and name it as limits.currency"
            )
        return faults + link_faults(self._link)

    def _other_currency(self) -> str:
        currencies = self._prices.currencies if self._prices else ()
        return "" if self._currency in currencies else " or ".join(currencies)

    def _local(self, time_s: float) -> str:
        return datetime.fromtimestamp(time_s, self._site.zone).isoformat(timespec="minutes")

    def _watch_file(self) -> None:
        while not self._closing.wait(POLL_S):
            self._look_at_file()

    def _look_at_file(self) -> None:
        if not (source := self._source) or source.file is None:
            return
        file = self._site.path.parent / source.file
        try:
            if (stamp := (file.stat().st_mtime_ns, file.stat().st_size)) != self._stamp:
                self._stamp = stamp
                self._prices, self._trouble = read_prices(file, self._reading, source.column, source.unit), ""
        except (InputError, OSError) as error:
            self._complain(f"{file}: {error.strerror}" if isinstance(error, OSError) else str(error))

    def _take_message(self, topic: str, data: bytes) -> None:
        """A message replaces the prices from its first on."""
        assert self._source
        try:
            if len(data) > MAX_MESSAGE_BYTES:
                raise InputError(f"{MESSAGE}: it is larger than {MAX_MESSAGE_BYTES // 1024} KiB")
            table = TimeTable(MESSAGE, self._reading, record_cells(MESSAGE, data))
            read = prices_in(table, self._source.column, self._source.unit, usual_kwh=1.0)
        except InputError as error:
            self._complain(str(error))
        else:
            news = dict(zip(read.series.utc_s.astype(int).tolist(), read.series.values.tolist(), strict=True))
            first_s = min(news)
            kept = {start: price for start, price in self._stored.prices.items() if 0 < first_s - start <= KEPT_S}
            stored = StoredPrices(self._stored.settings, read.currencies, kept | news)
            if self._writer and stored != self._stored:
                self._writer.write("prices", self._store.save, stored)
            self._stored, self._prices, self._trouble = stored, stored.as_prices(), ""
        self._heard.set()

    def _complain(self, trouble: str) -> None:
        """The reader names its options as on a command line, and here they are keys of the site file."""
        options = r"--(unit|column|timezone|date-order|decimal|encoding)\b"
        trouble = re.sub(options, lambda found: "prices." + found[1].replace("-", "_"), trouble)
        if trouble != self._trouble:
            log.warning("%s", trouble)
        self._trouble = trouble
