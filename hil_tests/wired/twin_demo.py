"""The demo of learning: plants whose agents learn in twins, and a coordinator that promotes what they learn."""

import math
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from coordinator.config import BrokerKind
from coordinator.fleet import Fleet
from coordinator.overview import audit
from coordinator.store.rows import ReleaseRow
from edge_agent.site_reader import load_site
from hil_tests.wired.demo import fleet_figures, shared_clock
from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.past_log import run_past, store_log
from hil_tests.wired.processes import Processes
from hil_tests.wired.rig import Rig
from hil_tests.wired.server import PlantServer
from hil_tests.wired.sites import site_text
from stoker.control.tick import Actor, Control
from stoker.plants import make_plant
from stoker.policy.folder import policy_for
from stoker.policy.runtime import Runtime
from stoker.tasks.task import Task
from stoker.wire.messages import Release, open_down
from stoker_lab.benchmarks.benchmark import Case
from stoker_lab.benchmarks.evaluation import benchmark_for
from stoker_lab.reports.progress import progress

PAST_ROUNDS = 12  # of the shipped policy, in the agents' logs when they start; on wires they would double the wait
QUORUM = 4
SHORT_TRIALS = {"canary_share": 0.5, "trial_periods": 2}
EXPLORE = 0.1  # used only where a log says too little
MESSAGES_S = 0.5  # real time for reports, orders and releases to cross the broker
SCORED_CANDIDATES = 5


@dataclass(frozen=True)
class Scored:
    version: int
    minute: float
    score: float


@dataclass(frozen=True)
class TwinDemo:
    figures: dict[str, Any]
    rig: Rig
    stables: list[Scored]
    candidates: list[Scored]
    events: list[tuple[float, str]]  # the minute, and what the coordinator noted
    agents: dict[str, dict[str, Any]]


class Pace:
    """In the field, learning and messages take a small part of a round. In lockstep the plant waits for them."""

    def __init__(self, server: PlantServer, processes: Processes) -> None:
        self._server, self._processes = server, processes
        self._learners: list[psutil.Process] = []
        self._round_ticks = server.rig.task.round_ticks
        self._stop = self._round_ticks + 1  # a round's work starts in the next one's first tick
        self._resume_s = math.inf

    def keep(self, last_step: int) -> None:
        now_s, steps = time.monotonic(), self._server.rig.steps
        if len(self._learners) < len(self._server.rig.units) or not all(map(psutil.Process.is_running, self._learners)):
            self._learners = self._processes.learners()
        busy = any(learner.status() != psutil.STATUS_SLEEPING for learner in self._learners)
        if steps == self._stop:
            if busy or self._resume_s == math.inf:
                self._resume_s = now_s + MESSAGES_S
            elif now_s > self._resume_s:
                self._stop, self._resume_s = self._stop + self._round_ticks, math.inf
        self._server.call(lambda: self._hold(busy, last_step))

    def _hold(self, busy: bool, last_step: int) -> None:
        self._server.last_step = self._server.rig.steps if busy else min(self._stop, last_step)


def run_twin_demo(
    task: type[Task],
    sites: int,
    minutes: float,
    seed: int,
    speed: float | None,
    broker: BrokerKind,
    enough_promotions: float = math.inf,
) -> TwinDemo:
    """Without a speed, it runs in lockstep. It ends early after enough promotions."""
    policy, plant, past_ticks = policy_for(task.spec()), make_plant(task, sites, seed), PAST_ROUNDS * task.round_ticks
    steps, start_s = round(60 * minutes / task.period_s), plant.now.utc_s + past_ticks * task.period_s
    past = run_past(Control(task(sites)), plant, Runtime(policy.onnx), past_ticks, start_s)
    rig = Rig(task, plant, keep_history=True)
    names = [f"site-{number:02d}" for number in range(1, sites + 1)]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stoker-demo-")))
        clock, shared = shared_clock(scratch, start_s, speed, sites)
        processes = stack.enter_context(Processes(scratch / "logs"))
        server = stack.enter_context(PlantServer(rig, clock, "tcp://127.0.0.1:0", 0 if speed is None else steps))
        update = stack.enter_context(progress("Demo", steps))
        server.begin(start_s)
        update(0, "starting the coordinator and joining the agents")
        tables: dict[str, Any] = {"aggregation": {"quorum": min(QUORUM, sites)}, "rollout": SHORT_TRIALS}
        fleet = LocalFleet(scratch, processes, [policy], broker, **tables)
        fleet.ask_for_every_round()
        fleet.start(*shared)
        for unit, device in enumerate(names, 1):
            site = site_text(task, server.address, unit, timeout_s=2, readback=False, learn=True, explore=EXPLORE)
            store_log(load_site(fleet.add_device(device, site=site)), past[unit - 1])
        for device in names:
            fleet.start_agent(device, *shared)
        pace = Pace(server, processes)
        with fleet.open() as opened:
            while rig.steps < steps:
                time.sleep(0.05)
                processes.check()
                if speed is None:
                    pace.keep(steps)
                counters = opened.store.counters()
                if (promotions := counters.get("promotions", 0)) >= enough_promotions:
                    steps = min(steps, rig.steps + task.round_ticks // 2)  # in which the release reaches the plants
                done = f"{counters.get('updates_accepted', 0)} updates, {promotions} promotions"
                update(rig.steps, f"minute {rig.steps * task.period_s / 60:.1f} of {minutes:g}: {done}")
            processes.stop(*names, "coordinator")
            update(steps, "scoring the releases")
            stables, candidates = _score_releases(opened, rig, start_s, seed)
            noted = [event for event in reversed(audit(opened, most=10**6)["events"]) if event["time"] > start_s]
            counters = opened.store.counters()
        agents = {device: fleet.agent_status(device) for device in names}
    figures = fleet_figures(rig, counters, agents) | {
        "minutes": round(rig.steps * task.period_s / 60, 1),
        "past_minutes": round(past_ticks * task.period_s / 60, 1),
        "promotions": counters.get("promotions", 0),
        "score": stables[-1].score,
        "frozen_score": stables[0].score,
        "candidate_score": candidates[-1].score,
    }
    if "retuned" in benchmark_for(task).rules:
        figures["retuned_score"] = _score(rig, "retuned", seed)
    events = [((event["time"] - start_s) / 60, event["text"]) for event in noted]
    return TwinDemo(figures, rig, stables, candidates, events, agents)


def _score(rig: Rig, controller: str | Actor, seed: int) -> float:
    """On the same sites, in episodes that the demo never ran."""
    (figures,) = benchmark_for(rig.task).evaluate(controller, rig.plant.agents, range(seed, seed + 1), Case())
    return figures["score"]


def _score_releases(fleet: Fleet, rig: Rig, start_s: float, seed: int) -> tuple[list[Scored], list[Scored]]:
    """Every stable release and some candidates, each by the int8 graph that was signed and sent."""
    scores: dict[bytes, float] = {}

    def scored(row: ReleaseRow) -> Scored:
        if row.weights_hash not in scores:
            release = open_down(row.message, fleet.key.public_key(), fleet.config.fleet)
            assert isinstance(release, Release)
            scores[row.weights_hash] = _score(rig, Runtime(release.onnx), seed)
        return Scored(row.sequence, max(row.time - start_s, 0) / 60, scores[row.weights_hash])

    stables, candidates = (fleet.store.releases.where(channel=each).newest()[::-1] for each in ("stable", "candidate"))
    chosen = {round(step * (len(candidates) - 1) / SCORED_CANDIDATES) for step in range(SCORED_CANDIDATES + 1)}
    return [scored(row) for row in stables], [scored(candidates[index]) for index in sorted(chosen)]
