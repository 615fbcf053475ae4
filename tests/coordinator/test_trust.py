import numpy as np
import pytest

from coordinator.federation.strategy import Contribution
from coordinator.federation.trust import Trust

SIZE = 400


def play(trust, rounds, random, sign=lambda name: 1):
    """Twelve devices follow a drifting gradient through noise. Device 0 is unusual: it has a strong bias of its own."""
    bias = np.random.default_rng(1).normal(0, 3, SIZE)
    for _ in range(rounds):
        gradient = random.normal(size=SIZE)
        for device in random.permutation(12):
            delta = sign(device) * (gradient + random.normal(0, 2, SIZE)) + bias * (device == 0)
            trust.observe(Contribution((str(device),), b"", delta.astype(np.float32), 0.01))
        yield {int(name) for name, standing in trust.standings.items() if standing.quarantined}


def test_liars_are_quarantined_and_come_back_and_an_unusual_site_never_is():
    trust, random = Trust(), np.random.default_rng(0)
    lying = list(play(trust, 50, random, lambda device: -1 if device >= 9 else 1))
    assert lying[-1] == {9, 10, 11} and not any(0 in held for held in lying)
    assert trust.credit("9") == 0
    assert list(play(trust, 60, random))[-1] == set()


def test_devices_that_oppose_a_steady_gradient_lose_their_weight_in_a_few_rounds_and_an_unusual_one_does_not():
    trust, random = Trust(), np.random.default_rng(0)
    gradient, bias = random.normal(size=SIZE), random.normal(0, 3, SIZE)
    for _ in range(4):
        deltas = (gradient + random.normal(0, 3, (12, SIZE))) * np.repeat([1, -1], [8, 4])[:, None] / 100
        deltas[0] += bias / 100
        contributions = [Contribution((str(i),), b"", delta.astype(np.float32), 0.01) for i, delta in enumerate(deltas)]
        for contribution in contributions:
            trust.observe(contribution)
    weight = trust.weigh(contributions)[0]
    assert trust.doubted() == {"8", "9", "10", "11"} and not trust.quarantined()
    assert weight[:8].min() == 1 and weight[8:].max() < 0.2


def test_a_huge_delta_is_clipped_and_a_wild_one_weighed_down():
    trust, usual = Trust(), np.full(SIZE, 0.001, np.float32)
    sizes_and_kls = [(1, 0.01), (1, 0.01), (1, 0.01), (1000, 0.01), (1, 0.3)]
    contributions = [Contribution((str(i),), b"", usual * size, kl) for i, (size, kl) in enumerate(sizes_and_kls)]
    for contribution in contributions:
        trust.observe(contribution)
    weight, clip = trust.weigh(contributions)
    assert weight == pytest.approx([1, 1, 1, 0.0015**2, 0.1], rel=1e-3)
    assert clip == pytest.approx([1, 1, 1, 0.0015, 1], rel=1e-3)


def test_a_lone_device_cannot_set_its_own_limit():
    trust, huge = Trust(), Contribution(("a",), b"", np.full(SIZE, 1e6, np.float32), 1.0)
    trust.observe(huge)
    assert np.abs(huge.delta * trust.weigh([huge])[1]).max() == pytest.approx(0.1, rel=1e-3)
