"""What the control loop remembers over a restart: the task's memory, the outputs' timers and budgets, and counters."""

import msgspec

from edge_agent.modbus.outputs import Outputs, OutputState
from edge_agent.modbus.points import Place
from stoker.policy.network import pack, unpack
from stoker.tasks.task import Task


class Remembered(msgspec.Struct):
    task: str
    dwellings: list[str]
    arrays: bytes  # safetensors
    outputs: dict[str, OutputState]
    counters: dict[str, int]
    switch_on: bool  # the override switch, for a start at which it cannot be read


def remember(
    task: Task, dwellings: list[str], outputs: Outputs, counters: dict[str, int], switch_on: bool
) -> Remembered:
    states = {_key(place): msgspec.structs.replace(wire.state) for place, wire in outputs.wires.items()}
    return Remembered(task.name, dwellings, pack(task.memory), states, dict(counters), switch_on)


def recall(saved: Remembered, task: Task, dwellings: list[str], outputs: Outputs) -> None:
    """Dwellings and outputs are matched by name, so adding one to the site file costs the others nothing."""
    for place, wire in outputs.wires.items():
        wire.state = saved.outputs.get(_key(place), wire.state)
    if saved.task != task.name:
        return
    pairs = [(index, saved.dwellings.index(name)) for index, name in enumerate(dwellings) if name in saved.dwellings]
    for name, array in unpack(saved.arrays).items():
        if name in task.memory and task.memory[name].shape[1:] == array.shape[1:]:
            for index, was in pairs:
                task.memory[name][index] = array[was]


def _key(place: Place) -> str:
    return f"{place.device}/{place.table}/{place.register}"
