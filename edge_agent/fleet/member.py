"""The fleet as the control loop sees it: a policy to run, and somewhere to leave each tick. Nothing here waits."""

import logging
from importlib.util import find_spec
from typing import Any

import msgspec

from edge_agent.disk.scribe import Scribe
from edge_agent.fleet.daybook import Daybook
from edge_agent.fleet.identity import load_identity
from edge_agent.fleet.releases import Held
from edge_agent.fleet.training import Training
from edge_agent.fleet.uplink import Uplink
from edge_agent.site import Site
from stoker.arrays import Array
from stoker.clock import Clock
from stoker.control import Step
from stoker.tasks.task import Task
from stoker.trajectory import Recorder

log = logging.getLogger(__name__)


class Member:
    """A device that has not joined, or whose identity is damaged, runs alone on its own policy."""

    def __init__(self, site: Site, task: Task, clock: Clock, scribe: Scribe) -> None:
        self._recorder, self._daybook = Recorder(task), Daybook(task)
        self._uplink: Uplink | None = None
        self._training: Training | None = None
        self._alone = "it has not joined a fleet"
        self._valid = True
        try:
            identity = load_identity(site.state_dir)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            identity, self._alone = None, f"its identity is damaged ({error}); it must join again"
            log.error("running alone: %s", self._alone)
        obstacles = {
            self._alone: not identity,
            "it is in shadow mode": not site.active,
            "`explore` is 0 in the site file": not site.file.explore,
            "torch is not installed": not find_spec("torch"),
        }
        self._obstacle = next((why for why, stands in obstacles.items() if stands), "")
        if identity:
            self._uplink = uplink = Uplink(site, identity, clock, scribe, learns=not self._obstacle)
            if not self._obstacle:
                self._training = Training(site, lambda: uplink.held.get("candidate"), uplink.deliver)

    @property
    def learns(self) -> bool:
        return self._training is not None

    def start(self) -> None:
        for part in (self._uplink, self._training):
            if part:
                part.start()

    def close(self) -> None:
        for part in (self._training, self._uplink):
            if part:
                part.close()

    def policy(self, now_s: float) -> Held | None:
        return self._uplink.policy(now_s) if self._uplink else None

    def alarms(self) -> list[str]:
        return ["duplicate_identity"] if self._uplink and self._uplink.duplicate else []

    def record(self, step: Step, written: Array, policy: Held, alarms: list[str], meter_kwh: float) -> None:
        if not self._uplink:
            return
        self._daybook.add(step, written, policy, meter_kwh)
        self._uplink.report(policy.version, alarms, list(self._daybook.days))
        self._valid = bool((written & step.by_policy).any())
        if self._training and (trajectory := self._recorder.add(step, written)):
            self._training.submit(trajectory)

    def status(self) -> dict[str, Any]:
        uplink, training = self._uplink, self._training
        learning: dict[str, Any] = {"why_not": self._obstacle}
        if uplink and training:
            passing = {
                "the policy is not driving the plant": not self._valid,
                "no candidate release has arrived": "candidate" not in uplink.held,
                training.trouble: bool(training.trouble),
            }
            learning = {
                "why_not": next((why for why, stands in passing.items() if stands), ""),
                "rounds": training.rounds,
                "learner_restarts": training.restarts,
                "ticks_gathered": len(self._recorder),
            }
        return {
            "link": uplink.status() if uplink else {"state": f"alone: {self._alone}"},
            "learning": {"active": not learning["why_not"]} | learning,
        }
