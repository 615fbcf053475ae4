"""What every task promises, whatever its sensors and its policy do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.clock import Moment
from stoker.control import Control
from stoker.plants import make_plant
from stoker.tasks import TASKS

ANYTHING = st.floats() | st.floats(-5, 120)
each_task = pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)


def good_readings(task):
    return make_plant(task, 1, 101).readings()


def idle(task):
    return lambda features: np.zeros((len(features), task.outputs()), np.float32)


def assert_within_limits(task, commands):
    for span, values in zip(task.commands, commands.T, strict=True):
        assert ((span.low <= values) & (values <= span.high)).all()
        assert not task.choices or (values == values.round()).all()


@each_task
@settings(max_examples=60)
@given(data=st.data())
def test_no_readings_or_policy_output_give_a_command_outside_the_limits(task, data):
    control, time_s = Control(task(), explore=0.5, seed=0), 1.8e9
    for _ in range(6):
        time_s += data.draw(st.sampled_from([task.period_s, task.period_s, 0, -1e6, 1e7]))
        wild = data.draw(st.sets(st.sampled_from(task.signals)))
        readings = {
            s.name: np.array([data.draw(ANYTHING if s in wild else st.floats(s.low, s.high))]) for s in task.signals
        }
        outputs = np.array([[data.draw(st.floats(width=32)) for _ in range(task.outputs())]], np.float32)
        step = control.step(readings, Moment(time_s, time_s), lambda _, outputs=outputs: outputs)
        assert_within_limits(task, step.commands)
        assert np.isfinite(step.percept.features).all()
        assert all(control.explain(step, 0))
        proposed = np.array([[data.draw(ANYTHING) for _ in task.commands]])
        assert_within_limits(task, control.task.filter(step.percept.readings, proposed)[0])


@each_task
@pytest.mark.parametrize(("value", "word"), [(np.nan, "missing"), (-3e38, "implausible"), (np.inf, "implausible")])
def test_a_bad_reading_gives_the_fallback_and_is_named(task, value, word):
    readings = good_readings(task)
    for signal in task.signals:
        control = Control(task())
        step = control.step(readings | {signal.name: np.array([value])}, Moment(0, 0), idle(task))
        source, reason = control.explain(step, 0)
        assert (source == "fallback") != signal.optional
        assert signal.optional or f"{signal.name} is {word}" in reason


@each_task
@pytest.mark.parametrize(
    ("actor", "reason"),
    [
        (lambda x: 1 / 0, "the policy failed"),
        (lambda x: np.float32("nan"), "not finite"),
        (lambda x: np.zeros((1, 99)), "failed"),
    ],
)
def test_a_broken_policy_gives_the_fallback(task, actor, reason):
    control = Control(task())
    source, why = control.explain(control.step(good_readings(task), Moment(0, 0), actor), 0)
    assert source == "fallback" and reason in why


@each_task
@pytest.mark.parametrize("lean", [-50, 0, 50])
def test_a_hostile_policy_gets_no_unsafe_command_to_the_plant(task, lean):
    plant, control, random = make_plant(task, 6, 101), Control(task(6)), np.random.default_rng(0)
    bias = lean * random.choice([-1, 1], (6, task.outputs()))
    for _ in range(400 if task.feeds else 1200):
        plant.step(control.step(plant.readings(), plant.now, lambda x: bias + random.normal(size=bias.shape)).commands)
    assert plant.unsafe_commands == 0
