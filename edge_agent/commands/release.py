"""`release`: hand every output back, while no agent runs."""

import typer

from edge_agent.commands.arguments import SiteArgument
from edge_agent.hand_back import earlier_site, hand_back, state_dir_of
from edge_agent.site_reader import load_site
from edge_agent.storage.status import exclusive


def release(site: SiteArgument) -> None:
    """Hand control back after a crash. The systemd unit runs this whenever the agent ends."""
    with exclusive(state_dir := state_dir_of(site)):
        loaded = earlier_site(site, state_dir) or load_site(site)
        failures = hand_back(loaded) if loaded.active else []
    print("\n".join(failures) or ("The plant has control." if loaded.active else "Shadow mode: nothing was written."))
    raise typer.Exit(bool(failures))
