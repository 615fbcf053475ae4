"""Each example site drives a simulated device with its maker's reported habits. None is checked on hardware."""

import math
import re
import struct
from pathlib import Path

import numpy as np
import pytest

from edge_agent.drivers.connections import Connections
from edge_agent.points.actuators import Actuators
from edge_agent.points.sensors import Sensors
from edge_agent.points.settings import points_of
from edge_agent.site_reader import load_site
from tests.agent.quirks import Device

SITES = Path(__file__).parents[2] / "deploy/sites"
FREE = (-5, 5)  # the window of a battery that nobody limits


def words(register, value, form=">i", low_first=False):
    parts = struct.unpack(f">{struct.calcsize(form) // 2}H", struct.pack(form, value))
    return dict(enumerate(parts[::-1] if low_first else parts, register))


class Maker(Device):
    """It shows 1.2 kW of import, and a battery of 5 kW at 60 % that gives 0.8 kW."""

    habits, lapse_s = {}, math.inf

    def __init__(self):
        self.now_s, self.written_s, self.refused = 0.0, {}, 0
        super().__init__(port=0, **self.registers(), **self.habits)

    def get(self, register, form=">H"):
        count = struct.calcsize(form) // 2
        return struct.unpack(
            form, struct.pack(f">{count}H", *(self.holding[register + i] & 0xFFFF for i in range(count)))
        )[0]

    def accepts(self, address, values):
        before = dict(self.holding)
        self.holding |= enumerate(values, address)
        if not (allowed := self.allowed()):
            self.holding.update(before)
        self.refused += not allowed
        self.written_s[address] = self.now_s
        return allowed

    def allowed(self):
        return True

    def fresh(self, *registers):
        return all(self.now_s - self.written_s.get(each, -math.inf) < self.lapse_s for each in registers)


class Fronius(Maker):
    def registers(self):
        values = {40087: 120, 40091: 1, 40257: -1, 40334: 8000, 40345: 5000, 40351: 6000, 40365: -2}
        return {"holding": dict.fromkeys(range(40070, 40370), 0) | values | {40355: 10000, 40356: 10000, 40368: -2}}

    def limits(self):
        kw = 5 * 10.0 ** self.get(40368, ">h") / 100
        return -self.get(40355, ">h") * kw, self.get(40356, ">h") * kw

    def allowed(self):
        return -5 <= self.limits()[0] <= self.limits()[1] <= 5

    def acts(self):
        return self.limits() if self.get(40348) == 3 and self.get(40360) else FREE


class Sma(Maker):
    lapse_s, window = 60, (40236, 40793, 40795, 40797, 40799, 40801)

    def registers(self):
        values = {30865: 1200, 30867: 0, 31393: 0, 31395: 800, 30845: 60, 40189: 5000, 40191: 5000}
        values |= dict.fromkeys(self.window, 0)
        return {
            "holding": {at: word for register, value in values.items() for at, word in words(register, value).items()}
        }

    def allowed(self):
        return all(self.get(register, ">I") <= 5000 for register in self.window)

    def acts(self):
        mode, least, most, _, discharge, _ = (self.get(register, ">I") / 1000 for register in self.window)
        return FREE if not self.fresh(*self.window) else (least if mode == 2.289 else -discharge, most)


class Huawei(Maker):
    habits, lapse_s = {"connect_quiet_s": 1.0, "wedge": True}, 120

    def registers(self):
        values = {37113: -1200, 32064: 0, 37765: -800, 37046: 5000, 37048: 5000, 47075: 5000, 47077: 5000, 47247: 0}
        wide = {at: word for register, value in values.items() for at, word in words(register, value).items()}
        return {"holding": wide | {37760: 600, 47246: 1, 47083: 0, 47100: 0}}

    def accepts(self, address, values):
        if address == 47100:  # it takes the power as it is when the command comes
            ready = (self.get(47246), self.get(47083), *values) == (0, 2, 1)
            self.forced_kw = ready * self.get(47247, ">I") / 1000
        return super().accepts(address, values)

    def allowed(self):
        return all(self.get(register, ">I") <= 5000 for register in (47075, 47077, 47247))

    def acts(self):
        forced_kw = self.fresh(47100) and self.forced_kw
        return forced_kw or -self.get(47077, ">I") / 1000, self.get(47075, ">I") / 1000


class Sungrow(Maker):
    habits = {"apply_after_s": 0.2}  # noqa: RUF012

    def registers(self):
        inputs = words(13009, -1200, low_first=True) | words(5016, 0) | {13000: 4, 13021: 800, 13022: 600, 5627: 50}
        return {"inputs": inputs, "holding": {33046: 500, 33047: 500, 13049: 0, 13050: 0xCC, 13051: 0}}

    def accepts(self, address, values):
        self.refused += not (allowed := address < 33046 or 1 <= values[0] <= 500)
        return allowed

    def acts(self):
        forced = (self.get(13049), self.get(13050)) == (2, 0xAA)
        return self.get(13051) / 1000 if forced else -self.get(33047) / 100, self.get(33046) / 100


class Victron(Maker):
    def registers(self):
        return {"holding": {820: 900, 821: -200, 822: 500, 850: 0, 842: -800, 843: 60, 2700: 0, 2704: -1, 2705: -1}}

    def acts(self):
        discharge, amps = self.get(2704, ">h"), self.get(2705, ">h")
        least_kw = self.get(2700, ">h") / 1000 or (-5 if discharge < 0 else -min(discharge / 100, 5))
        return least_kw, 5 if amps < 0 else min(amps * 0.0512, 5)


class Alfen(Maker):
    lapse_s = 60

    def registers(self):
        return {"holding": words(344, 4100, ">f") | words(1210, 0, ">f")}

    def acts(self):
        return 0.69 * self.get(1210, ">f") if self.fresh(1210) else "its safe current"


class Keba(Maker):
    def registers(self):
        return {"holding": words(1020, 4_100_000) | words(1110, 16_000) | {5004: 16_000, 5014: 1}}

    def answer(self, pdu):
        code, address, count = struct.unpack(">BHH", pdu[:5])
        return bytes([code | 0x80, 2]) if code == 3 and (count != 2 or address > 5000) else super().answer(pdu)

    def allowed(self):
        return 6000 <= self.get(5004) <= 16_000

    def acts(self):
        return 0.00069 * self.get(5004) * self.get(5014)


class Home:
    """An example site, made active, of which only the devices with a profile are connected."""

    def __init__(self, device, folder):
        text = (SITES / f"home-{type(device).__name__.lower()}.toml").read_text().replace('"shadow"', '"active"')
        (folder / "site.toml").write_text(re.sub(r"tcp://[\d.:]+", f"tcp://127.0.0.1:{device.port}", text))
        self.device, self.site = device, load_site(folder / "site.toml")
        self.connections = Connections({name: each for name, each in self.site.devices.items() if each.profile}, 900)
        self.actuators = Actuators(self.site.task, self.site.dwellings, None, self.connections)

    def tick(self, minutes=3, **commands):
        """Returns what the device does after so many minutes without a tick."""
        actuators, row = self.actuators, [[commands.get(span.name, 0.0) for span in self.site.task.commands]]
        self.connections.begin()
        actuators.age(900)
        assert actuators.drive(np.array(row), {}, np.zeros(1, bool), self.connections.read(actuators.points)).all()
        start_s = self.device.now_s
        while (after_s := actuators.next_refresh_s()) < 60 * minutes:
            self.device.now_s = start_s + after_s
            actuators.refresh(after_s)
        self.device.now_s = start_s + 60 * minutes
        return self.device.acts()


@pytest.mark.parametrize("maker", [Fronius, Sma, Huawei, Sungrow, Victron])
def test_a_battery_is_read_follows_its_window_and_is_handed_back(maker, tmp_path):
    home = Home(device := maker(), tmp_path)
    sensors = Sensors(home.site.task, home.site.dwellings)
    readings = sensors.readings(home.connections.read(sensors.points))
    assert [readings[name][0] for name in ("grid_kw", "battery_kw", "battery_pct", "battery_max_kw")] == [
        1.2,
        -0.8,
        60,
        5,
    ]
    for window, acts in [((-5, 0), (-5, 0)), ((3, 5), (3, 5)), ((2, 5), (2, 5)), ((-1, 0), (-1, 0)), ((-30, 30), FREE)]:
        assert home.tick(battery_least_kw=window[0], battery_most_kw=window[1]) == pytest.approx(acts, abs=0.03)
    if maker is Fronius:  # it changes a scale while it runs
        device.holding |= {40368: -1, 40355: 1000, 40356: 1000}
    assert home.tick(battery_least_kw=4, battery_most_kw=4) == pytest.approx((4, 4), abs=0.03)
    assert home.actuators.hand_back_for_good() == [] and device.acts() == pytest.approx(FREE) and not device.refused
    device.stop()


@pytest.mark.parametrize(("maker", "most_kw", "released"), [(Alfen, 22, "its safe current"), (Keba, 11.04, 11.04)])
def test_a_charger_is_driven_in_amps_and_handed_back(maker, most_kw, released, tmp_path):
    home = Home(device := maker(), tmp_path)
    power = home.site.dwellings[""].signals["car_kw"]
    assert power.sample(home.connections.read(points_of(power))).value == 4.1
    assert [home.tick(1.5, car_set_kw=kw) for kw in (0, 4.2, 22, 0)] == pytest.approx([0, 4.2, most_kw, 0], abs=0.01)
    assert home.actuators.hand_back_for_good() == [] and not device.refused
    device.now_s += 60
    assert device.acts() == pytest.approx(released)
    device.stop()


def test_a_sequence_stops_at_a_step_that_fails(tmp_path):
    home = Home(device := Sungrow(), tmp_path)
    del device.holding[13051]  # the power
    with pytest.raises(AssertionError):
        home.tick(battery_least_kw=3, battery_most_kw=5)
    assert (device.get(13049), device.get(13050)) == (0, 0xCC) and "an earlier step failed" in home.actuators.troubles[
        1
    ]
    device.stop()


@pytest.mark.parametrize(("table", "register"), [("inputs", 5627), ("holding", 13051)])  # the rating, and the power
def test_a_forced_charge_ends_when_its_sequence_can_no_longer_be_written(table, register, tmp_path):
    home = Home(device := Sungrow(), tmp_path)
    assert home.tick(battery_least_kw=3, battery_most_kw=5) == (3, 5)
    del getattr(device, table)[register]
    with pytest.raises(AssertionError):
        home.tick(battery_least_kw=-5, battery_most_kw=5)
    assert (device.get(13049), device.get(13050)) == (0, 0xCC) and home.actuators.troubles
    device.stop()


def test_a_refresh_stops_at_a_step_that_fails(tmp_path):
    home = Home(device := Keba(), tmp_path)
    home.tick(0, car_set_kw=5)
    del device.holding[5004]  # the current
    device.writes.clear()
    home.actuators.refresh(60)
    assert not device.writes
    device.holding[5004] = 16_000
    home.actuators.refresh(home.actuators.next_refresh_s())
    assert [write[0] for write in device.writes] == [5004, 5014] and not home.actuators.troubles
    device.stop()


@pytest.mark.parametrize("file", sorted(SITES.glob("*.toml")), ids=lambda file: file.stem)
def test_every_example_site_loads_when_active_and_says_that_it_is_unchecked(file, tmp_path):
    (tmp_path / "site.toml").write_text(file.read_text().replace('"shadow"', '"active"'))
    assert load_site(tmp_path / "site.toml").active and "Not checked on hardware" in file.read_text()
