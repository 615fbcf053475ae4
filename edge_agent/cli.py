"""`stoker-agent`. Commands import what only they need, so that the service stays small."""

import ctypes
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from edge_agent.agent import Agent
from edge_agent.fleet import identity
from edge_agent.modbus.profiles import load_profile, shipped_profiles
from edge_agent.site_reader import load_site
from edge_agent.storage.disk_writer import OVERRIDE
from edge_agent.storage.status import exclusive, is_running, note_run
from stoker.clock import clock_for
from stoker.commands import Epoch, Json, Lockstep, Speed, new_app, run_app, show, stop_on_signals
from stoker.errors import InputError
from stoker.files import make_folder, write_atomic
from stoker.forecasts import FORECASTS, find_model
from stoker.wire.enrolment import JoinCode

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8

app = new_app("Controls one site's plant over Modbus. Commission it with init, check, test-output and run.")
SiteFile = Annotated[Path, typer.Argument(metavar="SITE", help="The site file.")]
CsvFile = Annotated[Path | None, typer.Option("--csv", help="Write the decisions to this new CSV file.")]


@app.command()
def init(
    site: Annotated[Path, typer.Argument(help="The file to write.")] = Path("site.toml"),
    task: Annotated[
        str, typer.Option(help="A built-in task or forecast, or your own as module:Name.")
    ] = "hot-water-tank",
    address: Annotated[
        str, typer.Option(help="tcp://HOST:PORT, rtu+tcp://HOST:PORT or rtu:///dev/...")
    ] = "tcp://127.0.0.1:5020",
    unit: Annotated[int, typer.Option(help="The Modbus unit number.")] = 1,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Brussels; by default this machine's.")] = None,
    profile: Annotated[str | None, typer.Option(help="A device profile; see `profiles`.")] = None,
    policy: Annotated[Path | None, typer.Option(help="A policy folder; by default the shipped policy.")] = None,
) -> None:
    """Write a commented site file, in shadow mode."""
    from edge_agent.commands.template import site_template

    if site.exists():
        raise InputError(f"{site}: it exists already, and is left as it is")
    text = site_template(site, find_model(task, site.parent), task, address, unit, timezone, profile, policy)
    site.parent.mkdir(parents=True, exist_ok=True)
    site.write_text(text, "utf-8")
    try:
        load_site(site)
    except InputError:
        site.unlink()
        raise
    print(f"Wrote {site}. Enter your device's registers, then run: stoker-agent check {site}")


@app.command()
def profiles(name: Annotated[str | None, typer.Argument(help="A profile whose points to list.")] = None) -> None:
    """List the device profiles, or one profile's points."""
    for each in [name] if name else shipped_profiles():
        profile = load_profile(each, Path())
        print(f"{each}: {profile.title}{'' if profile.checked_on_hardware else ' (not checked on hardware)'}")
        for point, keys in profile.points.items() if name else ():
            print(f"  {point:<28}{keys.get('table')} {keys.get('register')}")


@app.command()
def check(site: SiteFile, as_json: Json = False) -> None:
    """Validate the site file and read each point once. It writes nothing, and exits 1 if it finds a fault."""
    from edge_agent.commands import check as checking

    result = checking.check(load_site(site))
    show(result, as_json, checking.as_text)
    raise typer.Exit(bool(result["faults"]))


@app.command()
def test_output(
    site: SiteFile,
    output: Annotated[
        str | None, typer.Argument(help="One output, as `check` names it; by default each in turn.")
    ] = None,
    value: Annotated[
        float | None, typer.Option(help="The command to send; by default 1, or the middle of its range.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, max=600, help="How long to hold it.")] = 10,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Drive each output for a moment, after asking, and release it. This writes even in shadow mode."""
    from edge_agent.commands import trial

    loaded = load_site(site)

    def confirm(question: str) -> bool:
        return not stop.is_set() and (yes or typer.confirm(question, err=True))

    with exclusive(loaded.state_dir):
        stop = stop_on_signals()
        outcomes = trial.test_outputs(loaded, output, value, confirm, lambda least: stop.wait(max(seconds, least)))
    show(outcomes, as_json)
    raise typer.Exit(any(outcome.startswith("failed") for outcome in outcomes.values()))


@app.command()
def run(
    site: SiteFile,
    ticks: Annotated[int | None, typer.Option(min=1, help="Stop after this many ticks.")] = None,
    speed: Speed = 1.0,
    epoch: Epoch = None,
    lockstep: Lockstep = None,
    as_json: Json = False,
) -> None:
    """Run the control loop, or a forecast's. On exit the plant's own controller takes over."""
    with suppress(AttributeError):  # glibc would give each thread a heap of its own, and keep what is freed
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 1024)
        libc.malloc_trim(0)
    stop = stop_on_signals()
    loaded = load_site(site)
    with exclusive(loaded.state_dir):
        clock, forecast = clock_for(speed, epoch, lockstep), FORECASTS.get(loaded.model.name)
        note_run(loaded, clock.speed)
        if forecast:
            from edge_agent.forecasting.service import ForecastAgent

            counters = ForecastAgent(loaded, forecast, clock).run(stop, ticks)
        else:
            counters = Agent(loaded, clock).run(stop, ticks)
    if as_json:
        show(counters, as_json)


@app.command()
def join(
    code: Annotated[str, typer.Argument(help="From `stoker-coordinator invite`.")],
    site: Annotated[Path, typer.Option(help="The site file.")],
    as_json: Json = False,
) -> None:
    """Make this device's keys and enrol it in a fleet. Without that, the agent runs alone on its policy."""
    loaded = load_site(site)
    try:
        membership = identity.join(JoinCode.parse(code), loaded.model.name, loaded.state_dir)
    except identity.Unreachable as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(1) from error
    text = f"Joined fleet {membership.fleet} as {membership.name}." + " Restart the agent." * is_running(
        loaded.state_dir
    )
    show({"fleet": membership.fleet, "name": membership.name}, as_json, lambda _: text)


@app.command()
def status(site: SiteFile, as_json: Json = False) -> None:
    """Show the last readings, the last decision and its reason, the policy, the link, the counters and their age."""
    from edge_agent.commands import report

    show(report.status(load_site(site)), as_json, report.as_text)


@app.command()
def forecast(site: SiteFile, as_json: Json = False) -> None:
    """Show the latest forecast of heat-load or room-temperature, with its 90 % band. It exits 1 if there is none."""
    from edge_agent.commands import report

    result = report.forecast(load_site(site))
    show(result, as_json, report.forecast_text)
    raise typer.Exit("values" not in result)


@app.command()
def log(site: SiteFile, csv: CsvFile = None) -> None:
    """Export the decision log as CSV, by default to standard output."""
    from edge_agent.commands import history
    from edge_agent.commands.new_file import new_text_file

    loaded = load_site(site)
    with new_text_file(csv) if csv else nullcontext(sys.stdout) as file:
        history.export(loaded, file)


@app.command()
def replay(
    site: SiteFile,
    policy: Annotated[Path | None, typer.Option(help="A policy folder; by default the site's own policy.")] = None,
    csv: CsvFile = None,
    as_json: Json = False,
) -> None:
    """Run the logged readings through a policy and the site's present limits, and compare the decisions."""
    from edge_agent.commands import history
    from edge_agent.commands.new_file import new_text_file

    loaded = load_site(site)
    with new_text_file(csv) if csv else nullcontext() as file:
        result = history.replay(loaded, policy, file)
    show(result, as_json)


@app.command()
def override(site: SiteFile, state: Annotated[Literal["on", "off"], typer.Argument(help="on or off.")]) -> None:
    """Give the plant control from the next tick until switched off again. It lasts over restarts."""
    folder = load_site(site).state_dir
    if state == "on":
        make_folder(folder)
        write_atomic(folder / OVERRIDE, b"")
    else:
        (folder / OVERRIDE).unlink(missing_ok=True)
    print(f"The manual override is {state}, from the next tick.")


@app.command()
def release(site: SiteFile) -> None:
    """Hand control back after a crash. The systemd unit runs this whenever the agent ends."""
    from edge_agent.commands import trial

    loaded = load_site(site)
    with exclusive(loaded.state_dir):
        failures = trial.release(loaded) if loaded.active else []
    print("\n".join(failures) or ("The plant has control." if loaded.active else "Shadow mode: nothing was written."))
    raise typer.Exit(bool(failures))


def main() -> None:
    run_app(app)


if __name__ == "__main__":
    main()
