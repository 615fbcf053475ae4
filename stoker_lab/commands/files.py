"""The options of every command that reads time series, and `inspect`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from stoker.commands import Json, show
from stoker.series.regular import growth, looks_cumulative, usual_step_s
from stoker.series.table import Reading, TimeTable
from stoker.series.times import zone_named

Timezone = Annotated[
    str | None, typer.Option(help="Of times that state none, such as Europe/Brussels or +01:00; also sets midnight.")
]
DateOrder = Annotated[Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="For dates such as 01/02/24.")]
Decimal = Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark, for numbers such as 1,234.")]
Encoding = Annotated[str, typer.Option(help="Of a text file that is not UTF-8, such as cp1252 or utf-16.")]
Cumulative = Annotated[bool, typer.Option("--cumulative", help="The values are a register's running total.")]


def reading(timezone: str | None, date_order: str | None, decimal: str | None, encoding: str) -> Reading:
    return Reading(None if timezone is None else zone_named(timezone), date_order, decimal, encoding)


def inspect(
    file: Annotated[Path, typer.Argument(help="CSV, .csv.gz or .xlsx.")],
    column: Annotated[str | None, typer.Option(help="In any letter case. Without it, the columns are listed.")] = None,
    cumulative: Cumulative = False,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Show how a file of time series is understood, before any resampling."""
    table = TimeTable(file, reading(timezone, date_order, decimal, encoding))
    cells, result = table.cells, dict[str, Any]()
    if column or len(table.names) == 1:
        series = table.series(column or table.names[0])
        known, notes = np.flatnonzero(~np.isnan(series.values)), series.notes
        total = series.values[known].sum()
        if cumulative:
            _, grown, mended = growth(series)
            total, notes = np.nansum(grown), notes + mended
        elif looks_cumulative(series):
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
        "time_from": ", ".join(dict.fromkeys(cells.names[index] for index in table.times.columns)),
        "zone_known": table.times.zoned,
    }
    show(result | layout | ({} if result else {"columns": ", ".join(table.names)}), as_json)
