"""An experiment's settings, and the learner and aggregation that each method stands for."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from coordinator.aggregation import Aggregation
from coordinator.trust import Contribution, Standing, Trust
from stoker.arrays import Array
from stoker.wire import codec

Method = Literal["fedric", "fppo", "fedavg", "central", "independent"]
LearnerName = Literal["ppo", "sac", "dqn"]


@dataclass(frozen=True)
class Experiment:
    task: str
    method: Method = "fedric"
    learner: LearnerName = "ppo"
    agents: int = 12
    rounds: int = 200
    seed: int = 101
    explore: float = 1.0
    dropout: float = 0.0  # the chance that an agent is offline for a round
    limits: dict[str, Any] = field(default_factory=dict)
    tuning: dict[str, Any] = field(default_factory=dict)  # of the learner, over the task's and the method's
    anneal: bool = True  # the learning rate falls to nearly nothing by the last round

    @property
    def federated(self) -> bool:
        return self.method not in ("central", "independent")

    @property
    def keep(self) -> float:
        """Only FedRIC sparsifies. The baselines send every value, so compression cannot weaken them."""
        return codec.KEEP if self.method == "fedric" else 1.0

    @property
    def aggregation(self) -> Aggregation:
        return Aggregation() if self.method == "fedric" else Aggregation(mode="synchronous", max_wait_rounds=1000)

    def new_trust(self) -> Trust:
        return Trust() if self.method == "fedric" else EqualWeights()

    def new_learner(self, task_tuning: dict[str, Any], layout: Any, agents: int) -> Any:
        from stoker.learning import dqn, ppo, replay, sac, stabiliser

        if self.learner != "ppo":
            shared = {"gamma": task_tuning.get("gamma", 0.99)} | task_tuning.get("off_policy", {})
            return {"sac": sac.Sac, "dqn": dqn.Dqn}[self.learner](
                layout, agents, replay.Settings(**shared | self.tuning)
            )
        settings = ppo.settings_for(task_tuning)
        if self.method != "fedric":
            settings = replace(settings, stabiliser=stabiliser.NONE, mu=0.0)
        if self.method == "fppo":
            settings = replace(settings, kl=0.2, mu=1.0 if self.tuning.get("mu_every") else 0.1)
        return ppo.Ppo(layout, agents, replace(settings, **self.tuning))


class EqualWeights(Trust):
    """Plain federated averaging (McMahan et al., 2017). Every agent brings the same number of samples."""

    def observe(self, contribution: Contribution) -> None:
        for member in contribution.members:
            self.standings.setdefault(member, Standing())

    def weigh(self, contributions: list[Contribution]) -> tuple[Array, Array]:
        return np.array([float(len(c.members)) for c in contributions]), np.ones(len(contributions))
