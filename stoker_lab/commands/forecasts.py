"""Commands that train and score forecasts on users' files."""

from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

import typer

from stoker.commands import Json, show
from stoker_lab.commands import Out, Seed
from stoker_lab.commands.files import Cumulative, DateOrder, Decimal, Encoding, PeriodEnd, Timezone, reading
from stoker_lab.reports.progress import progress

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="CSV, .csv.gz or .xlsx; see `inspect`.")]


def forecast(
    files: Files,
    weather: Annotated[Path | None, typer.Option(help="A file with the outdoor temperature.")] = None,
    method: Annotated[
        Literal["fedadam", "fedavg", "local", "central"], typer.Option(help="How the meters learn together.")
    ] = "fedadam",
    column: Annotated[
        list[str] | None, typer.Option(help="A meter's name or a glob; repeatable. By default each column of numbers.")
    ] = None,
    outdoor: Annotated[str | None, typer.Option(help="Its column: in --weather, or else in each FILE.")] = None,
    flow: Annotated[str | None, typer.Option(help="The column of flow, in files of one meter each.")] = None,
    outdoor_forecast: Annotated[
        str | None, typer.Option(help="A column beside --outdoor, with what was forecast for each hour a day before.")
    ] = None,
    holidays: Annotated[
        str | None, typer.Option(help="Whose public holidays count as Sundays: PL or DE-BY, say.")
    ] = None,
    cumulative: Cumulative = False,
    period_end: PeriodEnd = False,
    since: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The first day to use.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The first day to leave out.")] = None,
    rounds: Annotated[int, typer.Option(min=1, max=10**5, help="At most; validation days pick the best.")] = 150,
    personal: Annotated[bool, typer.Option(help="Let each meter refine the shared network for itself.")] = True,
    secure: Annotated[bool, typer.Option("--secure", help="Aggregate masked deltas; it needs five meters.")] = False,
    epsilon: Annotated[
        float | None, typer.Option(min=0.01, max=1e4, help="Add noise for this privacy budget, over all rounds.")
    ] = None,
    shared_noise: Annotated[
        bool, typer.Option("--shared-noise", help="With --secure and --epsilon: a cohort shares the noise.")
    ] = False,
    seed: Seed = 101,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
    out: Annotated[Path, typer.Option(help="For forecasts.csv, bands.csv and report.html.")] = Path("out/forecast"),
    as_json: Json = False,
) -> None:
    """Forecast each meter's next 24 hours: train on the first 70 % of the period, and score the rest."""
    from stoker_lab.forecasting.meters import Sources, read_meters

    first_s, last_s = (day.replace(tzinfo=UTC).timestamp() for day in (since or datetime.min, until or datetime.max))  # noqa: DTZ901
    how = reading(timezone, date_order, decimal, encoding, period_end)
    sources = Sources(
        files=files,
        reading=how,
        columns=column or (),
        weather=weather,
        outdoor=outdoor,
        flow=flow,
        cumulative=cumulative,
        span_s=(first_s, last_s),
        holidays=holidays,
        outdoor_forecast=outdoor_forecast,
    )
    meters = read_meters(sources)
    out.mkdir(parents=True, exist_ok=True)

    from stoker_lab.forecasting.heat import Plan, forecast_meters, summary
    from stoker_lab.forecasting.methods import Privacy
    from stoker_lab.reports.forecasts import write_forecasts, write_heat_report

    with progress("Training", 3) as update:
        done = count()
        plan = Plan(method, rounds, seed, personal, Privacy(secure, epsilon, shared_noise))
        results, fit = forecast_meters(meters, plan, lambda note: update(next(done), note))
    figures = {result.meter.name: result.figures() for result in results}
    result = {"method": method} | summary(figures) | {"cpu_s": fit.cpu_s, "bytes": int(fit.bytes), "meters": figures}
    result |= {"oracle": True} if any(meter.is_oracle for meter in meters) else {}
    write_forecasts(results, out)
    show(result | {"report": str(write_heat_report(results, result, fit, out))}, as_json)


def thermal(
    files: Files,
    room: Annotated[str, typer.Option(metavar="PATTERN", help="Each column that matches this glob is a home.")],
    outdoor: Annotated[str, typer.Option(help="The column of the outdoor temperature.")],
    heating: Annotated[str | None, typer.Option(help="A column with the radiator or supply temperature.")] = None,
    period_end: PeriodEnd = False,
    step: Annotated[
        Literal["15", "30", "60"] | None, typer.Option(help="Minutes to average over; by default as few as can be.")
    ] = None,
    seed: Seed = 101,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Forecast room temperatures with an LSTM under local, central, federated and peer-to-peer (P3) training."""
    from stoker_lab.forecasting.rooms import compare, read_homes
    from stoker_lab.reports.forecasts import room_table, write_room_report

    how = reading(timezone, date_order, decimal, encoding, period_end)
    homes, step_min = read_homes(files, how, room, outdoor, heating, int(step) if step else None)
    with progress("Training", 4) as update:
        done = count()
        result = compare(homes, step_min, seed, lambda name: update(next(done), name))
    result["report"] = str(write_room_report(result, out or Path("out/thermal")))
    header, rows = room_table(result)
    lines = ["".join(f"{cell:<13}" for cell in row) for row in (header, *rows)]
    show(result, as_json, lambda _: "\n".join(["RMSE in K, median over homes", *lines, f"Report: {result['report']}"]))
