"""The settings of aggregation, and the server's optimisers."""

from typing import Literal

import numpy as np
from pydantic import Field

from stoker.arrays import Array, Arrays
from stoker.settings import Table


class Aggregation(Table):
    """The `[aggregation]` table. A round is the time that a device needs for one trajectory: a day, for a tank."""

    mode: Literal["asynchronous", "synchronous"] = "asynchronous"
    quorum: int = Field(4, ge=1)  # devices
    min_wait_rounds: float = Field(0.25, ge=0)  # between releases, or downlink traffic grows with the fleet's square
    max_wait_rounds: float = Field(2.0, gt=0)  # after this, what there is goes in without a quorum
    max_staleness: int = Field(16, ge=0, le=100)  # releases
    optimiser: Literal["average", "momentum", "fedadam"] = "average"
    rate: float | None = Field(None, gt=0, le=10)  # 1, or 0.001 for FedAdam

    def optimise(self, step: Array, moments: Arrays) -> tuple[Array, Arrays]:
        """Server momentum (Hsu et al., 2019) and FedAdam (Reddi et al., 2021).

        FedAdam has no momentum here. Sparse deltas already bring each weight's change late, and more makes it swing.
        """
        if self.optimiser == "average":
            return (self.rate or 1.0) * step, {}
        if self.optimiser == "momentum":
            first = 0.5 * moments.get("first", np.zeros_like(step)) + 0.5 * step
            return (self.rate or 1.0) * first, {"first": first}
        second = 0.99 * moments.get("second", np.zeros_like(step)) + 0.01 * step**2
        return (self.rate or 0.001) * step / (np.sqrt(second) + 1e-4), {"second": second}
