import numpy as np
import pytest

from coordinator.overview import overview
from coordinator.releases.verdict import GroupDay, Rollout, judge
from stoker.wire.messages import Day
from stoker_lab.fleets.canaries import leaning, run_trial


@pytest.mark.parametrize(("canaries", "controls"), [(2, 2), (1, 0)])
@pytest.mark.parametrize("lean", [-1000, 1000], ids=["never heats", "always heats"])
def test_a_bad_policy_reaches_only_the_canaries_and_is_rolled_back(policy, lean, canaries, controls):
    trial = run_trial(policy, leaning(policy, lean), canaries, controls, seed=101)
    assert (trial.outcome, trial.exposed) == ("rolled back", set(range(canaries)))


def test_a_good_policy_is_promoted(policy):
    """It halves the cold minutes, and keeps the circuit hot for about a tenth longer."""
    trial = run_trial(leaning(policy, -1000), policy, 2, 2, seed=101, rollout=Rollout(tolerance=0.3))
    assert (trial.outcome, trial.exposed) == ("promoted", {0, 1})


def test_differences_between_buildings_and_days_are_not_taken_for_an_effect():
    random, rollbacks = np.random.default_rng(0), 0
    for _ in range(100):
        weather, own = random.normal(0, 0.05, 21), [0.6, 0.5, 0.2, 0.2]  # the canaries are the costly buildings
        days = [
            GroupDay(
                str(group),
                day,
                group < 2 and (day + group) % 3 > 0,
                {"hot_supply": own[group] + weather[day] + random.normal(0, 0.04)},
            )
            for day in range(21)
            for group in range(4)
        ]
        rollbacks += any(judge(days[: 4 * seen], Rollout()).action == "rollback" for seen in range(3, 22, 2))
    assert rollbacks <= 1


@pytest.mark.parametrize(
    ("reward", "cold", "backing", "action"),
    [
        (1.2, 0.6, "replays", "promote"),  # buys comfort
        (0.9, 1.2, "replays", "promote"),  # spends some
        (1.2, 0.6, "none", "rollback"),
        (1.5, 0.6, "replays", "rollback"),
        (0.9, 1.5, "replays", "rollback"),
        (1.2, 1.2, "replays", "rollback"),
    ],
)
def test_a_nominee_of_twins_may_trade_energy_and_comfort_within_bounds(reward, cold, backing, action):
    random, factors = np.random.default_rng(0), {"reward": reward, "hot_supply": reward**3, "cold": cold}
    days = [
        GroupDay("a", day, day % 2 == 1, {name: f ** (day % 2) + random.normal(0, 0.01) for name, f in factors.items()})
        for day in range(14)
    ]
    assert judge(days, Rollout(), backing=backing).action == action


def test_learning_goes_on_during_a_trial_and_its_first_candidate_is_promoted(desk):
    desk.round()
    snapshot = desk.current().weights_hash
    for elapsed in range(20):
        today, channel = int(desk.now_s // 86_400), ("candidate", "stable")[elapsed % 2]
        day = Day(
            today - 1,
            channel,
            desk.current(channel).sequence,
            -0.2 + 0.01 * (channel == "candidate") + elapsed % 3 / 1e3,
            {"cold": 0.01},
        )
        desk.send("a", desk.health("a", learns=True, days=[day]))
        desk.round()
        if desk.counter("promotions"):
            break
    assert (elapsed, desk.counter("releases_aggregated")) == (12, 14)
    assert desk.current("stable").weights_hash == snapshot
    following = overview(desk.fleet)["models"]["hot-water-tank"]
    assert following["on_trial"] and (following["verdict"], following["differences"]) == ("", [])


def test_channels_go_by_whole_groups(desk):
    desk.join("e", "f", group="elm")
    desk.send("e", desk.health("e", learns=True))
    desk.send("a", desk.health("a"))
    desk.now_s += 7200
    orders = {name: desk.send(name, desk.health(name))[0] for name in "fa"}
    assert (orders["f"].canary, orders["f"].stable_every, orders["a"].canary) == (True, 3, False)


def test_a_trial_that_outlasts_its_evidence_moves_on(desk):
    for _ in range(35):
        desk.round()
    with desk.fleet.transaction():
        assert 3 < desk.fleet.lineage(None).model.one().snapshot <= 10
