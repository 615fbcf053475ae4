"""The option `--limit`."""

import re
import tomllib
from typing import Annotated

import typer

from stoker.errors import InputError
from stoker.settings import validate
from stoker.tasks.task import Limits, Task

Limit = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="As in the site's limits.")]


def limits_from(task: type[Task], settings: list[str] | None) -> Limits:
    try:
        table = tomllib.loads("\n".join(map(_toml_line, settings or [])))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"--limit: expected KEY=VALUE, as in a site file's [limits]: {error}") from error
    return validate(task.limits_type, table, "--limit")


def _toml_line(setting: str) -> str:
    """A shell takes the quotes off a word, so a word that is no number or other TOML value counts as text."""
    key, _, value = setting.partition("=")
    try:
        tomllib.loads(f"value={value}")
    except tomllib.TOMLDecodeError:
        if re.fullmatch(r"[\w:-]+", value.strip()):
            return f'{key}="{value.strip()}"'
    return setting
