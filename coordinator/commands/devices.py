"""Commands that let devices in and shut them out."""

from typing import Annotated

import typer

from coordinator.commands import Dir
from coordinator.enrolment import registry
from coordinator.fleet import Fleet
from stoker.commands import Json, show

Name = Annotated[str, typer.Argument(help="The device's name.")]


def invite(
    folder: Dir,
    name: Name,
    group: Annotated[str | None, typer.Option(help="Devices on one heating circuit must share a group.")] = None,
    hours: Annotated[float, typer.Option(help="How long the code lasts.")] = registry.INVITE_HOURS,
    as_json: Json = False,
) -> None:
    """Print a single-use join code, for `stoker-agent join`."""
    code = str(registry.invite(Fleet(folder), {name: group}, hours)[0])
    show({"code": code}, as_json, lambda _: code)


def revoke(folder: Dir, name: Name, as_json: Json = False) -> None:
    """Shut a device out at once, or cancel its invitation. It goes on controlling its plant alone."""
    registry.revoke(Fleet(folder), name)
    show({"revoked": name}, as_json, lambda _: f"{name} is revoked.")
