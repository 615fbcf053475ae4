import numpy as np
import pytest

from stoker.clock import Moment
from stoker.control.tick import Control
from stoker.plants import make_plant
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.tasks.assembly_line import AssemblyLine
from stoker.tasks.smart_grid import SmartGrid
from stoker.tasks.thermal_process import ThermalProcess
from stoker_lab.benchmarks.deciders import by_classical, by_policy
from stoker_lab.benchmarks.process import run_costs, score_process

each_task = pytest.mark.parametrize("task", [ThermalProcess, AssemblyLine, SmartGrid], ids=lambda task: task.name)


def filtered(task, proposed, ticks=1, **changes):
    control = Control(task())
    readings = make_plant(task, 1, 101).readings() | {name: np.array([value], float) for name, value in changes.items()}
    results = []
    for tick in range(ticks):
        observation = control.perceive(readings, Moment(tick / 10, tick / 10))
        results.append(control.task.filter(observation.readings, np.array([proposed], float))[0][0].tolist())
    return results


@each_task
def test_the_shipped_policy_is_at_least_as_good_as_classical_control(task):
    result = score_process(task, by_policy(Runtime(policy_for(task.spec()).onnx)), 12, seed=102)
    assert result["score"] >= 100 and result["unsafe_commands"] == 0


@each_task
def test_the_classical_controller_is_safe_and_tuned(task):
    def cost(factor):
        instance = task(12)
        name, value = max(task.gains, key=lambda gain: gain[1])
        instance.gains = task.gains.model_copy(update={name: value * factor})
        result = run_costs(instance, by_classical, 103)
        assert result["unsafe_commands"] == 0
        return result["cost"]

    assert cost(1) < min(cost(0.5), cost(2))


@each_task
def test_the_plant_notices_what_an_unfiltered_command_does(task):
    plant = make_plant(task, 12, 101)
    for _ in range(200):
        plant.step(np.tile([span.high for span in task.commands], (12, 1)))
    assert plant.unsafe_commands > 0


def test_the_heater_ramps_up_and_is_cut_at_once_when_hot_dry_or_blind():
    assert filtered(ThermalProcess, [1e9], 4, outlet_c=20, flow_l_min=6) == [[120], [240], [360], [400]]
    for state in ({"outlet_c": 129, "flow_l_min": 2}, {"flow_l_min": 0.2}, {"element_c": 171}, {"outlet_c": np.nan}):
        assert filtered(ThermalProcess, [400], 3, **state)[-1] == [0]


def test_a_joint_is_braked_before_its_end_stop():
    assert filtered(AssemblyLine, [60, 0, 0, 0], angle_1_rad=1.7, speed_1_rad_s=2)[0][0] < -30


def test_the_tap_moves_one_step_a_second_and_back_from_over_voltage():
    assert [tap for tap, _ in filtered(SmartGrid, [8, 0.5], 21, voltage_pu=1.0)] == [1] * 10 + [2] * 10 + [3]
    assert filtered(SmartGrid, [8, 0.5], voltage_pu=1.06)[0][0] == -1
