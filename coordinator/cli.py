"""`stoker-coordinator`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from coordinator import overview
from coordinator.backup import back_up, restore_backup
from coordinator.config import BrokerKind
from coordinator.enrolment import registry
from coordinator.fleet import Fleet
from coordinator.init import create_fleet
from coordinator.releases import actions
from coordinator.savings import NO_DAYS, GroupSavings
from coordinator.store.damage import blaming_damage
from coordinator.texts import audit_text, status_text
from stoker.clock import clock_for
from stoker.commands import AllowWorse, Epoch, Json, Lockstep, Speed, new_app, run_app, show, stop_on_signals
from stoker.policy.folder import Policy, load_policy, refuse_if_worse, shipped

app = new_app("Runs a fleet: enrols devices, aggregates what they learn, and rolls out policies.")
Dir = Annotated[Path, typer.Argument(metavar="DIR", help="The fleet's folder.")]
Name = Annotated[str, typer.Argument(help="The device's name.")]
Model = Annotated[str | None, typer.Option(help="Which model, if the fleet has several.")]
Version = Annotated[str | None, typer.Argument(help="A version that `status` lists, or `classical`.")]


@app.command()
def init(
    folder: Dir,
    host: Annotated[str, typer.Option(help="The name or address by which devices reach this machine.")] = "127.0.0.1",
    broker: Annotated[
        BrokerKind | None, typer.Option(help="By default embedded on loopback, and mosquitto otherwise.")
    ] = None,
    node: Annotated[list[str] | None, typer.Option(help="The host of a NATS cluster's node; give it for each.")] = None,
    task: Annotated[list[str] | None, typer.Option(help="Serve this task's shipped policy; repeatable.")] = None,
    policy: Annotated[list[Path] | None, typer.Option(help="Serve the policy in this folder; repeatable.")] = None,
    allow_worse: AllowWorse = False,
    as_json: Json = False,
) -> None:
    """Make a fleet: its CA, keys, settings, store and broker configuration. By default it serves hot-water-tank."""
    folders = [*map(shipped, task or ([] if policy else ["hot-water-tank"])), *(policy or [])]
    create_fleet(folder, [_load(each, allow_worse) for each in folders], host, broker, node or ())
    config = Fleet(folder).config
    brokers = {
        "embedded": [],
        "mosquitto": [f"mosquitto -c {folder}/broker/mosquitto.conf"],
        "nats": [f"nats-server -c {folder}/broker/nats-{n + 1}.conf" for n in range(len(config.broker.nodes))],
    }[config.broker.kind]
    start = "\n  ".join(["", *brokers, f"stoker-coordinator run {folder}"])
    show(config.model_dump(), as_json, lambda _: f"Made fleet {config.fleet} in {folder}. Start it with:{start}")


@app.command()
def run(folder: Dir, speed: Speed = 1.0, epoch: Epoch = None, lockstep: Lockstep = None) -> None:
    """Run the coordinator, its web page and, if the fleet uses it, the embedded broker."""
    stop = stop_on_signals()
    from coordinator.service import Service  # the other commands start faster without the web stack

    Service(folder, clock_for(speed, epoch, lockstep)).run(stop)


@app.command()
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


@app.command()
def revoke(folder: Dir, name: Name, as_json: Json = False) -> None:
    """Shut a device out at once, or cancel its invitation. It goes on controlling its plant alone."""
    registry.revoke(Fleet(folder), name)
    show({"revoked": name}, as_json, lambda _: f"{name} is revoked.")


@app.command()
def status(folder: Dir, as_json: Json = False) -> None:
    """Show the models, their latest releases, the devices, and the measured saving of each group."""
    fleet = Fleet(folder)
    with blaming_damage(fleet.store):
        savings = GroupSavings(fleet.store).of_all()
        result = overview.overview(fleet) | {"savings": {group: asdict(each) for group, each in savings.items()}}
    measured = [f"{group}: {each.sentence()}" for group, each in savings.items() if each.why_unknown != NO_DAYS]
    show(result, as_json, lambda _: "\n".join([status_text(result), *measured]))


@app.command()
def publish(
    folder: Dir,
    policy: Annotated[Path, typer.Argument(help="A policy folder, such as `stoker-bench train` writes.")],
    stable: Annotated[bool, typer.Option("--stable", help="Give it to every device now, with no trial.")] = False,
    allow_worse: AllowWorse = False,
    as_json: Json = False,
) -> None:
    """Put a policy on trial with the canaries. A policy for another task adds that model to the fleet."""
    _released(actions.publish(Fleet(folder), _load(policy, allow_worse), stable), as_json)


@app.command()
def rollback(folder: Dir, version: Version = None, model: Model = None, as_json: Json = False) -> None:
    """Release an earlier version again, on both channels. By default, the stable release before the present one."""
    _released(actions.roll_back(Fleet(folder), model, actions.parse_version(version)), as_json)


@app.command()
def pin(folder: Dir, version: Version = None, model: Model = None, as_json: Json = False) -> None:
    """Put every device on one version, by default the stable one, and keep it there until `resume`."""
    _released(actions.roll_back(Fleet(folder), model, actions.parse_version(version), pin=True), as_json)


@app.command()
def pause(folder: Dir, model: Model = None, as_json: Json = False) -> None:
    """Stop aggregating and promoting. Devices keep what they run, and their updates wait."""
    actions.pause(Fleet(folder), model, True)
    show({"paused": True}, as_json, lambda _: "Paused.")


@app.command()
def resume(folder: Dir, model: Model = None, as_json: Json = False) -> None:
    """End a pause or a pin."""
    actions.pause(Fleet(folder), model, False)
    show({"paused": False}, as_json, lambda _: "Resumed.")


@app.command()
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


@app.command()
def backup(folder: Dir, file: Annotated[Path, typer.Argument(help="The .tar.gz file to write.")]) -> None:
    """Save the fleet to one file, even while it runs. The file holds the fleet's private keys."""
    back_up(Fleet(folder), file)
    print(f"Saved to {file}. Keep it secret.")


@app.command()
def restore(folder: Dir, file: Annotated[Path, typer.Argument(help="A file from `backup`.")]) -> None:
    """Restore a backup into an empty folder, or over the same fleet, even while it runs."""
    revoked = restore_backup(folder, file)
    print(f"Restored {folder}. In a new folder, revoke again any device that was revoked after the backup.")
    print(f"Revoked devices: {', '.join(revoked) or 'none'}.")


def _load(folder: Path, allow_worse: bool) -> Policy:
    if not allow_worse:
        refuse_if_worse(folder)
    return load_policy(folder)


def _released(version: int, as_json: bool) -> None:
    show({"version": version}, as_json, lambda _: f"Released as version {version}.")


def main() -> None:
    run_app(app)


if __name__ == "__main__":
    main()
