"""The real agent, one tick at a time."""

import csv
import io
import json
import re

from edge_agent.agent import Agent
from edge_agent.commands import log
from edge_agent.ticker import Tick
from hil_tests.wired.processes import wait_for
from stoker.clock import Clock

MONDAY_S = 1_861_920_000
TUESDAY_S = MONDAY_S + 86_400


class Running:
    """An agent whose ticks the test gives it."""

    def __init__(self, site, start_s=TUESDAY_S):
        self.site, self.agent, self.time_s = site, Agent(site, Clock()), start_s
        self.agent._writer.start()

    def tick(self):
        self.agent.tick(Tick(self.time_s, self.site.model.period_s, float("inf")))
        self.time_s += self.site.model.period_s

    def override(self, on):
        self.site.state_dir.mkdir(exist_ok=True)
        file = self.site.state_dir / "override"
        file.touch() if on else file.unlink()
        wait_for(lambda: self.agent._writer.overridden == on, "the writer to see the override")

    def stop(self):
        """The log, as `log --csv` gives it."""
        self.agent._finish()
        self.agent._writer.close()
        log.export(self.site, text := io.StringIO())
        return list(csv.DictReader(text.getvalue().splitlines()))

    def status(self):
        return json.loads((self.site.state_dir / "status.json").read_text())


def live(rig, running, ticks):
    for _ in range(ticks):
        running.tick()
        rig.step()


def without_feedback(text):
    return re.sub(r"\[commands\.\w+\.feedback\]\n(.+\n)*", "", text)
