import numpy as np

from stoker.learning.evolution import Evolution


def test_large_effects_do_not_drown_small_ones_and_unscaled_weights_stay():
    evolution = Evolution(np.zeros(5, np.float32), 0.1, np.random.default_rng(0))
    groups, scales = np.tile([0, 1], (8, 1)), np.array([[1, 1, 0, 0, 0], [0, 0, 1, 1, 0]])
    effect = np.array([1000, 1000, 0.1, 0.1, 1])
    for generation in range(100):
        plus, minus = ((trials - 1) ** 2 @ effect for trials in evolution.ask(groups.shape, scales[groups]))
        evolution.tell(minus - plus, groups, rate=0.05 * (1 - generation / 100))
    np.testing.assert_allclose(evolution.mean[:4], 1, atol=0.05)
    assert evolution.mean[4] == 0
