"""Adam (Kingma and Ba, 2015) in numpy. Torch's overhead for each step would make a twin's fit three times as slow."""

import numpy as np

from stoker.arrays import Array

FIRST_KEPT, SECOND_KEPT = 0.9, 0.99


class Adam:
    def __init__(self, size: int) -> None:
        self._first, self._second, self._steps = np.zeros(size, np.float32), np.zeros(size, np.float32), 0

    def direction(self, gradient: Array) -> Array:
        self._steps += 1
        self._first += (1 - FIRST_KEPT) * (gradient - self._first)
        self._second += (1 - SECOND_KEPT) * (gradient * gradient - self._second)
        unbiasing = (1 - SECOND_KEPT**self._steps) ** 0.5 / (1 - FIRST_KEPT**self._steps)
        return self._first * unbiasing / (np.sqrt(self._second) + 1e-8)
