import math
import socket

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.drivers.connections import Connections
from edge_agent.drivers.driver import DriverError, Rejected
from edge_agent.drivers.modbus.driver import Modbus
from edge_agent.drivers.modbus.settings import InputRegister, ModbusDevice, Place
from edge_agent.points.actuators import Actuators
from edge_agent.points.sensors import Counter
from edge_agent.points.settings import Input


def register(**keys):
    return InputRegister(device="a", table="input", register=0, **keys)


@given(
    st.sampled_from(["int16", "uint16", "int32", "uint32", "float32"]),
    st.sampled_from(["big", "little"]),
    st.integers(0, 32_767),
)
def test_values_survive_the_round_trip(kind, order, raw):
    point = register(type=kind, word_order=order, scale=0.1, offset=-40.0)
    assert point.sample(point.words(raw / 10 - 40)).value == pytest.approx(raw / 10 - 40, abs=1e-3)


def test_sentinels_ranges_and_nan_are_missing():
    cases = [
        ({"missing": [0x8000], "type": "int16"}, [0x8000]),
        ({"missing": [-1]}, [0xFFFF]),
        ({"type": "float32"}, [0x7FC0, 0]),
    ]
    assert all(math.isnan(register(**keys).sample(words).value) for keys, words in cases)
    assert math.isnan(Input(point=register(), max=100).sample({register(): register().sample([192])}).value)


def test_a_counter_wraps_and_is_unknown_after_a_gap_or_reset():
    counter = Counter(register(scale=0.1).wraps_at)
    grown = [counter.growth(total) for total in (6550.0, 6553.0, 2.4, math.nan, 900.0, 904.0, 0.0, 1.0)]
    np.testing.assert_allclose(grown, [np.nan, 3, 3, np.nan, np.nan, 4, np.nan, np.nan])  # a zero may be a glitch


def bus_for(device, **keys):
    return Modbus({"a": ModbusDevice(address=f"tcp://127.0.0.1:{device.port}", **keys)}, 300)


def test_reads_are_batched_but_never_across_a_gap(device):
    places = [Place("a", "input", at, 1) for at in (3, 0, 1)] + [
        Place("a", "holding", 10, 2),
        Place("a", "holding", 100, 1),
    ]
    poll = bus_for(device).read_words(places)
    assert [poll[place] for place in places] == [[7], [523], [401], [0, 0x420C], [9]]
    assert sorted(device.requests) == [(3, 10, 2), (3, 100, 1), (4, 0, 2), (4, 3, 1)]


def test_one_unmapped_register_does_not_blank_its_neighbours(device):
    good, bad = Place("a", "input", 3, 1), Place("a", "input", 4, 1)
    poll = bus_for(device).read_words([good, bad])
    assert poll[good] == [7] and isinstance(poll[bad], Rejected) and "illegal address" in str(poll[bad])


def test_a_dead_device_is_backed_off_and_shares_one_connection_with_a_live_one(device):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"tcp://127.0.0.1:{device.port}"
        devices = {"dead": ModbusDevice(address=f"tcp://127.0.0.1:{mute.getsockname()[1]}", timeout_s=0.5)}
        bus = Modbus(devices | {name: ModbusDevice(address=address) for name in "ab"}, 300)
        poll = bus.read_words([Place(name, "input", at, 1) for name in ("dead", "a", "b") for at in (0, 3)])
    assert [isinstance(words, DriverError) for words in poll.values()] == [False] * 4 + [True] * 2
    assert (bus.errors, list(bus.silent), device.connections) == (1, ["dead"], [True])


def test_a_gateway_can_be_left_free_between_polls(device):
    bus = bus_for(device, keep_open=False)
    for _ in range(3):
        bus.read_words([Place("a", "input", 0, 1)])
        bus.rest()
    assert device.connections.count(True) == 3


def test_a_connection_that_was_dropped_while_idle_costs_no_reading(device):
    bus, place = bus_for(device), Place("a", "input", 0, 1)
    bus.read_words([place])
    next(iter(bus._lines.values())).client.socket.shutdown(socket.SHUT_RDWR)
    assert (bus.read_words([place])[place], bus.errors) == ([523], 0)


class Driving:
    def __init__(self, site):
        self.site, self.bus = site, Connections(site.devices, 300)
        self.outputs = Actuators(site.task, site.dwellings, site.watchdog, self.bus)

    def tick(self, *charges, urgent=False):
        task, commands = self.site.task(len(charges)), np.array(charges, float)[:, None]
        readings = {"tank_lower_c": np.full(len(charges), 40.0), "supply_c": np.full(len(charges), 35.0)}
        parts = task.split(readings, commands)
        self.outputs.age(300)
        self.bus.begin(0.2)
        poll = self.bus.read(self.outputs.points)
        self.outputs.handover(task, readings, poll, 300)
        if self.outputs.budget_spent:
            return self.outputs.hand_back(poll)
        return self.outputs.drive(commands, parts, np.full(len(charges), urgent), poll)


def test_a_shared_heat_request_is_combined_before_its_minimum_times(site, device):
    coil = 'device = "tank", table = "coil", release = 0'
    flats = "".join(
        f'[dwellings.{name}.commands]\ncharge = {{ {coil}, register = {at}, part = "valve" }}\n'
        for at, name in enumerate(("left", "right"), 1)
    )
    shared = (
        f'[commands]\ncharge = {{ {coil}, register = 0, part = "heat_request", min_on_s = 900, min_off_s = 600 }}\n'
    )
    driver, coils = Driving(site(commands=shared + flats)), []
    for charges in [(1, 2), (2, 1), (2, 2), (2, 2), (1, 2), (1, 2)]:
        driver.tick(*charges)
        coils.append("".join(str(int(on)) for on in device.coils[:3]))
    assert coils == ["110", "101", "100", "000", "010", "110"]
    driver.tick(0, 0, urgent=True)
    assert not any(device.coils)


def test_a_set_point_is_mapped_and_rate_limited(site, device):
    driver = Driving(site("release = 9", "release = 9, scale = 0.1, map = [35, 65, 35, 65], max_change_per_s = 0.04"))
    for charge in (2, 1, 1, 1, 1):
        driver.tick(charge)
    assert [words[0] for _, words in device.writes] == [129, 249, 369, 489, 609]  # from the 0.9 that it held


def test_a_register_that_expires_is_refreshed_and_others_are_not(site, device):
    for keys, writes in (("", 1), (", refresh_s = 900", 3)):
        driver, device.holding[100] = Driving(site("release = 9", "release = 9" + keys)), 9
        device.requests.clear()
        for _ in range(9):
            driver.tick(2)
        assert len(device.writes) == writes


def test_word_order_can_differ_by_direction(site, device):
    driver = Driving(
        site(
            'register = 100, type = "uint16"',
            'register = 101, type = "uint32", word_order = "little", write_word_order = "big"',
        )
    )
    assert not driver.tick(2)  # this device reads as it was written, which the read-back notices
    assert device.writes == [(101, [0, 2])] and "did not keep" in driver.outputs.troubles[0]


def test_a_spent_write_budget_hands_control_back_for_a_while(site, device):
    driver, held = Driving(site("release = 9", "release = 9, writes_per_day = 12")), []
    for tick in range(288 * 3):
        driver.tick(1 + tick % 2)
        held.append(device.holding[100])
    assert len(device.writes) <= 12 * 4 + 1
    assert held[20] == 9 and set(held[288:]) == {1, 2, 9}


REQUEST = 'release = 9, part = "heat_request", min_on_s = 900, min_off_s = 900'


def test_a_hand_back_is_not_taken_for_on(site, device):
    driver = Driving(site("release = 9", REQUEST))
    driver.tick(2)
    driver.outputs.hand_back_for_good()
    driver.tick(2)
    assert [words[0] for _, words in device.writes] == [0, 9, 0]


def test_a_compressor_that_a_crash_or_reboot_stopped_keeps_its_minimum_off_time(site, device):
    driver, held = Driving(site("release = 9", REQUEST)), []
    driver.tick(1)
    device.holding[100] = 0
    for _ in range(4):
        driver.tick(1)
        held.append(device.holding[100])
    assert held == [0, 0, 0, 1]


def test_an_outage_spends_no_budget_and_one_lost_reply_does_not_cancel_the_hand_back(site, device):
    driver = Driving(site("release = 9", "release = 9, readback = false, writes_per_day = 10"))
    driver.tick(1)
    line = next(iter(driver.bus.driver_of["tank"]._lines.values()))
    ask, lost = line.ask, [True]

    def lossy(*request, **options):
        if lost[0]:
            lost[0] = lost[0] is True
            raise DriverError("no reply")
        return ask(*request, **options)

    line.ask = lossy
    for _ in range(40):
        driver.tick(2)
    lost[0] = "once more"
    assert not driver.outputs.budget_spent
    assert driver.outputs.hand_back_for_good() == [] and device.holding[100] == 9
