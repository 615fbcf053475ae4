"""The options of every command that reads time series, and `inspect`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from stoker.commands import Json, show
from stoker.errors import InputError
from stoker.series.numbers import only_rises
from stoker.series.prices import prices_in, table_in_file
from stoker.series.regular import growth, usual_step_s
from stoker.series.table import Reading, TimeTable
from stoker.series.zones import zone_named

Timezone = Annotated[
    str | None, typer.Option(help="Of times that state none, such as Europe/Brussels or +01:00; also sets midnight.")
]
DateOrder = Annotated[Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="For dates such as 01/02/24.")]
Decimal = Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark, for numbers such as 1,234.")]
Encoding = Annotated[str, typer.Option(help="Of a text file that is not UTF-8, such as cp1252 or utf-16.")]
PeriodEnd = Annotated[bool, typer.Option("--period-end", help="Each time ends its period, and does not start it.")]
PriceUnit = Annotated[str | None, typer.Option(help="Of prices that state none, such as EUR/MWh or ct/kWh.")]
Cumulative = Annotated[bool, typer.Option("--cumulative", help="The values are a register's running total.")]


def reading(
    timezone: str | None, date_order: str | None, decimal: str | None, encoding: str, period_end: bool = False
) -> Reading:
    return Reading(None if timezone is None else zone_named(timezone), date_order, decimal, encoding, period_end)


def inspect(
    file: Annotated[Path, typer.Argument(help="CSV, .csv.gz or .xlsx.")],
    column: Annotated[str | None, typer.Option(help="In any letter case. Without it, the columns are listed.")] = None,
    cumulative: Cumulative = False,
    prices: Annotated[bool, typer.Option("--prices", help="Read it as the agent does, as prices for a kWh.")] = False,
    unit: PriceUnit = None,
    period_end: PeriodEnd = False,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Show how a file of time series is understood, before any resampling."""
    if unit and not prices:
        raise InputError("--unit is for --prices")
    table = (table_in_file if prices else TimeTable)(file, reading(timezone, date_order, decimal, encoding, period_end))
    cells, result = table.cells, dict[str, Any]()
    if prices or column or len(table.names) == 1:
        if prices:
            read = prices_in(table, column, unit)
            series = replace(read.series, unit=f"{' or '.join(read.currencies)}/kWh")
        else:
            series = table.series(column or table.names[0])
        known, notes = np.flatnonzero(~np.isnan(series.values)), series.notes
        total = series.values[known].sum()
        if cumulative:
            _, grown, mended = growth(series)
            total, notes = np.nansum(grown), notes + mended
        elif not prices and only_rises(series.values):
            notes = [*notes, "the values only rise; for what a register counted, give --cumulative"]
        result = {
            "column": series.name,
            "unit": series.unit,
            "values": len(known),
            "sum": float(total),
            "min": float(series.values[known].min()),
            "max": float(series.values[known].max()),
            "start": series.moment(known[0]),
            "end": series.moment(known[-1]),
            "step_s": usual_step_s(series) if len(set(series.utc_s[:1000])) > 1 else None,
            "notes": "; ".join(notes),
        }
    layout = {
        "rows": len(cells.lines),
        "first_line": cells.lines[0],
        "separator": {"\t": "tab", " ": "space"}.get(cells.separator, cells.separator),
        "time_from": ", ".join(dict.fromkeys(cells.names[index] for index in table.written.read)),
        "zone_known": table.times.zoned,
    }
    show(result | layout | ({} if result else {"columns": ", ".join(table.names)}), as_json)
