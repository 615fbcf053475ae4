import json

import pytest
from msgspec.structs import replace

from coordinator.savings import group_saving
from coordinator.web.views import Query, Views
from stoker.clock import DAY_S, Clock
from stoker.verification.saving import NOT_AS_PLANNED, by_day, saving_of
from tests.library.test_verification import made_up

DAYS = made_up(84)


def report(desk, **days_of):
    desk.join(*days_of, group="block")
    for name, days in days_of.items():
        for first in range(0, len(days), 5):  # a day is sent again until it drops out of the last seven
            desk.now_s = (days[first].day + 8) * DAY_S
            desk.send(name, desk.health(name, verify_days=days[first : first + 7]))
    return group_saving(desk.fleet.store, "block")


def test_a_meter_that_two_flats_report_counts_once_and_gives_the_devices_own_figure(desk, run):
    own = saving_of(by_day(DAYS))
    assert report(desk, e=DAYS, f=DAYS[30:]) == own and own.days == 84
    savings = json.loads(run("coordinator", "status", desk.root, "--json").stdout)["savings"]
    assert savings.pop("block")["low_pct"] == pytest.approx(own.low_pct)
    assert savings and all(each["saving_pct"] is None and each["why_unknown"] for each in savings.values())
    assert Views(desk.fleet, Clock()).group(Query("block"))["group"]["saving"] == own


def test_days_on_which_two_flats_had_different_plans_do_not_count(desk):
    other = [replace(mine, handed_back=its.handed_back) for mine, its in zip(DAYS, made_up(84, seed=2), strict=True)]
    differing = sum(mine != its for mine, its in zip(DAYS, other, strict=True))
    assert report(desk, e=DAYS, f=other).left_out[NOT_AS_PLANNED] == differing > 10


def test_two_different_meters_are_not_passed_off_as_one(desk):
    found = report(desk, e=DAYS, f=[replace(day, meter_kwh=2 * day.meter_kwh) for day in DAYS])
    assert found.saving_pct is None and "different meters" in found.sentence()
