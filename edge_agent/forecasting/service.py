"""The forecaster's loop: sample, forecast, record, and now and then learn."""

import logging
import math
import threading
from collections import Counter, deque
from contextlib import suppress
from datetime import datetime

import msgspec
import numpy as np

from edge_agent.agent import own_policy
from edge_agent.fleet.member import Member
from edge_agent.fleet.releases import LoadedPolicy
from edge_agent.forecasting.history import History
from edge_agent.forecasting.outlook import forecast_now, skill
from edge_agent.local.home import Home
from edge_agent.modbus.bus import Bus
from edge_agent.modbus.sensors import Sensors
from edge_agent.site import Site
from edge_agent.storage.ab_store import ABStore
from edge_agent.storage.decisions import DecisionLog, Entry
from edge_agent.storage.disk_writer import DiskWriter
from edge_agent.storage.status import write_status
from edge_agent.ticker import Tick, Ticker
from stoker.arrays import Arrays
from stoker.clock import DAY_S, Clock, Moment
from stoker.forecasts import Forecast
from stoker.policy.network import Layout, pack, unpack
from stoker.policy.runtime import Runtime
from stoker.wire.messages import Day

log = logging.getLogger(__name__)


class Saved(msgspec.Struct):
    model: str
    history: bytes  # safetensors
    end_s: float
    personal: bytes  # ONNX
    weights: bytes  # safetensors: a P3 device's own
    origin: bytes  # the hash of the release that both grew from
    spec_hash: bytes


class ForecastAgent:
    def __init__(self, site: Site, model: type[Forecast], clock: Clock) -> None:
        self._site, self._model, self._clock, self._own = site, model, clock, own_policy(site)
        self._bus, self._sensors, self._ticker = (
            Bus(site.devices, model.period_s),
            Sensors(site),
            Ticker(clock, model.period_s),
        )
        self._writer = DiskWriter(site.state_dir, clock, DecisionLog(site.state_dir, site.file.log_mb))
        self._member = Member(site, clock, self._writer, self._base, self._learned)
        self._home = Home(site, self._writer)
        self._slots = ABStore(site.state_dir / "forecast", Saved)
        saved = self._slots.load()
        self._saved = Saved(model.name, b"", 0.0, b"", b"", b"", model.spec().hash)
        if saved and saved.model == model.name:  # the history outlasts a change of features, and the models do not
            kept = msgspec.structs.replace(self._saved, history=saved.history, end_s=saved.end_s)
            self._saved = saved if saved.spec_hash == kept.spec_hash else kept
        self._history = History(model, unpack(self._saved.history) if self._saved.history else None, self._saved.end_s)
        self._personal: Runtime | None = None
        with suppress(ValueError):  # there is none yet
            self._personal = Runtime(self._saved.personal)
        self._days: deque[Day] = deque(maxlen=3)
        self._counters: Counter[str] = Counter(ticks=0, missed_ticks=0, bus_errors=0)

    def run(self, stop: threading.Event, ticks: int | None = None) -> dict[str, int]:
        log.info("%s, every %g s; it drives nothing", self._model.name, self._model.period_s)
        self._ticker.run(self.tick, self._finish, (self._writer, self._member, self._home), stop, ticks)
        return dict(self._counters)

    def tick(self, tick: Tick) -> None:
        model, history, now = self._model, self._history, datetime.fromtimestamp(tick.time_s, self._site.zone)
        poll = self._bus.read(self._sensors.places)
        polled, failed = self._sensors.readings(poll), self._sensors.failed(poll)
        self._bus.rest()
        readings = {name: float(values[0]) for name, values in polled.items()}
        if tick.time_s % model.period_s == 0:  # the first tick comes at once, between two steps
            if abs(tick.elapsed_s / model.period_s - 1) > 0.05:  # a counter's growth is not this step's alone
                readings |= dict.fromkeys(self._sensors.counted, math.nan)
            history.add(readings, Moment.of(now))
            self._do_what_is_due(round(tick.time_s / model.period_s), self._member.policy(tick.time_s - 1))
        release = self._member.policy(tick.time_s) or self._own
        candidate = self._member.candidate
        if candidate and candidate.afresh and candidate.weights_hash != self._saved.origin:  # a rollback, say
            self._personal, self._saved.personal = None, b""
        personal = self._personal
        forecast = forecast_now(model, history, personal or release.runtime, self._site.zone)
        alarms = ["device_silent"] * bool(self._bus.silent) + ["disk_failed"] * bool(self._writer.trouble)
        alarms += ["sensor_failed"] * bool(failed) + self._member.alarms()
        self._member.report(release.version, alarms, list(self._days))
        self._counters.update(ticks=1, missed_ticks=self._ticker.missed, bus_errors=self._bus.errors)
        self._ticker.missed = self._bus.errors = 0
        reason = forecast.get("why_not") or f"forecast by {'its personal model' if personal else 'the shared model'}"
        entry = Entry(now.isoformat(), "", dict(readings), {}, "forecast", reason, False, release.version)
        self._writer.log(entry)
        self._home.tell([entry], alarms, "")
        status = {
            "policy": {"version": release.version, "channel": release.channel},
            "forecast": forecast | {"personal": bool(personal), "steps_logged": len(history)},
            "alarms": alarms,
            "faults": [f"{name}: {why}" for name, why in (self._bus.silent | failed).items()] + self._home.faults({}),
            "counters": dict(self._counters),
        }
        self._writer.write("status", write_status, self._site.state_dir, status | self._member.status(), [entry])

    def _do_what_is_due(self, step: int, release: LoadedPolicy | None) -> None:
        model, time_s = self._model, step * self._model.period_s
        if time_s % 3600 == 0:
            self._save()
        if step % model.round_ticks == 0 and (base := self._base()) and base.weights:
            others = self._member.neighbours(Layout(base.weights).size) if model.among_peers else {}
            self._member.submit(self._history.arrays | others)
        due = time_s % DAY_S == 0 and not model.among_peers
        if due and release and (reward := skill(model, self._history, release.runtime)) is not None:
            self._days.append(Day(int(time_s // DAY_S) - 1, release.channel, release.version, reward, {}))

    def _base(self) -> LoadedPolicy | None:
        """What the learner starts from. A P3 device goes on from its own weights, until the operator replaces them."""
        release, saved = self._member.candidate or self._own, self._saved
        if self._model.among_peers and saved.weights and saved.origin == release.weights_hash:
            return LoadedPolicy(release.runtime, release.version, release.channel, unpack(saved.weights), saved.origin)
        return release

    def _learned(self, base: LoadedPolicy, reply: Arrays) -> None:
        """On the training thread."""
        onnx = reply["onnx"].tobytes()
        if base.weights_hash != self._saved.origin:
            self._saved.weights = b""
        self._saved.origin, self._saved.personal, self._personal = base.weights_hash, onnx, Runtime(onnx)
        if self._model.among_peers and base.weights:
            layout = Layout(base.weights)
            weights = layout.flatten(base.weights) + reply["delta"]
            self._saved.weights = pack(layout.split(weights))
            self._member.share(weights.astype(np.dtype("<f2")).tobytes(), reply["constants"].tolist())
        elif base.version:
            self._member.deliver(base, reply)

    def _finish(self) -> None:
        self._bus.close()
        self._save()

    def _save(self) -> None:
        saved = msgspec.structs.replace(self._saved, history=pack(self._history.arrays), end_s=self._history.end_s)
        self._writer.write("forecast", self._slots.save, saved)
