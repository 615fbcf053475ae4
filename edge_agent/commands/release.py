"""`release`: hand every output back, while no agent runs."""

from contextlib import closing

import typer

from edge_agent.commands.arguments import SiteArgument
from edge_agent.drivers.connections import Connections
from edge_agent.points.actuators import Actuators
from edge_agent.site_reader import load_site
from edge_agent.storage.status import exclusive


def release(site: SiteArgument) -> None:
    """Hand control back after a crash. The systemd unit runs this whenever the agent ends."""
    loaded = load_site(site)
    failures = []
    with (
        exclusive(loaded.state_dir),
        closing(Connections(loaded.devices, loaded.model.period_s, need_all=False)) as connections,
    ):
        if loaded.active:
            failures = Actuators(loaded.task, loaded.dwellings, loaded.watchdog, connections).hand_back_for_good()
    print("\n".join(failures) or ("The plant has control." if loaded.active else "Shadow mode: nothing was written."))
    raise typer.Exit(bool(failures))
