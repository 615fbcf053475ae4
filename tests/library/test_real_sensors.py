"""Noise, coarse steps and stuck sensors: a reading is judged by whether it should have moved."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from edge_agent import Controller
from stoker.control.tick import Control
from stoker.plants import make_plant
from stoker.plants.heating.building import Equipment, reference
from stoker.plants.heating.plant import HeatingPlant
from stoker.plants.heating.rules import ReferenceRule
from stoker.plants.home.homes import Homes
from stoker.plants.home.households import households
from stoker.plants.home.world import made_up
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.tasks import TASKS

MONDAY = datetime(2029, 1, 1, tzinfo=UTC)


def shipped(task, agents):
    return Control(TASKS[task](agents)), Runtime(policy_for(TASKS[task].spec()).onnx)


def as_sensed(readings, noise_k, step_k, random):
    def sense(values):
        noisy = values + noise_k * random.standard_normal(values.shape)
        return np.where(step_k > 0, np.round(noisy / np.maximum(step_k, 1e-9)) * step_k, noisy)

    return {name: sense(values) if name.endswith("_c") else values for name, values in readings.items()}


def test_noise_and_steps_cost_little_of_the_saving_and_raise_no_alarm():
    sensors = [(0, 0), (0.3, 0), (0.1, 0.5), (0, 0.5)] * 2
    building = reference(12, 101, range(273, 315))
    plant = HeatingPlant([replace(building, equipment=Equipment(flow_meters=n < 4)) for n in range(8)])
    noise_k, step_k = np.repeat(sensors, 12, axis=0).T
    (control, runtime), random = shipped("hot-water-tank", plant.agents), np.random.default_rng(0)
    while plant.steps_left:
        step = control.step(as_sensed(plant.readings(), noise_k, step_k, random), plant.now, runtime)
        plant.step(step.commands)
        assert step.by_policy.all() and not np.any(list(control.task.alarms().values()))
    kwh = np.reshape([each.primary_kwh for each in plant.indicators()], (2, 4))
    assert (kwh / kwh[:, :1] < 1.015).all()
    assert max(each.disinfection_gap_days for each in plant.indicators()) < 8


@pytest.mark.parametrize(("fall_k", "minutes"), [(0, 75), (3, 130)])
def test_without_a_meter_a_draw_restarts_the_hold_and_noise_does_not(fall_k, minutes):
    controller, random, charges = Controller.load("hot-water-tank"), np.random.default_rng(0), []
    for tick in range(-200, 100):
        top_c, lower_c = 64.5 + random.normal(0, 0.3, 2)
        readings = {"tank_top_c": top_c, "tank_lower_c": lower_c - fall_k * (tick == 53), "supply_c": 65}
        decision = controller.step(readings | {"occupants": 2}, MONDAY + timedelta(minutes=5 * tick))
        charges.append(decision.commands["charge"])
    assert 5 * charges.count(3) == minutes


def test_an_always_hot_circuit_with_whole_kelvins_is_not_frozen():
    building = reference(4, 101, range(10))
    building.flow[3 * 1440 : 7 * 1440] = 0  # nobody is home
    plant, (control, runtime) = HeatingPlant([building]), shipped("hot-water-tank", 4)
    while plant.steps_left:
        readings = as_sensed(plant.readings(), 0, 1.0, np.random.default_rng(0))
        step = control.step(readings, plant.now, runtime)
        assert step.by_policy[1:].all()
        plant.step(np.vstack([[1], step.commands[1:]]))  # the first flat always asks


def stuck_after(task, signal, ticks, value=None, start=200):
    """The ticks until one site's signal, held from `start` on, is no longer trusted."""
    plant, (control, runtime) = make_plant(TASKS[task], 4, 101), shipped(task, 4)
    for tick in range(start + ticks):
        readings = {name: values.copy() for name, values in plant.readings().items()}
        if tick >= start:
            value = readings[signal][1] = readings[signal][1] if value is None else value
        step = control.step(readings, plant.now, runtime)
        plant.step(step.commands)
        if f"{signal} is frozen" in control.explain(step, 1)[1]:
            return tick - start
    return None


@pytest.mark.parametrize(
    ("task", "signal", "value", "within_ticks"),
    [
        ("hot-water-tank", "tank_top_c", None, 100),
        ("hot-water-tank", "tank_lower_c", 20, 400),
        ("hot-water-tank", "supply_c", 35, 288),
        ("hot-water-tank", "supply_c", 65, 2 * 288),
        ("thermal-process", "outlet_c", 45, 1500),
        ("thermal-process", "element_c", None, 2500),
        ("smart-grid", "voltage_pu", 0.98, 150),
        ("smart-grid", "frequency_hz", 49.95, 600),
    ],
)
def test_a_sensor_that_should_have_moved_is_frozen(task, signal, value, within_ticks):
    assert stuck_after(task, signal, within_ticks, value) is not None


def test_an_idle_heater_with_coarse_sensors_heats_again():
    controller = Controller.load("thermal-process")
    idle = {"outlet_c": 20.0, "set_point_c": 50, "inlet_c": 15, "flow_l_min": 0, "element_c": 20.0}
    for tick in range(6600):
        controller.step(idle, MONDAY + timedelta(seconds=tick / 10))
    decision = controller.step(idle | {"flow_l_min": 4}, MONDAY + timedelta(seconds=660))
    assert decision.commands["heater_v"] == 120


def test_a_top_that_stays_too_hot_keeps_the_scald_limit_and_a_lost_one_keeps_it_for_an_hour():
    controller, charges = Controller.load("hot-water-tank"), []
    for tick in range(300):
        top_c = 75 if tick < 280 else None
        readings = {"tank_top_c": top_c, "tank_lower_c": 30 + tick % 2, "supply_c": 35, "occupants": 2}
        charges.append(controller.step(readings, MONDAY + timedelta(days=1, minutes=5 * tick)).commands["charge"])
    assert charges == [0] * 291 + [1] * 9


def test_a_frozen_grid_meter_is_noticed_and_leaves_the_fuse_room():
    controller, car_kw, totals = Controller.load("home-energy"), 0.0, []
    for tick in range(16):
        readings = {"grid_kw": 0.5, "fuse_kw": 14.5, "car_kw": car_kw, "car_max_kw": 11, "departure_h": 7}
        readings |= {"car_need_kwh": 80 - tick, "prices": [0.1] * 96}
        decision = controller.step(readings, MONDAY + timedelta(minutes=15 * tick))
        car_kw = decision.commands["car_set_kw"]
        totals.append(car_kw + (9 if tick else 0.5))
    assert max(totals) <= 14.5 and car_kw > 0 and "grid_kw is frozen" in decision.reason


def street(homes=24, days=4):
    random = np.random.default_rng(101)
    return Homes(households(homes, made_up(random.integers(365, size=(homes, 1)) + np.arange(days), random), random))


@pytest.mark.parametrize(("signals", "slack_pct"), [(["battery_pct"], 0.1), (["battery_pct", "battery_kw"], 5)])
def test_a_frozen_state_of_charge_does_not_run_the_battery_past_its_limits(signals, slack_pct):
    plant, (control, runtime), frozen = street(), shipped("home-energy", 24), {}
    levels = []
    while plant.steps_left:
        readings = plant.readings()
        frozen = frozen or ({name: readings[name] for name in signals} if plant.ticks == 150 else {})
        plant.step(control.step(readings | frozen, plant.now, runtime).commands)
        levels.append(plant.state.battery_pct)
    assert np.min(levels) > 10 - slack_pct and np.max(levels) < 95 + slack_pct


def test_healthy_homes_with_coarse_meters_are_not_frozen():
    plant, (control, runtime), frozen = street(days=8), shipped("home-energy", 24), []
    while plant.steps_left:
        readings = plant.readings()
        coarse = {name: readings[name].round(1) for name in ("grid_kw", "solar_kw", "battery_kw", "car_kw", "room_c")}
        step = control.step(readings | coarse | {"battery_pct": readings["battery_pct"].round()}, plant.now, runtime)
        plant.step(step.commands)
        frozen.append(step.observation.faults == 3)
    assert not np.any(frozen)


def test_an_optional_sensor_that_fails_raises_an_alarm_and_one_that_is_not_there_does_not():
    controller, alarms = Controller.load("home-energy"), []
    for tick, room_c in enumerate([None, 21.0, None, 21.1, 192]):
        readings = {"grid_kw": tick, "fuse_kw": 17, "room_c": room_c, "prices": [0.1]}
        controller.step(readings, MONDAY + timedelta(minutes=15 * tick))
        alarms.append("sensor_failed" in controller.alarms)
    assert alarms == [False, False, True, False, True]


def test_a_supply_that_reaches_only_60_is_noticed_and_still_saves_energy():
    building = replace(reference(24, 101, range(273, 301)), equipment=Equipment(supply_c=60))
    plant, baseline, (control, runtime) = (
        HeatingPlant([building]),
        HeatingPlant([building]),
        shipped("hot-water-tank", 24),
    )
    others, rbc, equipped = ReferenceRule("rbc", 24), ReferenceRule("rbc", 24), np.arange(24)[:, None] % 3 > 0
    while plant.steps_left:
        readings = plant.readings()
        plant.step(np.where(equipped, control.step(readings, plant.now, runtime).commands, others(readings, plant.now)))
        baseline.step(rbc(baseline.readings(), baseline.now))
    assert plant.indicators()[0].primary_kwh < 0.99 * baseline.indicators()[0].primary_kwh
    assert control.task.alarms()["supply_too_cool"][equipped[:, 0]].all()
    assert "supply_c = 60, disinfection.temperature_c = 58" in control.task.advice(1)[0]


def test_a_supply_that_is_raised_again_gets_its_disinfection_the_next_night():
    controller, days = Controller.load("hot-water-tank"), []
    for tick in range(288 * 6):
        supply_c = 60 if tick < 288 * 4.5 else 65
        tank_c = supply_c - 1 + tick % 2 / 10
        readings = {"tank_top_c": tank_c, "tank_lower_c": tank_c, "supply_c": supply_c, "drawn_l": 0, "occupants": 2}
        if controller.step(readings, MONDAY + timedelta(minutes=5 * tick)).commands["charge"] == 3:
            days.append(tick // 288)
    assert (sorted(set(days)), controller.alarms) == ([0, 1, 3, 5], [])
    assert days.count(0) <= 8
