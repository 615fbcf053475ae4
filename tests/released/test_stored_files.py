"""Site files, policy folders and checkpoints keep their meaning."""

import gzip
from datetime import UTC, datetime

import pytest

from edge_agent import Controller

NOON = datetime(2026, 12, 10, 12, tzinfo=UTC)
HOME = {
    "grid_kw": 0.5,
    "fuse_kw": 17,
    "import_limit_kw": 17,
    "solar_kw": 0.25,
    "outdoor_c": 4,
    "room_c": 21,
    "heat_pump_kw": 0.5,
    "heat_pump_max_kw": 3,
    "battery_pct": 40,
    "battery_kw": 0,
    "battery_kwh": 10,
    "battery_max_kw": 4,
    "car_need_kwh": 0,
    "car_kw": 0,
    "car_max_kw": 11,
    "departure_h": 7,
    "appliance_ready": 0,
    "appliance_kw": 2,
    "appliance_by_h": 18,
}
SHOWER = {"tank_lower_c": 30, "supply_c": 40, "drawn_l": 25, "occupants": 3}
HEATER = {"outlet_c": 50, "set_point_c": 50, "inlet_c": 12, "flow_l_min": 4, "element_c": 110}
JOINTS = ("angle_{}_rad", "speed_{}_rad_s", "target_{}_rad")
READINGS = {
    "thermal-process": HEATER,
    "assembly-line": {name.format(joint): joint / 8 for name in JOINTS for joint in (1, 2, 3, 4)} | {"payload_kg": 1},
    "smart-grid": {"frequency_hz": 50.125, "voltage_pu": 1, "generator_pu": 0.5, "tap": 2},
    "home-energy": HOME,
    "heat-load": {"heat_kwh": 1200, "flow_m3": 30, "outdoor_c": 4},
    "room-temperature": {"room_c": 21, "outdoor_c": 4, "heating_c": 45},
}


@pytest.mark.parametrize("task", READINGS)
def test_a_site_file_from_init_reads_the_same_registers(copy, plant, ask, task):
    sites = copy("sites")
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0).timestamp()
    rows = [f"{datetime.fromtimestamp(hour + 3600 * ahead, UTC).isoformat()},100" for ahead in range(-1, 24)]
    (sites / "prices.csv").write_text("\n".join(["time,price [EUR/MWh]", *rows]))  # `check` runs on real time
    plant.show_floats(*READINGS[task].values())
    result = ask("agent", "check", sites / f"{task}.toml")
    assert {name: result["signals"][name] for name in READINGS[task]} == READINGS[task]


def test_the_tanks_site_files_from_init_stay_in_shadow_mode(copy, plant, one_tick, ask):
    sites = copy("sites")
    assert ask("agent", "status", sites / "hot-water-tank-paper.toml")["task"] == "hot-water-tank-paper"
    plant.show_tenths(33, 25, 40)
    status = one_tick(sites / "hot-water-tank.toml", "2026-12-10T11:00+00:00")
    assert status["readings"] == {"tank_top_c": 33, "tank_lower_c": 25, "supply_c": 40, "drawn_l": None, "occupants": 2}
    assert (status["decision"]["time"], status["decision"]["written"]) == ("2026-12-10T12:00:00+01:00", False)
    assert not any(plant.holding)


def test_many_dwellings_keep_their_own_points(copy, plant, one_tick):
    plant.show_tenths(40, 33, 25, 59, 58)
    dwellings = one_tick(copy("sites") / "many-dwellings.toml", "2026-12-10T12:00+01:00")["dwellings"]
    assert {
        name: (each["readings"]["tank_top_c"], each["readings"]["occupants"], each["decision"]["commands"]["charge"])
        for name, each in dwellings.items()
    } == {"flat-1": (33, 2, 1), "flat-2": (59, 4, 2)}


def settled(folder, task, readings):
    """The fourth decision, which rate limits no longer hold back."""
    controller = Controller.load(task, policy=folder / task)
    period_s = {"hot-water-tank": 300, "home-energy": 900, "thermal-process": 0.1}[task]
    for tick in range(4):
        if task == "home-energy":  # a battery that is charged must not stand still
            readings = readings | {"battery_pct": readings["battery_pct"] + 0.01}
        decision = controller.step(readings, datetime.fromtimestamp(NOON.timestamp() + tick * period_s, UTC))
    assert decision.source == "policy"
    return decision.commands


@pytest.mark.parametrize(
    ("task", "readings", "expected"),
    [
        ("hot-water-tank", SHOWER | {"tank_top_c": 38}, {"charge": 1}),
        ("hot-water-tank", SHOWER | {"tank_top_c": 52}, {"charge": 2}),
        ("thermal-process", HEATER, {"heater_v": 261.7}),
        ("home-energy", HOME | {"prices": [0.02] * 8 + [0.3] * 88}, {"battery_least_kw": 4}),
        ("home-energy", HOME | {"prices": [0.3] * 8 + [0.02] * 88}, {"battery_least_kw": -4}),
    ],
)
def test_a_policy_folder_decides_as_it_did(stored, task, readings, expected):
    commands = settled(stored / "policies", task, readings)
    assert {name: commands[name] for name in expected} == pytest.approx(expected, rel=0.02)


def test_a_policy_folder_can_be_published(fleet, stored, run, ask):
    run("coordinator", "publish", fleet, stored / "policies/hot-water-tank")
    run("coordinator", "publish", fleet, stored / "policies/home-energy")
    models = ask("coordinator", "status", fleet)["models"]
    assert {name: model["releases"][0]["weights_hash"] for name, model in models.items()} == {
        "hot-water-tank": "9ec4188b32fb5d759652a0f79fb24c57",
        "home-energy": "c2a2140a65d1adf27b201a29298e3558",
    }


def test_the_rounds_in_a_checkpoint_are_not_trained_again(stored, tmp_path, ask):
    checkpoint = tmp_path / "checkpoint-101.safetensors"
    checkpoint.write_bytes(gzip.decompress((stored / f"{checkpoint.name}.gz").read_bytes()))
    written = checkpoint.stat().st_ino
    result = ask("bench", "train", "thermal-process", "--agents", 2, "--rounds", 2, "--resume", "--out", tmp_path)
    assert (result["rounds"], result["update_bytes_mean"]) == (2, 569)
    assert (result["r_min"], result["r_inf"]) == pytest.approx((-0.77158982, -0.56304759))
    assert checkpoint.stat().st_ino == written  # a run that had started afresh would have replaced it
