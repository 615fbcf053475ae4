"""The agent and the simulated homes agree on how long a price holds."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from stoker.errors import InputError
from stoker.series.prices import read_prices
from stoker.series.table import Reading

BRUSSELS = ZoneInfo("Europe/Brussels")


def two_days(tmp_path, start, minutes, zone, without=None):
    """Each price is its row's number, and the file has local times without an offset."""
    times = [(start + timedelta(minutes=step)).astimezone(BRUSSELS) for step in range(0, 48 * 60, minutes)]
    rows = [f"{time:%Y-%m-%d %H:%M},{row}" for row, time in enumerate(times) if row != without]
    (tmp_path / "prices.csv").write_text("\n".join(["time,price [EUR/kWh]", *rows]))
    prices = read_prices(tmp_path / "prices.csv", Reading(zone))
    return prices, prices.series.wall_s[0] + 900 * np.arange(4 * 46)


@pytest.mark.parametrize("zone", [BRUSSELS, None], ids=["zoned", "unzoned"])
@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize("saturday", [(2029, 3, 24), (2029, 10, 27)], ids=["spring", "autumn"])
def test_a_change_of_the_clocks_is_no_gap(tmp_path, saturday, minutes, zone):
    prices, wall_s = two_days(tmp_path, datetime(*saturday, tzinfo=UTC), minutes, zone)
    rows = prices.rows_on_wall_clock(wall_s)
    assert prices.series.wall_s[rows[::4]][[0, -1]].tolist() == wall_s[::4][[0, -1]].tolist()


def test_an_hour_that_the_agent_has_no_price_for_is_not_simulated_with_an_old_one(tmp_path):
    start = datetime(2029, 1, 9, tzinfo=UTC)
    prices, wall_s = two_days(tmp_path, start, 60, BRUSSELS, without=5)
    np.testing.assert_equal(prices.at(start.timestamp() + 3600 * np.arange(4, 7)), [4, np.nan, 6])
    with pytest.raises(InputError, match="prices are missing on 2029-01-09T06:00"):
        prices.rows_on_wall_clock(wall_s)
