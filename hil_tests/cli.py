"""`stoker-bench`. Each command imports what it needs when it runs, since torch, numba and pandas are slow to load."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from coordinator.config import BrokerKind
from stoker.clock import Clock
from stoker.commands import Epoch, Json, Speed, new_app, run_app, show, stop_on_signals
from stoker.tasks import find_task

app = new_app("Proves controllers on simulated plants: in one process, and over real Modbus and MQTT.")
TaskName = Annotated[str, typer.Argument(metavar="TASK", help="A built-in task, or your own as module:Name.")]
Out = Annotated[Path | None, typer.Option(help="The folder for report.html and other results.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Seeds 1 to 10 are for reporting; train and tune above 100.")]


@app.command()
def demo(
    dwellings: Annotated[int, typer.Option(min=1, max=64, help="Each has an agent process; up to four learn.")] = 10,
    days: Annotated[int, typer.Option(min=3, max=92, help="Simulated days.")] = 14,
    seed: Seed = 1,
    speed: Annotated[float | None, typer.Option(help="Of the clock; lower it if a slow machine misses ticks.")] = None,
    broker: Annotated[BrokerKind, typer.Option(help="mosquitto and nats must be installed.")] = "embedded",
    out: Annotated[Path, typer.Option(help="The folder for report.html.")] = Path("out/demo"),
    as_json: Json = False,
) -> None:
    """Control a simulated building over Modbus, and learn over TLS MQTT, with every part a real process."""
    from hil_tests.reports.demo import write_demo_report
    from hil_tests.wired.demo import default_speed, run_demo

    out.mkdir(parents=True, exist_ok=True)
    result = run_demo(dwellings, days, seed, default_speed(dwellings) if speed is None else speed, broker)
    show(result.figures | {"report": str(write_demo_report(result, out))}, as_json, _demo_text)


def _demo_text(result: dict[str, Any]) -> str:
    return """Over {days} simulated days, against the two-sensor rule on the same draws:
  primary energy   {saving_pct:.1f} % less, with weekly disinfection
  cold tapping     {discomfort_pct:.1f} % of minutes, against {baseline_discomfort_pct:.1f} %
  control          {ticks} ticks, {missed_ticks} missed, {unsafe_commands} unsafe commands
  learning         {updates_accepted} updates of {update_bytes_mean:.0f} bytes, {releases} releases
Report: {report}""".format_map(result)


@app.command()
def plant(
    task: TaskName,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On loopback; 0 takes a free one.")] = 5020,
    address: Annotated[
        str | None, typer.Option(help="In place of --port: tcp://HOST:PORT, rtu+tcp://... or rtu:///dev/...")
    ] = None,
    agents: Annotated[int, typer.Option(min=1, max=64, help="Dwellings or sites; each is a Modbus unit, from 1.")] = 4,
    seed: Seed = 1,
    speed: Speed = 1.0,
    epoch: Epoch = None,
    as_json: Json = False,
) -> None:
    """Serve a simulated plant over Modbus until Ctrl-C, and print a site file for its first unit."""
    from hil_tests.wired.rig import Rig
    from hil_tests.wired.server import PlantServer
    from hil_tests.wired.sites import site_text
    from stoker.plants import make_plant

    kind, stop = find_task(task), stop_on_signals()
    rig = Rig(kind, make_plant(kind, agents, seed, test=True))
    with PlantServer(rig, Clock(speed, epoch), address or f"tcp://127.0.0.1:{port}") as server:
        server.begin(epoch[1] if epoch else None)
        site = site_text(kind, server.address, task=task)
        show({"address": server.address, "units": agents, "site": site}, as_json, lambda _: site)
        print(f"Serving {agents} units at {server.address}; Ctrl-C stops it.", file=sys.stderr)
        stop.wait()
    print(f"{rig.steps} periods, {rig.plant.unsafe_commands} unsafe commands.", file=sys.stderr)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so that processes and files are cleaned up
    run_app(app)


if __name__ == "__main__":
    main()
