"""The ledger of how much of its privacy budget a device's noisy deltas have spent."""

from pathlib import Path

import msgspec
import numpy as np

from edge_agent.site_tables import Privacy
from edge_agent.storage.ab_store import ABStore
from stoker.arrays import Arrays


class Ledger(msgspec.Struct):
    spent: float = 0.0  # see `stoker.privacy.noise`
    epsilon: float = 0.0


class Budget:
    def __init__(self, privacy: Privacy, state_dir: Path) -> None:
        self._privacy, self._store = privacy, ABStore(state_dir / "privacy", Ledger)
        self._ledger = self._store.load() or Ledger()
        self.trouble = ""
        if privacy.epsilon and self._store.damaged and not self._ledger.spent:  # what was spent is unknown
            self.trouble = f"the privacy ledger {self._store.stem}.* is damaged; delete it to start a new budget"

    @property
    def epsilon(self) -> float | None:
        return self._ledger.epsilon if self._privacy.epsilon else None

    def terms(self) -> Arrays:
        """The settings and the budget spent so far, for the learner process, which adds the noise."""
        privacy, spent = self._privacy, np.inf if self.trouble else self._ledger.spent
        values = privacy.epsilon, privacy.delta, privacy.rounds, privacy.clip, spent, privacy.shared_noise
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
                self._store.save(self._ledger)
        except OSError:
            return False
        return True
