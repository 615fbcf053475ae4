"""The measured saving of each group, from the days that its devices report with their meter. It only reads."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coordinator.store.database import Store
from stoker.verification.saving import Saving, by_day, saving_of
from stoker.wire.messages import VerifyDay

SAME_METER = 1.05  # two devices read one meter at slightly different times
NO_DAYS = "no unrevoked device of this group has reported a day; that takes [verify] and report_meter in its site file"


def group_saving(store: Store, group: str) -> Saving:
    """Several devices may report one meter. A day on which their plans differ was not run as either planned."""
    records, plans, readings = [], defaultdict(set), defaultdict(list)
    for row in store.verify_days_of(group):
        records.append(VerifyDay(row.day, row.handed_back, row.as_planned, row.meter_kwh, row.outdoor_c))
        plans[row.day].add(row.handed_back)
        if row.meter_kwh:
            readings[row.day].append(row.meter_kwh)
    if not records:
        return _unknown(NO_DAYS)
    differ = [max(kwh) > SAME_METER * min(kwh) for kwh in readings.values() if len(kwh) > 1]
    if sum(differ) > len(differ) / 2:
        return _unknown("this group's devices report different meters; ask each with `stoker-agent savings`")
    return saving_of(by_day(replace(each, as_planned=False) if len(plans[each.day]) > 1 else each for each in records))


def _unknown(why: str) -> Saving:
    return Saving(days=0, handed_back_days=0, left_out={}, weather_adjusted=False, why_unknown=why)


class GroupSavings:
    """Works a group's saving out again only when it has new days, since a large fleet's take seconds."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, tuple[int, Saving]] = {}

    def of_all(self) -> dict[str, Saving]:
        counts = self._store.verify_day_counts()
        for group, count in counts.items():
            if group not in self._known or self._known[group][0] != count:
                self._known[group] = count, group_saving(self._store, group)
        groups = map(str, dict.fromkeys(self._store.devices.column("grp")))
        return {group: self._known[group][1] if group in counts else _unknown(NO_DAYS) for group in groups}


class Total(NamedTuple):
    groups: int  # whose saving is known
    kwh_a_day: float
    pct: float
    half_interval_pct: float


def total_of(savings: Iterable[Saving]) -> Total | None:
    """Over the groups whose saving is known. Each has its own days and meter, so their errors are independent."""
    known = [
        (each.plant_kwh_a_day, each.saving_pct, each.high_pct - each.saving_pct)
        for each in savings
        if each.plant_kwh_a_day and each.saving_pct is not None and each.high_pct is not None
    ]
    if not known:
        return None
    plant_kwh, pct, half_pct = np.transpose(known)
    half = np.linalg.norm(plant_kwh * half_pct) / plant_kwh.sum()
    return Total(len(known), plant_kwh @ pct / 100, plant_kwh @ pct / plant_kwh.sum(), float(half))
