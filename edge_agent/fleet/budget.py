"""The site's `[privacy]` table, and the ledger of what its noisy deltas have spent."""

from pathlib import Path

import msgspec
import numpy as np
from pydantic import Field

from edge_agent.storage.ab_store import ABStore
from stoker.arrays import Arrays
from stoker.settings import Table

SPENT = "privacy_budget_spent"  # the alarm


class Privacy(Table):
    secure: bool = False  # never send a plain delta, whatever the fleet says
    epsilon: float | None = Field(None, ge=0.01, le=1e4)  # for the device's whole life; without it there is no noise
    delta: float = Field(1e-5, ge=1e-12, le=0.01)
    rounds: int = Field(30, ge=1, le=10**6)  # that the budget is spread over
    clip: float = Field(1.0, ge=0.01, le=100)  # in the learner's usual steps


class Ledger(msgspec.Struct):
    spent: float = 0.0  # see `stoker.privacy.noise`
    epsilon: float = 0.0


class Budget:
    def __init__(self, privacy: Privacy, state_dir: Path) -> None:
        self._privacy, self._slots = privacy, ABStore(state_dir / "privacy", Ledger)
        self._ledger = self._slots.load() or Ledger()
        self.trouble = ""
        if privacy.epsilon and self._slots.damaged and not self._ledger.spent:  # what was spent is unknown
            self.trouble = f"the privacy ledger {self._slots.stem}.* is damaged; delete it to start a new budget"

    @property
    def epsilon(self) -> float | None:
        return self._ledger.epsilon if self._privacy.epsilon else None

    def terms(self) -> Arrays:
        """For the learner, which adds the noise."""
        privacy, spent = self._privacy, np.inf if self.trouble else self._ledger.spent
        values = privacy.epsilon, privacy.delta, privacy.rounds, privacy.clip, spent
        return {"privacy": np.array(values, float)} if privacy.epsilon else {}

    def pay(self, reply: Arrays) -> bool:
        """Whether the learner's delta may leave. Its cost is on the disk first, so no crash forgets it."""
        if not self._privacy.epsilon:
            return True
        if "ledger" not in reply:
            self.trouble = self.trouble or "the privacy budget is spent"
            return False
        self._ledger = Ledger(*reply["ledger"].tolist())
        try:
            for _ in range(2):  # both copies, so that losing one never sets the ledger back
                self._slots.save(self._ledger)
        except OSError:
            return False
        return True
