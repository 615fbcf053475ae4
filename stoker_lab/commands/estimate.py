"""`stoker-bench estimate`."""

from pathlib import Path
from typing import Annotated

import typer

from stoker.commands import Json, show
from stoker.errors import InputError
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.series.logs import Columns, read_log
from stoker.series.weather import read_epw
from stoker.tasks import find_task
from stoker.tasks.tank.limits import TankLimits
from stoker.tasks.tank.task import HotWaterTank
from stoker_lab.commands import Out, Seed, TaskName
from stoker_lab.commands.files import DateOrder, Decimal, Encoding, Timezone, reading
from stoker_lab.commands.limits import Limit, limits_from
from stoker_lab.reports.progress import progress

MOST_DWELLINGS = 256
COLUMNS = Columns(
    signals=[signal.name for signal in HotWaterTank.signals],
    commands=["charge"],
    optional=["drawn_l", "occupants", "charge"],
    counted=["drawn_l"],
)


def estimate(
    task: TaskName,
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="A few weeks of the present controller.")],
    dwellings: Annotated[
        int | None,
        typer.Option(min=1, max=MOST_DWELLINGS, help="All flats on the circuit; by default the logged ones."),
    ] = None,
    equipped: Annotated[
        int | None, typer.Option(min=1, help="How many of them will get Stoker; by default the logged ones.")
    ] = None,
    limit: Limit = None,
    heat_pump_kw: Annotated[float | None, typer.Option(min=1, max=5000, help="Its heat output, if known.")] = None,
    price: Annotated[float, typer.Option(min=0, help="Of a kWh of electricity, in any currency.")] = 0.30,
    weather: Annotated[Path | None, typer.Option(help="An EPW file, in place of the built-in weather.")] = None,
    policy: Annotated[Path | None, typer.Option(help="A policy folder, in place of the shipped one.")] = None,
    seed: Seed = 101,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Predict what Stoker would save in a building in a year, from logs of its present controller."""
    if find_task(task) is not HotWaterTank:
        raise InputError(f"estimate is for {HotWaterTank.name}, not {task}")
    limits, options = limits_from(HotWaterTank, limit), reading(timezone, date_order, decimal, encoding)
    assert isinstance(limits, TankLimits)
    sites = {
        site: each
        for log in dict.fromkeys(logs)
        for site, each in read_log(log, COLUMNS, HotWaterTank.period_s, options).items()
    }
    if len(sites) > MOST_DWELLINGS:
        raise InputError(f"the logs hold {len(sites)} flats, and estimate takes at most {MOST_DWELLINGS}")
    dwellings, equipped = dwellings or len(sites), equipped or len(sites)
    if dwellings < len(sites):
        raise InputError(f"--dwellings: the logs hold {len(sites)} flats, which is more than {dwellings}")
    if equipped > dwellings:
        raise InputError(f"--equipped: the building has only {dwellings} flats; give their number as --dwellings")
    actor, climate = Runtime(policy_for(HotWaterTank.spec(), policy).onnx), read_epw(weather) if weather else None

    from stoker_lab.logs import estimating
    from stoker_lab.logs.estimate_report import write_report

    question = estimating.Question(dwellings, equipped, limits, heat_pump_kw, climate)
    with progress("Estimating", 1) as update:
        result = estimating.estimate(sites, question, actor, seed, update)
    figures = result.figures(price)
    show(figures | ({"report": str(write_report(result, figures, out))} if out else {}), as_json)
