"""Learners that leave, pause and return. Each device moves a weight of its own, so a release shows each one's share."""

import numpy as np
import pytest

STAYING, LEAVING = "abcd", "efghi"
EVERYONE = STAYING + LEAVING
STEP = 1e-4


def send(desk, name, size=STEP):
    delta = np.zeros_like(desk.flat())
    delta[EVERYONE.index(name)] = size
    return desk.send(name, desk.update(name, delta))[0].outcome


def play(desk, names, size=STEP, days=1):
    """One round. Returns how far the first of them moved its weight, in units of STEP."""
    before = desk.flat()
    for name in names:
        send(desk, name, size)
    desk.turn(days=days)
    return (desk.flat() - before)[EVERYONE.index(names[0])] / STEP


def approx(share):
    return pytest.approx(share, rel=0.04)  # a release is rounded to a thirty-first of its largest change


@pytest.fixture
def fleet(desk):
    desk.join(*LEAVING)
    for name in EVERYONE:
        desk.send(name, desk.health(name, learns=True))
    assert play(desk, EVERYONE) == approx(1 / 9)
    return desk


def test_learners_that_pause_still_count_and_those_that_are_gone_do_not(fleet):
    shares = [play(fleet, STAYING) for _ in range(13)]
    assert shares == approx([1 / 9] * 12 + [1 / 4])
    fleet.reopen()
    assert play(fleet, STAYING) == approx(1 / 4)
    assert play(fleet, "eabc") == approx(1 / 5)


def test_learners_that_are_gone_do_not_set_the_usual_norm(fleet):
    shares = [play(fleet, STAYING, 3 * STEP) for _ in range(13)]
    assert shares[0] < 1.5 / 9 and shares[-1] == approx(3 / 4)


def test_the_last_learner_takes_no_whole_step_and_sets_no_limit_of_its_own(fleet):
    assert [play(fleet, "a", days=2) for _ in range(13)][-1] == approx(1 / 3)
    assert play(fleet, "a", 100 * STEP, days=2) < 1.5 / 3


def test_the_first_device_back_after_a_long_outage_takes_only_its_share(fleet):
    fleet.turn(days=1000)
    fleet.reopen()
    assert play(fleet, "a", days=2) == approx(1 / 9)


def test_a_synchronous_fleet_stops_waiting_for_a_learner_until_it_is_back(fleet):
    def released_at_once(names):
        before = fleet.current().sequence
        play(fleet, names, days=0)
        return fleet.current().sequence > before

    fleet.configure("quorum = 4", 'mode = "synchronous"')
    late = fleet.update("e")
    waited = []
    for _ in range(14):
        fleet.turn(days=2)  # the longest wait
        fleet.turn(days=1)
        waited.append(not released_at_once(STAYING))
    assert waited[0] and not waited[-1]
    assert fleet.send("e", late)[0].outcome == "stale"
    fleet.turn(days=1)
    assert not released_at_once(STAYING) and released_at_once("e")
