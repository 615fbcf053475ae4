"""What the control loop remembers over a restart: the task's state, the outputs' timers and budgets, and counters."""

from pathlib import Path

import msgspec

from edge_agent.modbus.outputs import Outputs
from edge_agent.modbus.points import Place
from edge_agent.modbus.wire import OutputState
from edge_agent.storage.ab_store import ABStore
from stoker.control.tick import Control
from stoker.policy.network import pack, unpack


class Remembered(msgspec.Struct):
    task: str
    dwellings: list[str]
    arrays: bytes  # safetensors
    outputs: dict[str, OutputState]
    counters: dict[str, int]
    switch_on: bool  # the override switch, for a start at which it cannot be read


def control_slots(state_dir: Path) -> ABStore[Remembered]:
    return ABStore(state_dir / "control", Remembered)


def remember(
    control: Control, dwellings: list[str], outputs: Outputs, counters: dict[str, int], switch_on: bool
) -> Remembered:
    states = {_key(place): msgspec.structs.replace(wire.state) for place, wire in outputs.wires.items()}
    return Remembered(control.task.name, dwellings, pack(control.arrays()), states, dict(counters), switch_on)


def recall_outputs(saved: Remembered, outputs: Outputs) -> None:
    for place, wire in outputs.wires.items():
        wire.state = saved.outputs.get(_key(place), wire.state)


def recall_control(saved: Remembered, control: Control, dwellings: list[str]) -> None:
    """Dwellings are matched by name, so adding one to the site file costs the others nothing."""
    if saved.task != control.task.name:
        return
    rows = [index for index, name in enumerate(dwellings) if name in saved.dwellings]
    saved_rows = [saved.dwellings.index(dwellings[index]) for index in rows]
    arrays = {name: array.copy() for name, array in control.arrays().items()}
    for name, array in unpack(saved.arrays).items():
        if name in arrays and arrays[name].shape[1:] == array.shape[1:]:
            arrays[name][rows] = array[saved_rows]
    control.load(arrays)


def _key(place: Place) -> str:
    return f"{place.device}/{place.table}/{place.register}"
