"""A lone agent, on plain numbers, decides and remembers the same as a batch of one on arrays."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent import Controller
from stoker import values
from stoker.clock import Moment
from stoker.control.tick import Control, compared_figures
from stoker.plants import make_plant
from stoker.tasks import TASKS
from stoker.tasks.arithmetic import clip
from stoker.tasks.process import Process
from stoker.tasks.task import Handover, Signal, Span
from stoker.tasks.thermal_process import ThermalProcess

NUMBERS = st.floats(-1e6, 1e6, width=32) | st.sampled_from([math.nan, 0.0, 0.5, 1.5, -2.5])
EQUIPPED = {"battery_sells": True, "time_of_use": [{"fee": 0.1, "start": "17:00", "end": "21:00"}]}


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        *[(getattr(values, name), 1) for name in ("missing", "known", "cos", "floor", "rounded", "sign")],
        *[(getattr(values, name), 2) for name in ("known_or", "minimum", "maximum", "fmin", "fmax", "hypot")],
        (values.within, 3),
        (clip, 3),
    ],
)
@given(numbers=st.tuples(NUMBERS, NUMBERS, NUMBERS))
def test_a_function_gives_the_same_for_a_number_and_for_an_array(function, arguments, numbers):
    given = numbers[:arguments]
    np.testing.assert_allclose(function(*given), function(*(np.array([each]) for each in given))[0], rtol=1e-12)


class Sensors:
    """A plant's readings, with spells in which a signal is lost, stuck, at an end of its range, or anywhere in it."""

    def __init__(self, task, random):
        self._task, self._random, self._spells = task, random, {}

    def __call__(self, readings):
        random, readings = self._random, dict(readings)
        for signal in self._task.signals:
            value = readings.get(signal.name, np.array([np.nan]))
            if random.random() < 0.01 / len(self._task.signals) ** 0.5:
                stuck = random.choice([np.nan, np.inf, value[0], value[0], signal.low, signal.high, 0.0, None])
                self._spells[signal.name] = random.integers(1, 120), stuck
            left, stuck = self._spells.get(signal.name, (0, None))
            self._spells[signal.name] = left - 1, stuck
            if left > 0:
                value = np.array([random.uniform(signal.low, signal.high) if stuck is None else stuck], float)
            readings[signal.name] = value
        for feed in self._task.feeds:
            if random.random() < 0.2:
                readings[feed.name] = random.uniform(-0.1, 1, (1, feed.length)).astype(np.float32)
        return readings


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("seed", [101, 102])
def test_every_task_through_faults_handovers_and_jumps_of_the_clock(name, seed):
    task, random = TASKS[name], np.random.default_rng(seed)
    limits = task.limits_type(**EQUIPPED) if task.feeds and seed % 2 else None
    batch, lone = (Control(task(1, limits), explore=0.1 * (seed % 2), seed=0) for _ in range(2))
    lone.make_lone()
    plant, sensors, jumped_s, sources = make_plant(task, 1, seed), Sensors(task, random), 0.0, set()
    for tick in range(1200):
        readings, outputs = sensors(plant.readings()), random.normal(0, 1, (1, task.outputs())).astype(np.float32)
        jumped_s += random.choice([-7200, 3 * 86400, 40 * 86400]) * (random.random() < 0.005)
        now = Moment(plant.now.utc_s + jumped_s, plant.now.local_s + jumped_s)
        held = random.choice([np.nan, 0, 1], (1, len(task.commands)))
        handover = Handover(random.random(1) < 0.8, held) if random.random() < 0.03 else None
        overruled, seen = random.random() < 0.03, []
        for control in (batch, lone):
            step = control.step(readings, now, lambda _, outputs=outputs: outputs, handover=handover)
            if overruled:
                control.task.applied(held)
            seen.append(all_that_shows(control, step, with_state=tick % 20 == 0))
        assert seen[0].pop("words") == seen[1].pop("words"), tick
        for key, expected in seen[0].items():
            assert (seen[1][key].shape, seen[1][key].dtype.kind) == (expected.shape, expected.dtype.kind), (tick, key)
            assert np.allclose(seen[1][key], expected, rtol=1e-4, atol=1e-4, equal_nan=True), (tick, key)
        sources.add(batch.explain(step, 0)[0])
        plant.step(step.commands)
    assert sources == {"policy", "safety", "fallback"}


def all_that_shows(control, step, with_state):
    task, seen = control.task, step.observation
    alarms = {name: values.any_agent(raised) for name, raised in task.alarms().items()}
    return (
        {"words": (control.explain(step, 0), control.failed_sensors(seen, 0), task.advice(0), alarms)}
        | {name: getattr(step, name) for name in ("action", "sampled", "by_policy", "commands", "rule", "fell_back")}
        | {name: getattr(seen, name) for name in ("faults", "features", "mask", "usable")}
        | compared_figures(task, step)
        | task.split(seen.readings, step.commands)
        | (control.arrays() if with_state else {})
    )


class OwnHeater(ThermalProcess):
    name = "own-heater"

    def cost(self, readings):
        return readings["outlet_c"].clip(0, 1)


def test_only_a_built_in_task_runs_on_plain_numbers():
    assert Controller.load("thermal-process").task.is_lone_agent
    assert not Controller.load(f"{__name__}:OwnHeater", "classical").task.is_lone_agent


class Careless(Process):
    """It gives lists in place of arrays, and changes its readings."""

    name, period_s, max_step = "careless", 1.0, (1, 1)
    signals, commands = (Signal("x", 0, 10, frozen_s=5),), (Span("u", 0, 100), Span("v", 0, 100))

    def cost(self, readings):
        return readings["x"]

    def classical(self, readings):
        readings["x"] -= 2
        return [50.0, 50.0]

    def actuators(self, readings, held, elapsed_s):
        return [20.0, 30.0]


def test_a_users_task_may_give_lists_and_change_its_readings():
    controller, start = Controller.load(f"{__name__}:Careless", "classical"), datetime(2026, 1, 1, tzinfo=UTC)
    assert controller.step({"x": 5}, start, held={}).commands == {"u": 21, "v": 31}
    decisions = [controller.step({"x": 5}, start + timedelta(seconds=tick)) for tick in range(1, 8)]
    assert "x is frozen" in decisions[-1].reason


@pytest.mark.parametrize("name", ["thermal-process", "smart-grid", "assembly-line", "hot-water-tank", "home-energy"])
@pytest.mark.parametrize("value", [1e200, -1e200, "text"])
def test_control_goes_on_after_an_absurd_applied_command(name, value):
    controller, start = Controller.load(name), datetime(2026, 1, 1, tzinfo=UTC)
    readings = {signal: each[0].tolist() for signal, each in make_plant(TASKS[name], 1, 101).readings().items()}
    for tick in range(3):
        commands = controller.step(readings, start + timedelta(seconds=tick * controller.task.period_s)).commands
        assert all(span.low <= commands[span.name] <= span.high for span in controller.task.commands)
        controller.applied(dict.fromkeys(commands, value))
