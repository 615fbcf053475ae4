"""The control loop: sample, decide, drive, record."""

import logging
import math
import threading
from collections import Counter
from datetime import datetime
from typing import Any

import numpy as np

from edge_agent.controller import Decision, by_name
from edge_agent.fleet.daily_metrics import DailyMetrics
from edge_agent.fleet.member import Member
from edge_agent.fleet.releases import LoadedPolicy
from edge_agent.local.home import Home
from edge_agent.modbus.bus import Bus
from edge_agent.modbus.outputs import Outputs
from edge_agent.modbus.sensors import Poll, Sensors, value_of
from edge_agent.site import Site, qualified
from edge_agent.storage.decisions import DecisionLog, Entry
from edge_agent.storage.disk_writer import DiskWriter
from edge_agent.storage.memory import control_slots, recall_control, recall_outputs, remember
from edge_agent.storage.status import write_status
from edge_agent.ticker import Tick, Ticker
from stoker.arrays import Array, Arrays
from stoker.clock import Clock, Moment
from stoker.control.tick import Step
from stoker.control.trajectory import Recorder
from stoker.errors import InputError
from stoker.policy.folder import policy_for
from stoker.policy.network import weights_hash
from stoker.policy.runtime import Runtime
from stoker.tasks.task import Handover

log = logging.getLogger(__name__)

SAVE_S = 900.0


def own_policy(site: Site) -> LoadedPolicy:
    """The policy that runs until the fleet sends one."""
    policy = policy_for(site.model.spec(), site.policy_dir)
    try:
        return LoadedPolicy(
            Runtime(policy.onnx, site.file.provider), 0, "stable", policy.weights, weights_hash(policy.weights)
        )
    except ValueError as error:
        raise InputError(f"{site.path}: provider: {error}") from error


class Agent:
    def __init__(self, site: Site, clock: Clock) -> None:
        self._site, self._clock, self._names = site, clock, list(site.dwellings)
        self._own = self._policy = own_policy(site)
        self._bus = Bus(site.devices, site.task.period_s)
        self._sensors, self._outputs = Sensors(site), Outputs(site, self._bus)
        extras = [point.place for point in (site.override, site.meter) if point and point.value is None]
        self._places = self._sensors.places + extras + self._outputs.places + self._outputs.feedback_places
        self._writer = DiskWriter(site.state_dir, clock, DecisionLog(site.state_dir, site.file.log_mb))
        self._member = Member(site, clock, self._writer)
        self._home = Home(site, self._writer)
        self._control = site.new_control(site.file.explore * self._member.learns)  # only learning repays exploring
        self._task = task = self._control.task
        self._recorder, self._daily_metrics = Recorder(task), DailyMetrics(task)
        self._urgent = np.array([rule.urgent for rule in task.rules] + [False])  # the last is for -1
        self._ticker = Ticker(clock, task.period_s)
        self._slots = control_slots(site.state_dir)
        self._counters: Counter[str] = Counter(ticks=0, missed_ticks=0, policy=0, safety=0, fallback=0, bus_errors=0)
        if saved := self._slots.load():
            recall_control(saved, self._control, self._names)
            recall_outputs(saved, self._outputs)
            self._counters.update(saved.counters)
        self._counters["starts"] += 1
        self._unsaved_s, self._saved_facts = math.inf, (0, False)
        self._switch_on = bool(saved and saved.switch_on)
        self._alarms: list[str] = []

    def run(self, stop: threading.Event, ticks: int | None = None) -> dict[str, int]:
        """Until stopped, or for some ticks. Whatever ends it, the plant gets control back first."""
        log.info("%s in %s mode, every %g s", self._task.name, self._site.file.mode, self._task.period_s)
        self._ticker.run(self.tick, self._finish, (self._writer, self._member, self._home), stop, ticks)
        return dict(self._counters)

    def tick(self, tick: Tick) -> None:
        now = datetime.fromtimestamp(tick.time_s, self._site.zone)
        self._swap(self._member.policy(tick.time_s) or self._own)
        poll = self._bus.read(self._places)
        readings, feeds = self._sensors.readings(poll), self._home.feeds(tick.time_s)
        self._outputs.age(tick.elapsed_s)
        handover = self._outputs.handover(self._task, readings, poll, tick.elapsed_s)
        trouble = "the deadline was missed" if self._clock.monotonic() > tick.deadline_s else ""
        step = self._control.step(readings | feeds, Moment.of(now), self._policy.runtime, trouble, handover)
        holder = self._holder(poll)
        applied = self._drive(step, holder, poll) if self._site.active else None
        self._bus.rest()

        entries = self._entries(now, readings, feeds, step, handover, applied)
        self._record(entries, feeds, step, applied, holder, poll)
        self._save_if_due(tick.elapsed_s)

    def _drive(self, step: Step, holder: str, poll: Poll) -> Array:
        """Write the commands, or hand back. Returns what acts on the plant from now on."""
        task, outputs, observation = self._task, self._outputs, step.observation
        if holder:
            outputs.hand_back(poll)
        else:
            parts = task.split(observation.readings, step.commands)
            outputs.drive(step.commands, parts, self._urgent[step.rule], poll, observation.taken_over)
        applied = outputs.applied(task, observation.readings, step.commands)
        if applied is not step.commands:
            task.applied(np.where(outputs.driven[:, None], applied, np.nan))
        return applied

    def _swap(self, policy: LoadedPolicy) -> None:
        if policy is not self._policy:
            log.info("running release %d (%s)", policy.version, policy.channel)
            self._policy = policy

    def _holder(self, poll: Poll) -> str:
        """Why the plant's own controller has control, if it has."""
        if self._site.override and not math.isnan(value := value_of(self._site.override, poll)[0]):
            self._switch_on = value != 0  # a switch that cannot be read stays as it was
        reasons = {
            "shadow mode": not self._site.active,
            "manual override": self._switch_on or self._writer.overridden,
            "Home Assistant's switch": self._home.paused,
            "the write budget is spent": self._outputs.budget_spent,
        }
        return next((reason for reason, holds in reasons.items() if holds), "")

    def _entries(
        self,
        now: datetime,
        readings: Arrays,
        feeds: Arrays,
        step: Step,
        handover: Handover | None,
        applied: Array | None,
    ) -> list[Entry]:
        entries, time = [], now.isoformat()
        fed = {name: values[0].round(5).tolist() for name, values in feeds.items()}
        for index, name in enumerate(self._names):
            decision = Decision.of(self._control, step, index)
            entry = Entry(
                time=time,
                dwelling=name,
                readings={signal: float(value[index]) for signal, value in readings.items()},
                commands=decision.commands,
                source=decision.source,
                reason=decision.reason,
                written=bool(self._outputs.driven[index]),
                version=self._policy.version,
                feeds=fed,
            )
            if handover and handover.which[index]:
                entry.held = dict(by_name(self._task, handover.held[index]))
            if applied is not None and not (entry.written and (applied[index] == step.commands[index]).all()):
                entry.applied = dict(by_name(self._task, applied[index]))
            entries.append(entry)
        return entries

    def _record(
        self, entries: list[Entry], feeds: Arrays, step: Step, applied: Array | None, holder: str, poll: Poll
    ) -> None:
        written, failed, advice = self._outputs.driven, self._sensors.failed(poll), []
        for index, entry in enumerate(entries):
            self._writer.log(entry)
            self._counters[entry.source] += 1
            for signal, word in self._control.failed_sensors(step.observation, index).items():
                failed.setdefault(qualified(entry.dwelling, signal), f"the reading is {word}")
            advice += self._task.advice(index)
        self._counters.update(ticks=1, missed_ticks=self._ticker.missed, bus_errors=self._bus.errors)
        self._ticker.missed = self._bus.errors = 0
        self._raise_alarms(step, holder, entries, bool(failed))
        self._tell_fleet(step, applied, poll)
        self._home.tell(entries, self._alarms, holder)
        status: dict[str, Any] = {
            "policy": {"version": self._policy.version, "channel": self._policy.channel},
            "handed_back": holder,
            "alarms": self._alarms,
            "faults": [f"{name}: {why}" for name, why in (self._bus.silent | failed).items()]
            + list(dict.fromkeys(advice))
            + self._outputs.troubles
            + self._home.faults(feeds),
            "counters": dict(self._counters),
        }
        status |= self._member.status("the policy is not driving the plant" * (not (written & step.by_policy).any()))
        status["learning"]["ticks_gathered"] = len(self._recorder)
        self._writer.write("status", write_status, self._site.state_dir, status, entries)

    def _tell_fleet(self, step: Step, applied: Array | None, poll: Poll) -> None:
        if not self._member.joined:
            return
        meter_kwh = value_of(self._site.meter, poll)[0] if self._site.meter else math.nan
        written = self._outputs.driven
        self._daily_metrics.add(step, written, self._policy, meter_kwh)
        self._member.report(self._policy.version, self._alarms, list(self._daily_metrics.days))
        trajectory = self._member.learns and self._recorder.add(step, written, applied)
        if trajectory and (trajectory["valid"] & trajectory["sampled"]).any():
            self._member.submit(trajectory)

    def _raise_alarms(self, step: Step, holder: str, entries: list[Entry], sensor_failed: bool) -> None:
        # In shadow mode the plant does not answer the commands, so the task's alarms would be false.
        alarming = self._task.alarms() if self._site.active else {}
        raised = {name: which.any() for name, which in alarming.items()} | {
            "clock_wrong": self._control.clock_wrong,
            "sensor_failed": sensor_failed,
            "fallback": not step.by_policy.all(),
            "device_silent": self._bus.silent,
            "output_failed": self._outputs.troubles,
            "write_budget_spent": self._outputs.budget_spent,
            "manual_override": holder == "manual override",
            "disk_failed": self._writer.trouble,
        }
        alarms = [name for name, stands in raised.items() if stands] + self._member.alarms()
        for name in alarms:
            if name not in self._alarms:
                why = next((f": {e.dwelling} {e.reason}" for e in entries if e.source == name), "")
                log.warning("alarm %s%s", name, why)
        for name in self._alarms:
            if name not in alarms:
                log.info("alarm %s is over", name)
        self._alarms = alarms

    def _save_if_due(self, elapsed_s: float) -> None:
        """Every quarter of an hour, and after what a budget, a minimum time or the override must not forget."""
        self._unsaved_s += elapsed_s
        guarded = [
            w
            for w in self._outputs.wires.values()
            if w.output.writes_per_day or w.output.min_on_s or w.output.min_off_s
        ]
        facts = sum(wire.state.writes for wire in guarded), self._switch_on
        if self._unsaved_s >= max(SAVE_S - 1, 0.4 * self._clock.speed) or facts != self._saved_facts:
            self._unsaved_s, self._saved_facts = 0.0, facts
            self._writer.write(
                "control",
                self._slots.save,
                remember(self._control, self._names, self._outputs, self._counters, self._switch_on),
            )

    def _finish(self) -> None:
        if self._site.active:
            failures = self._outputs.hand_back_for_good()
            for failure in failures:
                log.error("control was not handed back at %s", failure)
            if not failures:
                log.info("control is handed back")
        self._bus.close()
        self._save_if_due(math.inf)
