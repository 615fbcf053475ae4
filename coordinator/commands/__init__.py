"""`stoker-coordinator`'s commands, and the arguments that they share."""

from pathlib import Path
from typing import Annotated

import typer

Dir = Annotated[Path, typer.Argument(metavar="DIR", help="The fleet's folder.")]
