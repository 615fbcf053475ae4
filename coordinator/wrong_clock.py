"""Notices a clock that is behind, and mends the times that one which was ahead has left in the store."""

import time
from datetime import UTC, datetime

from coordinator.fleet import Fleet
from stoker.clock import DAY_S
from stoker.errors import InputError
from stoker.wire import certificates


def refuse_if_behind(fleet: Fleet) -> None:
    """For what cannot be put right later. By a clock from before the fleet's CA, no join code has ever expired."""
    if (now := datetime.fromtimestamp(time.time(), UTC)) < fleet.authority.since:
        raise InputError(f"the coordinator's clock says {now:%Y-%m-%d}, years before the fleet was made; set it first")


def may_be_behind(fleet: Fleet, now_s: float) -> bool:
    """Whether it is earlier than the fleet's making or its devices' newest report. Then later times may be right."""
    made = fleet.authority.since + certificates.BACKDATE
    reported_day = fleet.store.value("SELECT max(day) FROM days") or 0
    return time.time() < made.timestamp() or now_s // DAY_S < reported_day - 1


def bring_back_sightings(fleet: Fleet, now_s: float) -> None:
    """Seen in the future, a device would never count as silent, and its alarm for a clone would never end."""
    fleet.store.run("UPDATE devices SET seen = ?1 WHERE seen > ?1", now_s)
    fleet.store.run("UPDATE devices SET duplicate_seen = ?1 WHERE duplicate_seen > ?1", now_s)
