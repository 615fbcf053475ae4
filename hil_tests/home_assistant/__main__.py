"""A real agent reads and sets entities, appears by discovery, and obeys its own switch there."""

import json
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from edge_agent.commands.check import report
from edge_agent.site_reader import load_site
from hil_tests.wired.processes import Processes, wait_for

SITE = """
task = "hot-water-tank"
mode = "active"
timezone = "UTC"
watchdog = "none"
local_broker = {{ host = "127.0.0.1", port = {broker_port} }}
home_assistant = {{ name = "Tank" }}
devices.ha = {{ address = "homeassistant://127.0.0.1:{port}", token_file = "token" }}

[signals]
tank_top_c = {{ device = "ha", entity = "input_number.top" }}
tank_lower_c = {{ device = "ha", entity = "input_number.lower" }}
supply_c = {{ device = "ha", entity = "sensor.circuit", attribute = "supply" }}
occupants = {{ value = 2 }}

[commands]
charge = [
  {{ device = "ha", entity = "input_boolean.request", part = "heat_request", release = 0 }},
  {{ device = "ha", entity = "input_number.set_point", map = [20, 65, 40.2, 65], release = 45 }},
  {{ device = "ha", entity = "input_select.mode", release = 9, states = {modes} }},
]
"""
MODES = "{ Own = 9, Off = 0, Ask = 1, Accept = 2, Disinfect = 3 }"
OUTPUTS = ("input_boolean.request", "input_number.set_point", "input_select.mode")
RELEASED = ["off", "45.0", "Own"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def check(python: str, folder: Path, processes: Processes) -> None:
    port, broker_port = free_port(), free_port()
    (folder / "broker.conf").write_text(f"listener {broker_port} 127.0.0.1\nallow_anonymous true\n")
    processes.start("broker", "mosquitto", "-c", folder / "broker.conf")
    processes.start("home-assistant", python, "-P", Path(__file__).with_name("serve.py"), folder, port, broker_port)

    def has_started() -> bool:
        processes.check()
        return (folder / "token").exists()

    wait_for(has_started, "Home Assistant")

    def api(path: str, **data: object) -> Any:
        headers = {"Authorization": f"Bearer {(folder / 'token').read_text()}"}
        request = Request(f"http://127.0.0.1:{port}/api/{path}", json.dumps(data).encode() if data else None, headers)
        with build_opener(ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def shows(what: str, entities: tuple[str, ...], states: list[str]) -> None:
        def now() -> list[str | None]:
            return list(map({each["entity_id"]: each["state"] for each in api("states")}.get, entities))

        try:
            wait_for(lambda: now() == states, what, 20)
        except TimeoutError:
            logs = "".join(processes.log(name)[-2000:] for name in ("home-assistant", "agent"))
            raise SystemExit(f"{logs}\nfailed: {what}; {entities} are {now()}") from None
        print(f"ok  {what}")

    print("Home Assistant", api("config")["version"])
    api("states/sensor.circuit", state="on", attributes={"supply": 35.5})
    (site := folder / "site.toml").write_text(SITE.format(port=port, broker_port=broker_port, modes=MODES))
    found = report(load_site(site))
    if found["faults"] or list(found["signals"].values()) != [40, 25, 35.5, 2]:
        raise SystemExit(f"check found {found['signals']}, with the faults {found['faults']}")
    print("ok  check reads states, an attribute, and °F as °C")

    api("services/input_number/set_value", entity_id="input_number.top", value=86)
    processes.start("agent", "agent", "run", site, "--speed", 300)
    shows("a cold tank sets a switch, a select, and a number within its range", OUTPUTS, ["on", "60.0", "Ask"])
    shows(
        "discovery shows the reading and the alarm",
        ("sensor.tank_tank_top", "binary_sensor.tank_alarm"),
        ["30.0", "off"],
    )
    api("services/select/select_option", entity_id="select.tank_mode", option="shadow")
    shows("the discovered switch hands control back", OUTPUTS, RELEASED)
    api("services/select/select_option", entity_id="select.tank_mode", option="active")
    api("services/input_number/set_value", entity_id="input_number.top", value=140)
    api("services/input_number/set_value", entity_id="input_number.lower", value=59)
    shows("a full tank sets a number to its nearest step", OUTPUTS, ["off", "40.0", "Accept"])
    processes.stop("agent")
    shows("stopping hands control back", (*OUTPUTS, "sensor.tank_tank_top"), [*RELEASED, "unavailable"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch) / "logs") as started:
        check(sys.argv[1], Path(scratch), started)
