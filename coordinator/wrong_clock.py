"""Notices that the coordinator's clock is behind."""

import time
from datetime import UTC, datetime

from coordinator.fleet import Fleet
from stoker.clock import DAY_S
from stoker.errors import InputError
from stoker.wire import certificates


def refuse_if_behind(fleet: Fleet) -> None:
    """Guards what cannot be undone: by a clock from before the fleet's CA, every expired join code would work."""
    if (now := datetime.fromtimestamp(time.time(), UTC)) < fleet.authority.since:
        raise InputError(f"the coordinator's clock says {now:%Y-%m-%d}, years before the fleet was made; set it first")


def may_be_behind(fleet: Fleet, now_s: float) -> bool:
    """Whether it is earlier than the fleet's making or its devices' newest report. Then later times may be right."""
    made = fleet.authority.since + certificates.BACKDATE
    reported_day = fleet.store.last_reported_day() or 0
    return time.time() < made.timestamp() or now_s // DAY_S < reported_day - 1
