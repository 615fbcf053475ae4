import numpy as np
import pytest

from coordinator.web.plots import BOTTOM, TOP, plot


@pytest.mark.parametrize("seed", range(3))
def test_any_values_that_intake_accepts_get_short_distinct_labels_that_span_them(seed):
    random = np.random.default_rng(seed)
    cases = [[0.0], [0.0, 5e-324], [100.0] * 3, [-1e9, 1e9], [1250.0, 1251.0]]
    cases += [random.normal(random.choice([0, 9]), 1, 5) * 10 ** random.uniform(-9, 7) for _ in range(200)]
    for values in cases:
        drawn = plot("", "", [("stable", 86_400 * day, value) for day, value in enumerate(values)])
        labels, (points,) = [label for _, label in drawn.y_ticks], drawn.lines["stable"]
        assert 2 <= len(set(labels)) == len(labels) <= 6 and max(map(len, labels)) <= 8
        assert all(TOP <= y <= BOTTOM for _, y in points)
