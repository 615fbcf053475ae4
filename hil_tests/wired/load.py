"""The coordinator under load: many connected TLS devices, and many more identities through intake alone."""

import asyncio
import resource
import ssl
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from amqtt.adapters import StreamReaderAdapter
from amqtt.mqtt.connect import ConnectPacket, ConnectPayload, ConnectVariableHeader
from amqtt.mqtt.packet import PUBLISH, MQTTFixedHeader, MQTTPacket
from amqtt.mqtt.publish import PublishPacket
from amqtt.mqtt.subscribe import SubscribePacket

from coordinator.config import BrokerKind
from coordinator.federation.intake import Intake
from coordinator.fleet import Fleet
from coordinator.init import create_fleet
from coordinator.service import BATCH
from hil_tests.wired.crowd import health
from hil_tests.wired.fleet import LocalFleet
from hil_tests.wired.processes import Processes
from stoker.policy.folder import Policy
from stoker.policy.network import Layout, weights_hash
from stoker.wire import codec
from stoker.wire.messages import Down, Release, Step, open_down
from stoker_lab.fleets.devices import BareDevice, enrol_devices

ROUNDS = 3
ROUND_S = 6.0  # of real time, for connected devices


def _deltas(policy: Policy) -> list[bytes]:
    random, size = np.random.default_rng(0), Layout(policy.weights).size
    return [codec.encode(random.normal(0, 1e-4, size).astype(np.float32)) for _ in range(64)]


def intake_load(policy: Policy, identities: int) -> dict[str, float]:
    """Each identity sends one update in a round: verified, decoded, scored, committed, acknowledged and aggregated."""
    with tempfile.TemporaryDirectory() as scratch:
        create_fleet(Path(scratch), [policy], usual_ports=False)
        with closing(Fleet(Path(scratch))) as fleet:
            fleet.store.sync_commits(False)  # only while enrolling
            devices = enrol_devices(fleet, [f"device-{n}" for n in range(identities)], 20)
            fleet.store.sync_commits(True)
            deltas, base, intake = _deltas(policy), weights_hash(policy.weights), Intake(fleet)
            messages = [(device.name, device.update(base, deltas[n % len(deltas)])) for n, device in enumerate(devices)]
            before_mib, started_s = psutil.Process().memory_info().rss / 2**20, time.perf_counter()
            for first in range(0, identities, BATCH):
                now_s = time.time() + policy.spec.round_s * min((first + BATCH) / identities, 1)
                with fleet.transaction():
                    for name, data in messages[first : first + BATCH]:
                        intake.receive(name, data, now_s)
                    fleet.lineage(None).aggregate_if_due(now_s)
            seconds = time.perf_counter() - started_s
            accepted = fleet.store.counters()["updates_accepted"]
            grown_mib = psutil.Process().memory_info().rss / 2**20 - before_mib
    return {"accepted": accepted, "seconds": seconds, "updates_per_s": accepted / seconds, "added_mib": grown_mib}


class _Connection:
    """A device on asyncio, since paho holds only about 330 clients in a process."""

    def __init__(self, fleet: LocalFleet, device: BareDevice, key: Any, base: bytes) -> None:
        self._fleet, self._device, self._key, self.base = fleet, device, key, base
        self._answers: asyncio.Queue[Down] = asyncio.Queue()
        self.up = self.down = 0

    async def open(self, context: ssl.SSLContext) -> None:
        topics, name = self._fleet.config.topics, self._device.name
        reader, self._writer = await asyncio.open_connection(*self._fleet.config.broker.addresses[0], ssl=context)
        header = ConnectVariableHeader(keep_alive=600)
        header.clean_session_flag = True
        self._send(ConnectPacket(variable_header=header, payload=ConnectPayload(name)))
        await reader.readexactly(4)
        self._send(SubscribePacket.build([(topics.down(name), 0), (topics.steps(self._device.model), 0)], 1))
        self._listening = asyncio.create_task(self._listen(reader))
        await self.ask(health(self._device, 2))

    def _send(self, packet: MQTTPacket[Any, Any, Any]) -> None:
        self._writer.write(data := packet.to_bytes())
        self.up += len(data)

    async def ask(self, message: bytes) -> Down:
        while True:
            self._send(
                PublishPacket.build(self._fleet.config.topics.up(self._device.name), message, None, False, 0, False)
            )
            try:
                return await asyncio.wait_for(self._answers.get(), 5)
            except TimeoutError:
                continue

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        stream = StreamReaderAdapter(reader)
        while header := await MQTTFixedHeader.from_stream(stream):
            self.down += header.remaining_length + 2
            if header.packet_type != PUBLISH:
                await reader.readexactly(header.remaining_length)
                continue
            packet = await PublishPacket.from_stream(stream, fixed_header=header)
            message = open_down(bytes(packet.data or b""), self._key, self._device.fleet)
            if isinstance(message, Release | Step):
                self.base = message.weights_hash
            else:
                self._answers.put_nowait(message)

    async def live(self, phase_s: float, delta: bytes) -> list[float]:
        """The wait for each acknowledgement."""
        waits = []
        await asyncio.sleep(phase_s)
        for _ in range(ROUNDS):
            update, started_s = self._device.update(self.base, delta), time.perf_counter()
            if getattr(await self.ask(update), "outcome", "") == "accepted":
                waits.append(time.perf_counter() - started_s)
            await asyncio.sleep(ROUND_S - (time.perf_counter() - started_s))
        return waits


def connected_load(policy: Policy, count: int, broker: BrokerKind) -> dict[str, float]:
    """Every device learns, and so gets every candidate as a step."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 65_536),) * 2)
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch) / "logs") as processes:
        fleet = LocalFleet(Path(scratch), processes, [policy], broker, rollout={"automatic": False})
        with fleet.open() as store:
            devices, key = enrol_devices(store, [f"device-{n}" for n in range(count)], 20), store.key.public_key()
        fleet.start("--speed", policy.spec.round_s / ROUND_S)
        watched = {name.partition("-")[0]: psutil.Process(process.pid) for name, process in processes.running.items()}

        async def run() -> dict[str, float]:
            connections = [_Connection(fleet, device, key, weights_hash(policy.weights)) for device in devices]
            contexts = [device.credentials(fleet.root, fleet.folder).context() for device in devices]
            for first in range(0, count, 50):
                opening = zip(connections[first : first + 50], contexts[first:], strict=False)
                await asyncio.wait_for(asyncio.gather(*(each.open(context) for each, context in opening)), 120)
            for each in connections:
                each.up = each.down = 0
            deltas, cpu_s = _deltas(policy), sum(watched["coordinator"].cpu_times()[:2])
            lives = (each.live(ROUND_S * n / count, deltas[n % 64]) for n, each in enumerate(connections))
            waits = np.concatenate(await asyncio.wait_for(asyncio.gather(*lives), 300))
            return {
                "acknowledged_pct": 100 * len(waits) / (count * ROUNDS),
                **{
                    f"ack_{name}_ms": float(1000 * np.percentile(waits, q)) for name, q in (("median", 50), ("p99", 99))
                },
                "coordinator_cpu_s": sum(watched["coordinator"].cpu_times()[:2]) - cpu_s,
                **{f"{name}_mib": process.memory_info().rss / 2**20 for name, process in watched.items()},
                "bytes_up_per_round": sum(each.up for each in connections) / count / ROUNDS,
                "bytes_down_per_round": sum(each.down for each in connections) / count / (ROUNDS + 1),
            }

        return asyncio.run(run())
