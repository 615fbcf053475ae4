import numpy as np
import pytest

from coordinator.federation.engine import RoundEngine
from stoker.policy.network import new_network, pack, unpack
from stoker_lab.fleets.exchange import Exchange
from stoker_lab.fleets.methods import Experiment

AGENTS = 18


def simulated_fleet(seed, **changes):
    experiment, random = Experiment("thermal-process", agents=AGENTS, **changes), np.random.default_rng(0)
    engine = RoundEngine(experiment.aggregation, {"features": np.ones((4, 3), np.float32)}, experiment.new_strategy())
    exchange = Exchange(engine, new_network("actor", (3, 8, 2), random), "model", AGENTS, experiment.conditions)
    exchange.start_episode(np.random.default_rng(seed))
    return exchange, engine, np.tile(engine.head.flat, (AGENTS, 1))


def first_round(seed, secure):
    """Whose work arrived, and who got the new release."""
    exchange, engine, weights = simulated_fleet(seed, dropout=0.2, secure=secure)
    before = weights.copy()
    deltas = np.random.default_rng(0).normal(0, 1e-3, weights.shape).astype(np.float32)
    exchange.round(weights, deltas, np.zeros((AGENTS, 1)), spoiled=False, last=False)
    return set(engine.strategy.standings), set(np.flatnonzero((weights != before).any(axis=1)))


@pytest.mark.parametrize("seed", range(4))
def test_a_dropout_is_no_milder_with_masks(seed):
    (plain_arrived, plain_updated), (arrived, updated) = first_round(seed, False), first_round(seed, True)
    assert len(plain_arrived) < AGENTS
    assert arrived and arrived <= plain_arrived  # a cohort that loses too many takes the others' work with it
    assert updated == plain_updated


def test_agents_that_stay_away_stop_diluting_a_simulated_fleet():
    exchange, engine, weights = simulated_fleet(0)
    deltas = np.zeros_like(weights)
    deltas[:, 0] = 1e-3
    exchange.round(weights, deltas, np.zeros((AGENTS, 1)), spoiled=False, last=False)
    exchange._due[AGENTS // 2 :] = 1000  # their next updates never arrive
    for number in range(30):
        if number == 14:
            before = engine.head.flat[0]
        rising = np.full((AGENTS, 1), number)  # so that nobody pauses
        exchange.round(weights, deltas, rising, spoiled=False, last=False)
    assert (engine.head.flat[0] - before) / 16 == pytest.approx(1e-3, rel=0.2)


def steady_rounds(exchange, weights, rounds):
    """The number of updates in each round of one episode, in which no reward moves."""
    exchange.start_episode(np.random.default_rng(0))
    deltas, rewards = np.full_like(weights, 1e-3), np.zeros((AGENTS, 1))
    return [len(exchange.round(weights, deltas, rewards, False, last=n == rounds - 1)) for n in range(rounds)]


def test_steady_agents_pause_as_in_the_field_and_a_checkpoint_does_not_reset_that():
    exchange, engine, weights = simulated_fleet(0)
    assert steady_rounds(exchange, weights, 18) == [AGENTS] * 12 + [0, AGENTS, 0, 0, AGENTS, 0]
    resumed, _, _ = simulated_fleet(0)
    resumed.restore(unpack(pack(exchange.state())), engine.head.layout.split(weights[0].copy()))
    resumed_weights = weights.copy()
    assert steady_rounds(resumed, resumed_weights, 7) == steady_rounds(exchange, weights, 7)
    np.testing.assert_allclose(resumed_weights, weights, atol=1e-6)


def test_a_synchronous_fleet_never_pauses():
    exchange, _, weights = simulated_fleet(0, synchronous=True)
    assert steady_rounds(exchange, weights, 18) == [AGENTS] * 18
