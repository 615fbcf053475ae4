"""`stoker-bench`'s commands. Each imports what it needs when it runs, since torch and numba load slowly."""

from pathlib import Path
from typing import Annotated, Literal

import typer

TaskName = Annotated[str, typer.Argument(metavar="TASK", help="A built-in task, or your own as module:Name.")]
Fleet = Annotated[
    Literal["usual", "unfamiliar"],
    typer.Option(help="Industrial tasks: the plants to simulate."),
]
Out = Annotated[Path | None, typer.Option(help="The folder for report.html and other results.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Seeds 1 to 10 are for reporting; train and tune above 100.")]
Seeds = Annotated[int, typer.Option(min=1, max=50, help="How many seeds, counted from --seed.")]
Agents = Annotated[int | None, typer.Option(min=1, max=64, help="Dwellings or sites; by default 20, 12, or 6 homes.")]
