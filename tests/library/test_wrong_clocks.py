from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from edge_agent import Controller

EPOCH, MONDAY = datetime(1970, 1, 1, tzinfo=UTC), datetime(2029, 1, 1, tzinfo=UTC)
TICK, DAY = timedelta(minutes=5), 288


def live(controller, start, ticks):
    """For each tick in a hot tank: whether it disinfects, and its alarms."""
    results = []
    for tick in range(ticks):
        tank_c = 63 + tick % 2 / 10
        readings = {"tank_top_c": tank_c, "tank_lower_c": tank_c, "supply_c": 65, "drawn_l": 0, "occupants": 2}
        results.append((controller.step(readings, start + tick * TICK).commands["charge"] == 3, controller.alarms))
    return results


@pytest.mark.parametrize("boot", [EPOCH, MONDAY + timedelta(days=1)], ids=["1970", "the image's date"])
@pytest.mark.parametrize("ever_right", [False, True])
def test_a_device_that_boots_at_one_date_every_three_days_disinfects_weekly_and_says_so(boot, ever_right):
    controller = Controller.load("hot-water-tank")
    live(controller, MONDAY + timedelta(weeks=9), DAY * ever_right)
    results = [each for _ in range(8) for each in live(controller, boot, 3 * DAY)]
    cycles = np.flatnonzero([disinfects for disinfects, _ in results])
    assert np.diff(cycles, prepend=0, append=len(results)).max() <= 7 * DAY and len(cycles) <= 5 * 9
    assert {alarm for _, alarms in results for alarm in alarms} == {"clock_wrong"}


@pytest.mark.parametrize("wrong", [EPOCH, MONDAY - timedelta(days=400), MONDAY + timedelta(days=3000)])
@pytest.mark.parametrize("ticks", [1, 6])
def test_a_moment_at_a_wrong_date_starts_no_cycle_and_raises_no_false_alarm(wrong, ticks):
    controller, midday = Controller.load("hot-water-tank"), MONDAY + timedelta(days=2.5)
    live(controller, MONDAY, round(2.5 * DAY))
    assert live(controller, wrong, ticks) == [(False, ["clock_wrong"])] * ticks
    after = live(controller, midday + ticks * TICK, 5 * DAY)
    assert not any(alarms for _, alarms in after)
    first = [disinfects for disinfects, _ in after].index(True)
    assert midday + (ticks + first) * TICK == MONDAY + timedelta(days=7, hours=3.5)


def test_a_clock_that_is_set_for_the_first_time_is_believed_and_nothing_is_overdue():
    controller = Controller.load("hot-water-tank")
    live(controller, EPOCH, 12)
    assert live(controller, MONDAY + timedelta(days=1), 24) == [(False, [])] * 24


def test_months_on_a_shelf_make_a_cycle_due():
    controller = Controller.load("hot-water-tank")
    live(controller, MONDAY, DAY)
    results = live(controller, MONDAY + timedelta(days=93), 30)
    assert (True, ["disinfection_overdue"]) in results and results[-1] == (False, [])


def test_a_moment_at_1970_does_not_lose_a_cars_deadline():
    controller, evening = Controller.load("home-energy"), MONDAY + timedelta(hours=20)
    readings = {"grid_kw": 0, "fuse_kw": 22, "car_need_kwh": 5, "car_kw": 0, "car_max_kw": 11, "departure_h": 0.5}
    for now in (evening, EPOCH, evening + timedelta(minutes=30)):
        assert controller.step(readings | {"prices": [0.5] * 3 + [0.01] * 60}, now).commands["car_set_kw"] == 0
