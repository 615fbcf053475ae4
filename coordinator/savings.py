"""The measured saving of each group, from the days that its devices report with their meter. It only reads."""

from collections import defaultdict

from msgspec.structs import replace

from coordinator.store.database import Store
from stoker.verification.saving import Saving, by_day, saving_of
from stoker.wire.messages import VerifyDay

SAME_METER = 1.05  # two devices read one meter at slightly different times
NO_DAYS = "no device of this group has reported a day; that takes [verify] and report_meter in its site file"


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


def group_savings(store: Store) -> dict[str, Saving]:
    return {str(group): group_saving(store, str(group)) for group in dict.fromkeys(store.devices.column("grp"))}
