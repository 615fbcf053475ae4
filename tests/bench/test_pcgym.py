"""The parts of the PC-Gym benchmark that need none of its packages."""

import numpy as np

from hil_tests.pcgym.table import Point, Results, markdown
from hil_tests.pcgym.tasks import FourTank


def test_a_rival_is_credited_with_its_first_match_or_else_its_best_and_how_far_it_ran():
    curves = {
        "PPO": [Point(9.0, 1000, 1), Point(5.0, 2000, 2), Point(6.0, 4000, 4)],
        "SAC": [Point(4.6, 1000, 10), Point(4.4, 2000, 20), Point(4.0, 4000, 40)],
    }
    results = Results(Point(5.0), Point(4.0), [Point(4.2, 2000, 8), Point(4.8, 2000, 12)], curves)
    assert markdown({"tanks": results}).splitlines()[4:] == [
        "| tanks | Stoker, mean of 2 logs | 4.500 | -10.0 % | +12.5 % | 2,000 | 10 |",
        "| tanks | Stoker, worst log | 4.800 | -4.0 % | +20.0 % | 2,000 | 12 |",
        "| tanks | PPO, its best in 4,000 samples and 4 s | 5.000 | +0.0 % | +25.0 % | 2,000 | 2 |",
        "| tanks | SAC, when it first matches Stoker's mean | 4.400 | -12.0 % | +10.0 % | 2,000 | 20 |",
        "| tanks | SAC, its best in 4,000 samples and 40 s | 4.000 | -20.0 % | +0.0 % | 4,000 | 40 |",
    ]


def test_neither_saturation_nor_a_missing_reading_winds_the_pi_up():
    task = FourTank()
    for level in (0.0, 0.0, np.nan, 0.3):
        commands = task.classical({"h3": np.array([level]), "h4": np.array([level]), "h3_set": 0.3, "h4_set": 0.3})
    np.testing.assert_allclose(commands[0], task.bias)
