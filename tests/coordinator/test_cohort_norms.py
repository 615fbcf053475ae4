"""A cohort counts with the geometric mean of its members' norms, which any one of them can shift."""

import numpy as np
import pytest

from coordinator.federation.cohort import divide
from coordinator.federation.strategy import Contribution
from coordinator.federation.trust import Trust
from stoker.privacy.sums import Terms

SIZE, BASE = 400, bytes(16)
TERMS = Terms(BASE, SIZE, dict.fromkeys("abcdef", bytes(64)))


def play(trust, random, devices, factors, scale=1.0):
    """One round, in which some devices multiply their deltas. Returns the norm of each cohort's part of the step."""
    gradient, sums = random.normal(size=SIZE), []
    for members in divide([name for name in map(str, range(devices)) if trust.ask_to_join(name)], random):
        deltas = [1e-4 * scale * factors.get(name, 1) * (gradient + random.normal(0, 2, SIZE)) for name in members]
        total = TERMS.decode(sum(TERMS.encode(delta)[0] for delta in deltas), tuple(members))
        sums.append(Contribution(total.members, BASE, total.delta, float(total.delta @ total.delta), total.coherence))
        trust.observe(sums[-1])
    weight, clip = trust.weigh(sums)
    return weight * clip * [each.norm for each in sums]


@pytest.mark.parametrize("devices", [6, 12, 24])
def test_a_member_that_inflates_its_cohort_neither_enlarges_the_step_much_nor_silences_the_others(devices):
    trust, random = Trust(), np.random.default_rng(0)
    usual = np.mean([play(trust, random, devices, {}) for _ in range(20)])
    steps = np.array([play(trust, random, devices, {"0": 3.5**6}) for _ in range(5)]) / usual
    assert steps.min() > 0.8 and steps.max() < 1.75


@pytest.mark.parametrize("devices", [12, 24])
@pytest.mark.parametrize("shift", [2.5, 1 / 2.5])
def test_blame_settles_on_a_member_that_shifts_its_cohorts_and_not_on_a_lively_site(devices, shift):
    trust, random = Trust(), np.random.default_rng(0)
    for _ in range(90):
        play(trust, random, devices, {"0": shift**6, "1": 3})
        assert all(trust.credit(name) == 1 for name in trust.standings if name != "0")
    assert trust.standings["0"].quarantined


def test_nobody_is_blamed_when_the_whole_fleet_takes_ever_smaller_steps():
    trust, random = Trust(), np.random.default_rng(0)
    for number in range(100):
        play(trust, random, 12, {}, scale=0.9**number)
    assert min(standing.reputation for standing in trust.standings.values()) > 0
