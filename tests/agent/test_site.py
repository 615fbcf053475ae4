import csv
import re
from pathlib import Path

import pytest

from edge_agent.drivers.modbus.settings import InputRegister
from edge_agent.drivers.profiles import load_profile
from edge_agent.points.settings import Input, Output
from edge_agent.site_reader import load_site
from stoker.errors import InputError

MISTAKES = [
    ('mode = "active"', 'mode = "on"', "mode: input should be 'shadow' or 'active'"),
    ('mode = "active"', 'mdoe = "active"', "mdoe: unknown key; did you mean 'mode'?"),
    ('"hot-water-tank"', '"tank"', "task: unknown task"),
    ('timezone = "Europe/Brussels"', "", "timezone: this key is required when active"),
    ("Europe/Brussels", "Europe/Brusels", "did you mean 'Europe/Brussels'"),
    ('watchdog = "none"', "", "watchdog: this key is required when active"),
    ('watchdog = "none"', 'watchdog = "yes"', "watchdog: expected a table"),
    (
        'watchdog = "none"',
        'watchdog = { device = "tank", table = "holding", register = 100 }',
        "commands.charge writes there too",
    ),
    ('watchdog = "none"', 'watchdog = "none"\nexplore = 2', "explore: input should be less than or equal to 1"),
    ("tcp://127.0.0.1:5020", "127.0.0.1:5020", "devices.tank.address"),
    ("tcp://127.0.0.1:5020", "tcp://127.0.0.1:99999", "devices.tank.address"),
    ("register = 0,", "register = 70000,", "signals.tank_top_c.register"),
    ("register = 0,", "", "signals.tank_top_c.register: this key is required"),
    ('"int16"', '"int48"', "signals.tank_top_c.type"),
    ("scale = 0.1", "scale = 0", "signals.tank_top_c.scale: the scale cannot be 0"),
    ("scale = 0.1", "scale = nan", "signals.tank_top_c.scale"),
    ("scale = 0.1", "scale = 0,1", "line 10"),
    ('device = "tank"', 'device = "tnak"', "signals.tank_top_c.device: there is no [devices.tnak]"),
    ("tank_top_c", "tank_top", "did you mean 'tank_top_c'"),
    ("occupants = { value = 3 }", "", "signals.occupants: this key is required"),
    ("{ value = 3 }", "{ value = -3 }", "signals.occupants.value: -3 is outside"),
    ('"holding", register = 100', '"input", register = 100', "commands.charge.table"),
    (", release = 9", "", "commands.charge.release: this key is required"),
    ("release = 9", "release = 70000", "commands.charge.release: 70000 does not fit"),
    ("release = 9", "release = 0, offset = 1, map = [1, 2, 3, 4]", "commands.charge.release: 0 does not fit"),
    ("release = 9", "release = 9, min_on = 600", "commands.charge.min_on: unknown key; did you mean 'min_on_s'?"),
    ("release = 9", "release = 9, missing = [0]", "commands.charge.missing: unknown key"),
    ("register = 0,", "regster = 0,", "signals.tank_top_c.regster: unknown key; did you mean 'register'?"),
    ("register = 10,", "register = 65535,", "signals.supply_c.register: the value does not fit"),
    ('"holding", register = 100', '"coil", register = 100', "commands.charge.type: a coil is one bit"),
    ("tcp://127.0.0.1:5020", "ftp://127.0.0.1:5020", "is not tcp://HOST:PORT, rtu+tcp://HOST:PORT, rtu://"),
    ("release = 9", "release = 9, min_on_s = 600", "minimum times need an output that is 0 or 1"),
    ("release = 9", "release = 9, map = [0, 1]", "commands.charge.map"),
    ("[signals]", "[limits]\nsupply_c = 55\n[signals]", "target_c = 58 cannot be reached from supply_c = 55"),
    ("[signals]", "[limits]\nsupply_c = 60\n[signals]", "disinfection.temperature_c = 60 cannot be reached"),
    ("[signals]", "[limits.disinfection]\nhold = 5\n[signals]", "limits.disinfection.hold: unknown key"),
    ("[signals]", 'profile = "nibe"\n[signals]', "devices.tank.profile: unknown profile"),
    ("[signals]", "x = " + "[" * 5000 + "\n[signals]", "nested too deeply"),
]


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES, ids=[each[2] for each in MISTAKES])
def test_a_mistake_names_the_file_and_the_key(site, old, new, message):
    with pytest.raises(InputError, match=r"site\.toml: ") as error:
        site(old, new)
    assert message in str(error.value)


def test_a_file_from_notepad_reads_like_a_clean_one(site_file):
    file = site_file()
    clean = load_site(file)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert load_site(file) == clean
    file.write_text(file.read_text("utf-8-sig"), "utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        load_site(file)


def test_a_profile_supplies_a_points_keys_and_the_site_can_change_them(site):
    top = '{ device = "tank", table = "input", register = 0, type = "int16", scale = 0.1, missing = [-32768] }'
    loaded = site(
        "[signals]",
        'profile = "nibe-s-series"\n[signals]',
        top,
        '{ device = "tank", point = "tank_top_c", offset = 1 }',
    )
    point = loaded.dwellings[""].signals["tank_top_c"].point
    sample = point.sample([523])
    assert (point.place.register, (sample.value, sample.fault), loaded.devices["tank"].write_multiple) == (
        8,
        (53.3, ""),
        True,
    )


def split(keys):
    """A profile's point as a register, and the keys that are not Modbus's."""
    rules = {key: keys[key] for key in keys.keys() & (Input.model_fields | Output.model_fields)}
    return InputRegister(device="a", **{key: keys[key] for key in keys.keys() - rules.keys()}), rules


@pytest.mark.parametrize(
    ("profile", "point", "words", "value"),
    [
        ("danfoss-ecl310", "outdoor_c", [0xFE0C], -5.0),
        ("danfoss-ecl310", "room_c", [19200], None),
        ("eastron-sdm630", "power_kw", [0x44BB, 0x8000], 1.5),
        ("nibe-s-series", "power_kw", [2500, 0], 2.5),
        ("nibe-s-series", "tank_top_c", [0x8000], None),
        ("stiebel-eltron-isg", "tank_c", [487], 48.7),
        ("stiebel-eltron-isg", "outdoor_c", [0x8000], None),
    ],
)
def test_profiles_decode_register_values(tmp_path, profile, point, words, value):
    register, rules = split(load_profile(profile, tmp_path).points[point])
    sample = Input(point=register, **rules).sample({register: register.sample(words)})
    assert (None if sample.fault else sample.value) == value


@pytest.mark.parametrize("name", ["danfoss-ecl310", "eastron-sdm630", "nibe-s-series", "stiebel-eltron-isg"])
def test_profiles_agree_with_the_register_lists(tmp_path, data, name):
    profile = load_profile(name, tmp_path)
    with next((data / "modbus").glob(name.split("-")[0] + "*")).open(encoding="utf-8") as file:
        listed = {(row["table"], int(row["wire_address"])): row for row in csv.DictReader(file)}
    assert not profile.checked_on_hardware
    unlisted = (
        ("room_c", "room_average_c", "boost", "sg_ready") if "nibe" in name else ("inverter",)
    )  # from other sources
    for label, keys in profile.points.items():
        if label.startswith(unlisted):
            continue
        point, rules = split(keys)
        Output(point=point, **rules)
        row = listed[point.table, point.address]
        assert point.scale == pytest.approx(float(row["scale"]) / (1000 if label.endswith("_kw") else 1)), label
        assert ("32" in point.type, point.type[0] == "u") == ("32" in row["type"], row["type"][0] == "u"), label


def test_the_examples_in_the_manual_are_valid(tmp_path):
    examples = re.findall(
        r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/site-file.md").read_text(), re.DOTALL
    )
    dwellings = []
    for example in examples:
        (tmp_path / "site.toml").write_text(example)
        dwellings += load_site(tmp_path / "site.toml").dwellings
    assert dwellings == ["", "flat-1"]
