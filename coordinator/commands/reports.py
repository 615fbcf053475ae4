"""Commands that only read."""

from dataclasses import asdict
from typing import Annotated

import typer

from coordinator import overview
from coordinator.commands import Dir
from coordinator.fleet import Fleet
from coordinator.savings import NO_DAYS, GroupSavings
from coordinator.store.damage import blaming_damage
from coordinator.texts import audit_text, status_text
from stoker.commands import Json, show


def status(folder: Dir, as_json: Json = False) -> None:
    """Show the models, their latest releases, the devices, and the measured saving of each group."""
    fleet = Fleet(folder)
    with blaming_damage(fleet.store):
        savings = GroupSavings(fleet.store).of_all()
        result = overview.overview(fleet) | {"savings": {group: asdict(each) for group, each in savings.items()}}
    measured = [f"{group}: {each.sentence()}" for group, each in savings.items() if each.why_unknown != NO_DAYS]
    show(result, as_json, lambda _: "\n".join([status_text(result), *measured]))


def audit(
    folder: Dir,
    version: Annotated[int | None, typer.Option(min=1, max=2**53, help="Only the updates in this release.")] = None,
    device: Annotated[str | None, typer.Option(help="Only this device's updates and refusals.")] = None,
    most: Annotated[int, typer.Option(min=1, max=10**6, help="How many of each kind.")] = 50,
    as_json: Json = False,
) -> None:
    """Show who contributed to each release, what was refused and why, and what operators did."""
    fleet = Fleet(folder)
    with blaming_damage(fleet.store):
        show(overview.audit(fleet, version, device, most), as_json, audit_text)
