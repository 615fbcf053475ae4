"""What the home's policy sees. Each device has a margin, which sets its needs against the prices ahead."""

import numpy as np

from stoker.arrays import Array
from stoker.tasks.home.limits import EFFICIENCY, SLOTS, STEP_H, HomeLimits
from stoker.tasks.home.outlook import Outlook
from stoker.tasks.task import Span

FEATURES = (
    Span("dearer_next_4h", -0.06, 0.06),
    Span("dearer_next_12h", -0.08, 0.08),
    Span("above_least_3h", -0.04, 0.04),
    Span("price", -0.1, 0.3),
    Span("surplus_kw", -4, 4),
    Span("surplus_next_6h_kwh", -12, 12),
    Span("surplus_next_24h_kwh", -25, 25),
    Span("sold_dearer_later", -0.05, 0.05),
    Span("limited", -1, 1),
    Span("room_k", -3, 3),
    Span("heating_kw", -2, 2),
    Span("heat_dearer_next_4h", -0.2, 0.2),
    Span("heat_dearer_next_12h", -0.3, 0.3),
    Span("heat_above_least_3h", -0.12, 0.12),
    Span("heat_needed_k", -12, 12),
    Span("boosted", -1, 1),
    Span("battery_share", -1, 1),
    Span("battery_free_kwh", -12, 12),
    Span("battery_hold_margin_kwh", -4, 4),
    Span("battery_fill_margin_kwh", -4, 4),
    Span("battery_sun_margin_kwh", -8, 8),
    Span("car_waits", -1, 1),
    Span("car_margin_slots", -8, 8),
    Span("car_hurry", -1, 1),
    Span("car_dearer_later", -0.06, 0.06),
    Span("appliance_margin", -0.02, 0.02),
    Span("appliance_slots", -48, 48),
    Span("day_sin", -1, 1),
    Span("day_cos", -1, 1),
)
_AHEAD = np.arange(SLOTS)


def features(limits: HomeLimits, outlook: Outlook, boosted: Array, limited: Array, local_s: float) -> list[Array]:
    now, price = outlook.now, outlook.price
    net_kw = outlook.load_kw + outlook.heat_pump_kw - outlook.solar_kw
    surplus_kw, deficit_kw = np.maximum(-net_kw, 0), np.maximum(net_kw, 0)
    dearer = price - price[:, :1]
    surplus_kwh = STEP_H * surplus_kw.sum(axis=1)
    turn = np.full(len(price), 2 * np.pi * local_s / 86_400)
    return [
        dearer[:, 1:17].mean(axis=1),
        dearer[:, 1:49].mean(axis=1),
        -dearer[:, 1:13].min(axis=1),
        price[:, 0],
        now["solar_kw"] - now["load_kw"],
        STEP_H * surplus_kw[:, :24].sum(axis=1),
        surplus_kwh,
        (dearer[:, :40] * surplus_kw[:, :40]).sum(axis=1) / (surplus_kw[:, :40].sum(axis=1) + 1),
        limited,
        (now["room_c"] - limits.comfort_low_c) * (now["room_c"] > 0),
        outlook.heat_pump_kw[:, :48].mean(axis=1),
        *_heat(limits, outlook),
        boosted,
        *_battery(limits, outlook, dearer, surplus_kw, deficit_kw),
        *_car(limits, outlook, dearer, net_kw, surplus_kw),
        *_appliance(limits, outlook, dearer, surplus_kw),
        np.sin(turn),
        np.cos(turn),
    ]


def _heat(limits: HomeLimits, outlook: Outlook) -> list[Array]:
    """What heat will cost in later hours, against the coming one. A usual heat pump gains 2 % for each kelvin."""
    sun_share = ((outlook.solar_kw - outlook.load_kw)[:, :52] / 2.5).clip(0, 1)
    price = outlook.price[:, :52] + limits.buy_fee - (limits.buy_fee + limits.sell_fee) * sun_share
    warmer_k = outlook.outdoor_c[:, :52] - outlook.outdoor_c[:, :1]
    hours = (price * (1 - 0.02 * warmer_k)).reshape(-1, 13, 4).mean(axis=2)
    dearer = (hours[:, 1:] - hours[:, :1]) / (np.abs(hours[:, :1]) + 0.03)
    needed_k = 15 - outlook.outdoor_c.mean(axis=1)
    return [dearer[:, :4].mean(axis=1), dearer.mean(axis=1), -dearer[:, :3].min(axis=1), needed_k]


def _battery(limits: HomeLimits, outlook: Outlook, dearer: Array, surplus_kw: Array, deficit_kw: Array) -> list[Array]:
    """Dearer hours need all that is stored (the hold margin), or more, even after losses (the fill margin)."""
    now, soon = outlook.now, slice(0, 72)
    stored_kwh = (now["battery_pct"] - limits.battery_low_pct).clip(0) / 100 * now["battery_kwh"]
    free_kwh = (limits.battery_high_pct - now["battery_pct"]).clip(0) / 100 * now["battery_kwh"]
    loss = ((outlook.price[:, :1] + limits.buy_fee) * (EFFICIENCY**-2 - 1)).astype(np.float32)
    dearer, deficit_kw, surplus_kw = dearer[:, soon], deficit_kw[:, soon], surplus_kw[:, soon]
    rate_kw = np.minimum(now["battery_max_kw"], 0.7 * limits.peak_kw).astype(np.float32)[:, None]
    hold_kw = deficit_kw * (dearer > 1e-4) - surplus_kw - rate_kw * (dearer < -loss)
    fill_kw = deficit_kw * (dearer > loss) - surplus_kw - rate_kw * (dearer < -1e-4)
    hold, fill = (STEP_H * np.cumsum(needed_kw, axis=1).max(axis=1) for needed_kw in (hold_kw, fill_kw))
    sun_kwh = STEP_H * (surplus_kw * (dearer < -1e-4))[:, :40].sum(axis=1)
    margins = hold - stored_kwh, fill - stored_kwh, sun_kwh - free_kwh
    return [now["battery_pct"] / 100, free_kwh, *(each * (now["battery_kwh"] > 0) for each in margins)]


def _car(limits: HomeLimits, outlook: Outlook, dearer: Array, net_kw: Array, surplus_kw: Array) -> list[Array]:
    """The margin is positive when the cheaper slots before it leaves cannot fill it, without a peak."""
    now, there = outlook.now, outlook.car_slots[:, None] > _AHEAD
    most_kw, waits = now["car_max_kw"].astype(np.float32)[:, None], now["car_need_kwh"] > 0
    least_kw = now["car_min_kw"].astype(np.float32)[:, None]
    calm_kw = np.minimum(np.maximum(limits.peak_kw - net_kw, least_kw), most_kw) * there
    cheaper_kw = np.where(dearer < -1e-4, calm_kw, np.minimum(surplus_kw, calm_kw))
    needed = now["car_need_kwh"] / STEP_H
    margin = (needed - cheaper_kw[:, 1:].sum(axis=1)) / (calm_kw[:, 0] + 0.1)
    later = (dearer * there).sum(axis=1) / np.maximum(outlook.car_slots, 1)
    return [waits, margin * waits, needed / (calm_kw.sum(axis=1) + 1), later * waits]


def _appliance(limits: HomeLimits, outlook: Outlook, dearer: Array, surplus_kw: Array) -> list[Array]:
    """The margin is what the best later start costs more than starting now, for a kWh."""
    run, ready = limits.appliance_slots, outlook.now["appliance_ready"] > 0
    total = np.cumsum(dearer - (limits.buy_fee + limits.sell_fee) * np.minimum(surplus_kw / 2, 0.7), axis=1)
    in_time = _AHEAD[1 : SLOTS + 1 - run] <= outlook.appliance_slots[:, None]
    later = np.where(in_time, total[:, run:] - total[:, :-run], run)
    return [(later.min(axis=1) - total[:, run - 1]) / run * ready, outlook.appliance_slots * ready]
