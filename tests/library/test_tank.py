from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from edge_agent import Controller
from stoker.clock import Moment
from stoker.control.tick import Control
from stoker.control.trajectory import Recorder
from stoker.errors import InputError
from stoker.plants.heating.building import Equipment, reference
from stoker.plants.heating.plant import HeatingPlant
from stoker.policy.runtime import Runtime
from stoker.tasks.tank.paper import PaperTank
from stoker.tasks.tank.task import HotWaterTank

MONDAY = datetime(2029, 1, 1, tzinfo=UTC)
TICK = timedelta(minutes=5)
USUAL = {"tank_top_c": 52.0, "tank_lower_c": 45.0, "supply_c": 35.0, "drawn_l": 0.0, "occupants": 2}


def live(controller, start, ticks, **changes):
    """Decisions on readings that flicker a little, as real ones do. A change may be a function of the tick."""
    decisions = []
    for tick in range(ticks):
        readings = USUAL | {name: value(tick) if callable(value) else value for name, value in changes.items()}
        readings |= {name: value + tick % 2 / 10 for name, value in readings.items() if name.endswith("_c") and value}
        now = (start.astimezone(UTC) + tick * TICK).astimezone(start.tzinfo)
        decisions.append((now, controller.step(readings, now)))
    return decisions


def cycles(decisions):
    """The start and the minutes of each run of disinfection."""
    runs, before = [], False
    for now, decision in decisions:
        if (on := decision.commands["charge"] == 3) and not before:
            runs.append([now, 0])
        if before := on:
            runs[-1][1] += 5
    return [(f"{start:%a %H:%M}", minutes) for start, minutes in runs]


@pytest.mark.parametrize(
    ("changes", "charge", "source"),
    [
        ({"tank_top_c": 30, "tank_lower_c": 20}, 1, "safety"),
        ({"tank_top_c": 72, "tank_lower_c": 20}, 0, "safety"),
        ({"tank_top_c": 58, "tank_lower_c": 58}, 2, "policy"),
        ({"tank_top_c": None, "tank_lower_c": 20}, 1, "fallback"),
        ({"tank_top_c": None, "tank_lower_c": 75}, 0, "fallback"),
        ({"tank_top_c": -3276.8}, 2, "fallback"),
        ({"tank_top_c": 42, "supply_c": 192}, 1, "fallback"),
        ({"supply_c": "hot"}, 2, "fallback"),
        ({"drawn_l": None}, 2, "policy"),
    ],
)
def test_one_decision(changes, charge, source):
    decision = Controller.load("hot-water-tank").step(USUAL | changes, MONDAY + timedelta(hours=13))
    assert (decision.commands, decision.source) == ({"charge": charge}, source)


def test_refuses_a_time_without_a_zone():
    with pytest.raises(InputError, match="time zone"):
        Controller.load("hot-water-tank").step(USUAL, MONDAY.replace(tzinfo=None))


def test_with_no_input_at_all_a_timer_keeps_the_water_hot():
    decisions = live(Controller.load("hot-water-tank"), MONDAY + timedelta(days=1), 288, **dict.fromkeys(USUAL))
    assert sum(d.commands["charge"] == 1 for _, d in decisions) == 6 * 9
    assert {d.source for _, d in decisions} == {"fallback"}


def test_a_frozen_tank_sensor_gives_the_fallback_and_a_steady_supply_does_not():
    def sources(stuck):
        controller, start = Controller.load("hot-water-tank"), MONDAY + timedelta(days=1)
        moving = [
            {name: USUAL[name] + tick % 2 / 10 * (name != stuck) for name in list(USUAL)[:3]} for tick in range(160)
        ]
        return [controller.step(USUAL | values, start + tick * TICK).source for tick, values in enumerate(moving)]

    assert sources("tank_top_c") == ["policy"] * 72 + ["fallback"] * 88
    assert set(sources("supply_c")) == {"policy"}


def test_a_request_that_never_ends_rests_and_raises_an_alarm():
    controller = Controller.load("hot-water-tank")
    charges = [
        d.commands["charge"]
        for _, d in live(controller, MONDAY + timedelta(days=1), 40, tank_top_c=25, tank_lower_c=20)
    ]
    assert charges == [1] * 36 + [2] * 4
    assert controller.alarms == ["heat_request_stuck"]


def test_an_empty_mask_gives_the_fallback():
    task = HotWaterTank()
    task.mask = lambda readings: np.zeros((1, 2), bool)
    decision = Controller(Control(task), lambda x: np.ones((1, 2))).step(USUAL, MONDAY)
    assert (decision.source, decision.reason) == ("fallback", "the mask is empty")


def test_exploration_stays_within_its_budget_and_the_mask():
    plant, control = HeatingPlant([reference(4, 101, range(4))]), Control(HotWaterTank(4), explore=0.02, seed=0)
    differed = np.zeros(4)
    for _ in range(1000):
        step = control.step(plant.readings(), plant.now, lambda x: np.tile([0.1, 0.0], (4, 1)))
        plant.step(step.commands)
        assert step.observation.mask[range(4), step.action].all()
        differed += step.observation.mask.all(axis=1) & (step.action == 1)
    assert ((differed > 10) & (differed <= 20)).all()


def test_the_papers_mask():
    top_c, flag = np.array([44.9, 45, 45, 50, 50.1]), np.array([0, 0, 1, 1, 1])
    allowed = PaperTank(5).mask({"tank_top_c": top_c, "demand_flag": flag})
    assert [np.flatnonzero(row).tolist() for row in allowed] == [[1], [0, 1, 2], [1, 2], [1, 2], [0, 2]]


def test_trajectories_leave_out_fallback_unwritten_and_disinfection_ticks(policy):
    control, runtime = Control(HotWaterTank()), Runtime(policy.onnx)
    recorder = Recorder(control.task)
    for tick in range(289):
        readings = {name: np.array([value + tick % 2 / 10]) for name, value in USUAL.items()}
        readings["supply_c"] += np.nan if tick == 10 else 0
        trajectory = recorder.add(control.step(readings, Moment.of(MONDAY + tick * TICK), runtime), written=tick != 20)
    assert np.flatnonzero(~trajectory["valid"][0]).tolist() == [9, 10, 20, *range(42, 78)]
    np.testing.assert_allclose(trajectory["outputs"][0, :9], runtime(trajectory["features"][0, :9]), atol=1e-4)


class TestDisinfection:
    HOT = {"tank_top_c": 63, "tank_lower_c": 63}  # noqa: RUF012

    def test_runs_weekly_at_one_local_time_through_a_clock_change(self):
        start = datetime(2029, 3, 17, tzinfo=ZoneInfo("Europe/Brussels"))
        assert cycles(live(Controller.load("hot-water-tank"), start, 288 * 10, **self.HOT)) == [("Mon 03:30", 45)] * 2

    def test_a_draw_restarts_the_hold(self):
        decisions = live(
            Controller.load("hot-water-tank"), MONDAY, 288, **self.HOT, drawn_l=lambda tick: 4 * (tick == 48)
        )
        assert cycles(decisions) == [("Mon 03:30", 75)]

    def test_holds_longer_without_a_flow_meter(self):
        assert cycles(live(Controller.load("hot-water-tank"), MONDAY, 288, **self.HOT, drawn_l=None)) == [
            ("Mon 03:30", 75)
        ]

    def test_gives_up_after_three_hours_retries_daily_and_becomes_overdue(self):
        controller = Controller.load("hot-water-tank")
        decisions = live(controller, MONDAY, 288 * 3, tank_top_c=55, tank_lower_c=54, supply_c=40)
        assert cycles(decisions) == [(f"{day} 03:30", 180) for day in ("Mon", "Tue", "Wed")]
        assert controller.alarms == ["disinfection_failed"]
        live(controller, MONDAY + timedelta(days=9), 1)
        assert "disinfection_overdue" in controller.alarms
        live(controller, MONDAY + timedelta(days=9, minutes=5), 20, **self.HOT)
        assert controller.alarms == []

    def test_a_cycle_that_an_outage_interrupted_is_held_again_in_full(self):
        controller = Controller.load("hot-water-tank")
        assert cycles(live(controller, MONDAY, 48, **self.HOT)) == [("Mon 03:30", 30)]
        assert cycles(live(controller, MONDAY + timedelta(hours=9), 100, **self.HOT)) == [("Mon 09:00", 45)]

    def test_a_clock_that_jumps_years_back_does_not_stop_it(self):
        controller = Controller.load("hot-water-tank")
        live(controller, MONDAY + timedelta(weeks=200), 100, **self.HOT)
        assert cycles(live(controller, MONDAY, 288, **self.HOT)) == [("Mon 03:30", 45)]

    def test_can_be_left_to_the_plant_or_moved(self):
        leave = Controller.load("hot-water-tank", limits={"disinfection": {"owner": "plant"}})
        move = Controller.load(
            "hot-water-tank", limits={"disinfection": {"day": "tuesday", "at": "13:00", "hold_min": 10}}
        )
        assert cycles(live(leave, MONDAY, 600, **self.HOT)) == []
        assert cycles(live(move, MONDAY, 600, **self.HOT)) == [("Tue 13:00", 25)]

    def test_the_bottom_layer_is_disinfected_every_week_despite_showers_in_the_cycle(self, policy):
        building = reference(6, 101, range(24))
        building.flow[250::10_080], building.flow[251::10_080], building.flow[300::10_080] = 16, 16, 4
        plant = HeatingPlant([building, replace(building, equipment=Equipment(flow_meters=False))])
        control, runtime = Control(HotWaterTank(12)), Runtime(policy.onnx)
        while plant.steps_left:
            plant.step(control.step(plant.readings(), plant.now, runtime).commands)
        assert max(result.disinfection_gap_days for result in plant.indicators()) < 7.2
