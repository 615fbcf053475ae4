import numpy as np
import pytest

from coordinator.federation.aggregation import Aggregator
from stoker.policy.network import new_network
from stoker.wire.sender import Sender
from stoker_lab.fleets.exchange import Exchange
from stoker_lab.fleets.methods import Experiment

AGENTS = 18


def simulated_fleet(seed, **changes):
    experiment, random = Experiment("thermal-process", agents=AGENTS, **changes), np.random.default_rng(0)
    aggregator = Aggregator(experiment.aggregation, {"features": np.ones((4, 3), np.float32)}, experiment.new_trust())
    aggregator.advance(new_network("actor", (3, 8, 2), random))
    senders = [Sender(aggregator.head.layout.size) for _ in range(AGENTS)]
    exchange = Exchange(experiment, "model", aggregator, senders, np.random.default_rng(seed))
    return exchange, aggregator, np.tile(aggregator.head.flat, (AGENTS, 1))


def first_round(seed, secure):
    """Whose work arrived, and who got the new release."""
    exchange, aggregator, weights = simulated_fleet(seed, dropout=0.2, secure=secure)
    before = weights.copy()
    deltas = np.random.default_rng(0).normal(0, 1e-3, weights.shape).astype(np.float32)
    exchange.round(weights, deltas, np.zeros((AGENTS, 1)), spoiled=False, last=False)
    return set(aggregator.trust.standings), set(np.flatnonzero((weights != before).any(axis=1)))


@pytest.mark.parametrize("seed", range(4))
def test_a_dropout_is_no_milder_with_masks(seed):
    (plain_arrived, plain_updated), (arrived, updated) = first_round(seed, False), first_round(seed, True)
    assert len(plain_arrived) < AGENTS
    assert arrived and arrived <= plain_arrived  # a cohort that loses too many takes the others' work with it
    assert updated == plain_updated


def test_agents_that_stay_away_stop_diluting_a_simulated_fleet():
    exchange, aggregator, weights = simulated_fleet(0)
    deltas = np.zeros_like(weights)
    deltas[:, 0] = 1e-3
    exchange.round(weights, deltas, np.zeros((AGENTS, 1)), spoiled=False, last=False)
    exchange._due[AGENTS // 2 :] = 1000  # their next updates never arrive
    for number in range(30):
        if number == 14:
            before = aggregator.head.flat[0]
        exchange.round(weights, deltas, np.zeros((AGENTS, 1)), spoiled=False, last=False)
    assert (aggregator.head.flat[0] - before) / 16 == pytest.approx(1e-3, rel=0.2)
