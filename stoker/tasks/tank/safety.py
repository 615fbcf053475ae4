"""The tank's safety filter and fallback rule: pure functions. A comparison with a missing reading is false."""

from stoker.arrays import Array
from stoker.lanes import larger, missing, no, some, where
from stoker.tasks.tank.limits import ACCEPT, APPROACH_K, ASK, DISINFECT, OFF, TankLimits
from stoker.tasks.task import Rule

RULES = (
    Rule("the tank is at the scald limit", urgent=True),
    Rule("disinfection cycle", intervention=False, duty=True),
    Rule("resting after a heat request that lasted too long"),
    Rule("the tank is below the comfort floor"),
    Rule("the tank is full"),
    Rule("the proposed command is not allowed"),
)
_CHARGE_OF_RULE = tuple(map(float, (OFF, DISINFECT, ACCEPT, ASK, ACCEPT, ACCEPT)))

FALLBACK_TOP_C = 45.0
FALLBACK_LOWER_C = 35.0  # the lower sensor is never the warmer one, so it may run colder
BLIND_EVERY_S = 4 * 3600
BLIND_FOR_S = 45 * 60


def is_full(limits: TankLimits, top_c: Array, lower_c: Array) -> Array:
    return (lower_c >= limits.target_c - APPROACH_K) & no(top_c < limits.floor_c)


def filter_charge(
    limits: TankLimits, top_c: Array, lower_c: Array, proposed: Array, disinfecting: Array, resting: Array
) -> tuple[Array, Array]:
    """The charge to send, and the index of the first of RULES that applies, or -1."""
    asks = proposed == ASK
    applies = (
        larger(top_c, lower_c) >= limits.scald_c,
        disinfecting,
        resting,
        top_c < limits.floor_c,
        asks & is_full(limits, top_c, lower_c),
        no(asks | (proposed == ACCEPT) | (proposed == OFF)),
    )
    charge, rule = proposed, where(asks, -1, -1)
    for index in reversed(range(len(RULES))):
        if some(applies[index]):
            charge, rule = where(applies[index], _CHARGE_OF_RULE[index], charge), where(applies[index], index, rule)
    return charge, rule


def fallback_charge(limits: TankLimits, top_c: Array, lower_c: Array, local_s: float) -> Array:
    """Ask for heat when the top is cool; without it, go by the lower sensor; without both, by a timer.

    ASK and ACCEPT both leave the valve to the tank's own thermostat, so the timer cannot overheat the tank.
    """
    blind = local_s % BLIND_EVERY_S < BLIND_FOR_S
    by_lower = where(missing(lower_c), blind, lower_c < max(FALLBACK_LOWER_C, limits.floor_c))
    ask = where(missing(top_c), by_lower, top_c < min(FALLBACK_TOP_C, limits.target_c - 3))
    return where(ask, float(ASK), float(ACCEPT))
