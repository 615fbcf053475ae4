"""A decision log for an agent that has yet to start, as if it had been running until now."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from edge_agent.controller import Decision
from edge_agent.site import Site
from edge_agent.storage.decisions import DecisionLog, Entry
from stoker.control.tick import Actor
from stoker.plants import Plant


def write_past_log(site: Site, plant: Plant, actor: Actor, ticks: int, until_s: float) -> None:
    """The actor drives the plant, with the site's `explore`. Each of the plant's agents is one of its dwellings."""
    site.state_dir.mkdir(exist_ok=True)
    DecisionLog(site.state_dir, site.file.log_mb).append(list(_entries(site, plant, actor, ticks, until_s)))


def _entries(site: Site, plant: Plant, actor: Actor, ticks: int, until_s: float) -> Iterator[Entry]:
    control, period_s = site.new_control(), site.model.period_s
    control.explore, control.random = site.file.explore, np.random.default_rng(0)
    last = int(until_s / period_s)
    for tick in range(last - ticks, last):
        readings = plant.readings()
        step = control.step(readings, plant.now, actor)
        for index, dwelling in enumerate(site.dwellings):
            decision = Decision.of(control, step, index)
            yield Entry(
                time=datetime.fromtimestamp(tick * period_s, UTC).isoformat(),
                dwelling=dwelling,
                readings={name: float(values[index]) for name, values in readings.items()},
                commands=decision.commands,
                source=decision.source,
                reason=decision.reason,
                written=True,
                version=0,
            )
        plant.step(step.commands)
