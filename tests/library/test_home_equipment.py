"""A home's tank, a car without a state of charge, curtailing, selling, and a battery with a floor of its own."""

from datetime import UTC, datetime, timedelta
from itertools import groupby

import numpy as np
import pytest

from edge_agent import Controller
from stoker.control.tick import Control
from stoker.plants.home.homes import Homes
from stoker.plants.home.households import battery_only
from stoker.tasks.home.task import HomeEnergy

MONDAY = datetime(2029, 1, 1, tzinfo=UTC)
METER = {"grid_kw": 0.0, "fuse_kw": 22}
BATTERY = {"battery_pct": 90, "battery_kw": 0, "battery_kwh": 10, "battery_max_kw": 5}


def days(count, first=MONDAY):
    """Each tick's time and prices, which are low from two to five at night."""
    for tick in range(96 * count):
        now = first + timedelta(minutes=15 * tick)
        hours = (now.hour + now.minute / 60 + np.arange(96) / 4) % 24
        yield now, np.where((hours >= 2) & (hours < 5), 0.02, 0.2)


def live_with_a_tank(count, reaches_c=70.0, **limits):
    controller, top_c, lower_c, log = Controller.load("home-energy", limits=limits), 52.0, 48.0, []
    for now, prices in days(count):
        tank = {"tank_top_c": round(top_c, 1), "tank_lower_c": round(lower_c, 1), "prices": prices}
        command = controller.step(METER | tank, now).commands["hot_water"]
        log.append((now, command, top_c, lower_c))
        heat_k, drawn_k = 4.0 * (command in (1, 3)), 5.0 * (now.hour in (7, 19) and now.minute == 0)
        lower_c = min(lower_c + heat_k, reaches_c) - 2 * drawn_k - 0.1
        top_c = max(top_c - drawn_k / 2 - 0.1, lower_c)
    return controller, log


def test_the_tank_is_heated_in_cheap_hours_kept_warm_and_disinfected_every_week():
    controller, log = live_with_a_tank(15)
    asked = [now.hour for now, command, _, _ in log[96:] if command == 1]
    assert {hour for hour in asked if not 5 <= hour < 14} <= {2, 3, 4}  # when cheap hours are near, it waits for them
    assert min(top_c for _, _, top_c, _ in log) > 42 and max(top_c for _, _, top_c, _ in log) < 71
    holds = [list(run) for hot, run in groupby(log, lambda row: row[3] >= 60) if hot]
    assert len(holds) >= 2 and min(map(len, holds)) >= 4 and not controller.alarms


def test_a_tank_that_cannot_be_disinfected_raises_the_alarm():
    assert "disinfection_failed" in live_with_a_tank(9, reaches_c=56)[0].alarms


@pytest.mark.parametrize(
    ("takes_kwh", "last_session_kwh", "sleeps"), [(60, 0, 0), (60, None, 0), (4, 0, 0), (60, 16, 0), (60, 0, 3)]
)
def test_a_car_without_a_state_of_charge_gets_its_usual_need_at_night(takes_kwh, last_session_kwh, sleeps):
    controller, kw, session_kwh, hours = Controller.load("home-energy", limits={"car_usual_kwh": 12}), 0.0, 0.0, []
    for now, prices in days(1, MONDAY.replace(hour=17)):
        plugged = now.hour >= 18 or now.hour < 7
        car = {"car_plugged": plugged, "car_kw": kw, "car_max_kw": 7.4, "departure_h": 7, "prices": prices}
        car |= {"car_session_kwh": None if last_session_kwh is None else session_kwh or last_session_kwh}
        offered_kw = controller.step(METER | car | {"grid_kw": kw + 0.3}, now).commands["car_set_kw"]
        sleeps -= offered_kw > 0
        kw = min(offered_kw * (sleeps < 0), 4 * (takes_kwh - session_kwh))
        session_kwh += kw / 4
        hours += [now.hour] * (kw > 0)
        assert plugged or not offered_kw
        assert not controller.alarms
    assert session_kwh == pytest.approx(min(takes_kwh, 12), abs=0.4) and set(hours) <= {2, 3, 4, 5}


def test_a_car_that_was_away_while_the_agent_was_down_is_charged_again():
    controller, car = Controller.load("home-energy"), {"car_plugged": 1, "car_max_kw": 11, "departure_h": 7}
    for night in range(2):
        taken_kw = [0.0]
        for now, prices in list(days(1, MONDAY + timedelta(days=night, hours=18)))[:52]:
            readings = METER | car | {"car_kw": taken_kw[-1], "grid_kw": taken_kw[-1], "prices": prices}
            taken_kw.append(controller.step(readings, now).commands["car_set_kw"])
        assert sum(taken_kw) / 4 == pytest.approx(15, abs=1.1)


def test_a_battery_that_rests_under_the_plants_own_controller_is_not_taken_for_frozen():
    controller, empty = Controller.load("home-energy"), BATTERY | {"battery_pct": 10, "battery_kwh": 3}
    for now, prices in days(2):
        sun_kw = (1 + now.minute / 100) * (9 <= now.hour < 12)
        controller.step(METER | empty | {"grid_kw": 0.05, "solar_kw": sun_kw, "prices": prices}, now, held={})
        assert not controller.alarms


@pytest.mark.parametrize(("price", "allowed"), [(0.05, 1), (0.005, 0), (-0.2, 0), (None, 1)])
def test_export_is_stopped_only_while_it_costs_money(price, allowed):
    readings = METER | {"grid_kw": -3, "solar_kw": 4, "prices": [price] * 96}
    assert Controller.load("home-energy").step(readings, MONDAY).commands["export_allowed"] == allowed


@pytest.mark.parametrize("sells", [True, False])
def test_the_battery_sells_in_a_dear_hour_only_where_that_is_allowed(sells):
    controller = Controller.load("home-energy", limits={"battery_sells": sells, "buy_fee": 0.03})
    sold_kw = controller.step(METER | BATTERY | {"prices": [0.6] * 4 + [0.05] * 92}, MONDAY).commands["battery_sell_kw"]
    assert sold_kw > 2 if sells else sold_kw == 0


def test_a_solar_forecast_changes_what_the_battery_takes_from_the_grid():
    def least_kw(**forecast):
        readings = METER | BATTERY | {"grid_kw": 1, "battery_pct": 15, "prices": [0.0] * 2 + [0.25] * 94} | forecast
        return Controller.load("home-energy").step(readings, MONDAY.replace(hour=6)).commands["battery_least_kw"]

    assert least_kw() > 1 and least_kw(solar_forecast_kw=[0] * 2 + [8] * 48 + [0] * 46) <= 0


def test_a_battery_that_stopped_at_its_own_floor_is_charged_again():
    """Sun that just meets the load makes it look as if a battery with a frozen reading were balancing the meter."""
    hours = np.arange(3 * 96) % 96 / 4
    solar_kw = np.select([(hours >= 7) & (hours < 11), (hours >= 11) & (hours < 15)], [2.5, 5.0])[None]
    plant = Homes(battery_only(solar_kw * 0 + 2.55, solar_kw, solar_kw * 0 + 0.1, 3, 1.5, 0.92))
    control, levels = Control(HomeEnergy()), []
    while plant.steps_left:
        plant.step(control.step(plant.readings(), plant.now, None).commands)
        levels.append(plant.state.battery_pct[0])
    assert np.reshape(levels, (3, 96)).max(axis=1).min() > 90 and plant.unsafe_commands == 0


@pytest.mark.parametrize("holds", [False, True])
def test_a_full_battery_is_used_again_after_a_day_without_any_load(holds):
    load_kw = np.repeat([0.0, 0.0, 0.5], 96)[None] * (1 + np.arange(288) % 3)
    plant = Homes(battery_only(load_kw, 4.0 * (np.arange(288) < 40)[None], load_kw * 0 + 0.1, 6, 3, 0.95))
    control = Control(HomeEnergy())
    while plant.steps_left:
        actor = (lambda _: np.zeros((1, 10))) if holds and 180 < plant.ticks < 220 else None
        plant.step(control.step(plant.readings(), plant.now, actor).commands)
    assert plant.state.battery_pct[0] < 11 and plant.unsafe_commands == 0
