import numpy as np
import pytest

from tests.recorded.record import FOLDER, TICKS, Decider


@pytest.mark.parametrize("name", TICKS)
def test_a_shipped_task_decides_as_recorded(name):
    readings, decide = dict(np.load(FOLDER / f"{name}.npz")), Decider(name)
    times, recorded = zip(readings.pop("utc_s"), readings.pop("local_s"), strict=True), readings.pop("decided")
    decided = [decide({key: rows[tick] for key, rows in readings.items()}, *now) for tick, now in enumerate(times)]
    by_policy = recorded[..., -3]
    assert 0.8 < by_policy.mean() < 1, "both the policy and the fallback must have acted"
    np.testing.assert_allclose(decided, recorded, rtol=1e-5, atol=1e-6)
