"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

SiteArgument = Annotated[Path, typer.Argument(metavar="SITE", help="The site file.")]
CsvFile = Annotated[Path | None, typer.Option("--csv", help="Write the decisions to this new CSV file.")]
