"""The points that `init` writes. Their registers are those of `stoker-bench plant`."""

from stoker.tasks.tank.base import Tank
from stoker.tasks.task import Model

_SIGNALS = """
# register is the address on the wire, counted from 0: manuals often count from 1. value = raw * scale + offset.
# With a profile, write { device = "plant", point = "NAME" }; `stoker-agent profiles` lists the names.
[signals]"""
_COMMANDS = """
# release is the value that gives control back to the plant's own controller.
[commands]"""
_TANK_SIGNALS = """\
tank_top_c = { device = "plant", table = "input", register = 0, type = "int16", scale = 0.1, missing = [-32768] }
tank_lower_c = { device = "plant", table = "input", register = 1, type = "int16", scale = 0.1, missing = [-32768] }
supply_c = { device = "plant", table = "input", register = 2, type = "int16", scale = 0.1, missing = [-32768] }
occupants = { value = 2 }
# With a flow meter: litres at 40 °C, here from a register that counts up.
# drawn_l = { device = "plant", table = "input", register = 3, scale = 0.1, counter = true }"""
_TANK_COMMANDS = """\
# 0 off, 1 ask for heat, 2 charge if the supply is hot, 3 disinfect. For a valve and a relay, see docs/site-file.md.
charge = { device = "plant", table = "holding", register = 100, type = "uint16", release = 9 }"""
_FLOAT = '{name} = {{ device = "plant", table = "{table}", register = {register}, type = "float32"{more} }}'


def example_points(model: type[Model]) -> str:
    signals = [
        _FLOAT.format(
            name=signal.name, table="input", register=2 * i, more=", counter = true" if signal.counted else ""
        )
        + ("    # optional" if signal.optional else "")
        for i, signal in enumerate(model.signals)
    ]
    commands = [
        _FLOAT.format(name=command.name, table="holding", register=100 + 2 * i, more=", release = -9999")
        for i, command in enumerate(model.commands)
    ]
    if issubclass(model, Tank):
        signals[:5], commands = [_TANK_SIGNALS], [_TANK_COMMANDS]
    lines = [_SIGNALS, *signals, _COMMANDS, *commands] if commands else [_SIGNALS, *signals]
    return "\n".join(lines) + "\n"
