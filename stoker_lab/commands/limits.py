"""The option `--limit`."""

import tomllib
from typing import Annotated

import typer

from stoker.errors import InputError
from stoker.settings import validate
from stoker.tasks.task import Limits, Task

Limit = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="As in the site's limits.")]


def limits_from(task: type[Task], settings: list[str] | None) -> Limits:
    """A shell takes the quotes off a word, so a value that is no number or other TOML value counts as text."""
    lines = []
    for setting in settings or []:
        key, _, value = setting.partition("=")
        is_word = value.strip().isalpha() and value.strip() not in ("true", "false", "inf", "nan")
        lines.append(f'{key}="{value.strip()}"' if is_word else setting)
    try:
        table = tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"--limit: expected KEY=VALUE, as in a site file's [limits]: {error}") from error
    return validate(task.limits_type, table, "--limit")
