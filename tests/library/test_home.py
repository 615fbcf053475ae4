from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from edge_agent import Controller
from edge_agent.site_reader import load_site
from stoker.control.tick import Control
from stoker.errors import InputError
from stoker.plants.home.homes import LIMITS, Homes
from stoker.plants.home.households import households
from stoker.plants.home.world import made_up
from stoker.series.prices import read_prices
from stoker.series.table import Reading
from stoker.tasks.home.task import HomeEnergy
from stoker_lab.benchmarks.benchmark import Case
from stoker_lab.benchmarks.evaluation import evaluate_seeds
from stoker_lab.benchmarks.home import settle

SITES = Path(__file__).parents[2] / "deploy/sites"
NOON = datetime(2029, 1, 9, 12, tzinfo=UTC)
CAR = {"grid_kw": 0.5, "fuse_kw": 17, "car_need_kwh": 20, "car_kw": 0, "car_max_kw": 11, "departure_h": 7}


@given(arrays(float, (4, 6), elements=st.floats(-15, 15)), st.floats(-0.5, 1))
def test_trading_costs_no_home_anything_and_the_money_adds_up(grid_kw, price):
    bills = settle(grid_kw, price)
    assert (bills <= LIMITS.bill(grid_kw, price) + 1e-9).all()
    assert bills.sum(axis=0) == pytest.approx(LIMITS.bill(grid_kw.sum(axis=0), price), abs=1e-9)


@pytest.mark.parametrize("action", [-1, 1, None])
def test_guarantees_hold_under_a_small_fuse_whatever_the_policy_does(action):
    random = np.random.default_rng(101)
    plant = Homes(households(40, made_up(random.integers(365, size=(40, 1)) + np.arange(5), random), random))
    plant.home.fuse_kw = np.where(plant.home.car_min_kw > 4, 14.0, 12.0)  # just room for each charger
    control = Control(HomeEnergy(40))
    while plant.steps_left:
        outputs = random.normal(0, 3, (40, 10)) if action is None else np.full((40, 10), action)
        plant.step(control.step(plant.readings(), plant.now, lambda _, outputs=outputs: outputs).commands)
    assert plant.unsafe_commands == 0


def test_the_plant_notices_broken_guarantees():
    random = np.random.default_rng(101)
    for commands in ([0, -30, 30, 22, 1], [0, 0, 0, 0, 1], [0, 0, 0, 22, 0]):
        plant = Homes(households(6, made_up(np.arange(3)[None], random), random))
        while plant.steps_left:
            plant.step(np.tile(commands, (6, 1)))
        assert plant.unsafe_commands > 0


def test_the_policy_and_mpc_lie_between_the_rules_and_foresight(monkeypatch):
    monkeypatch.setattr("stoker_lab.benchmarks.home.held_out_days", lambda seed: np.arange(70, 73))
    (result,) = evaluate_seeds(HomeEnergy, "shipped", 2, range(102, 103), Case())
    assert result["foresight_cost"] < min(result["cost"], result["mpc_cost"])
    assert max(result["cost"], result["mpc_cost"]) < result["rules_cost"]
    assert result["unsafe_commands"] == result["mpc_unsafe_commands"] == 0


def test_a_car_waits_for_cheap_hours_and_charges_at_once_without_prices():
    dear_now, cheap_now = ([0.3] * 8 + [0.02] * 60, [-0.05] * 8 + [0.3] * 60)
    decisions = [
        Controller.load("home-energy").step(CAR | {"prices": each}, NOON) for each in (dear_now, cheap_now, [])
    ]
    assert [decision.commands["car_set_kw"] > 0 for decision in decisions] == [False, True, True]
    assert (decisions[2].source, decisions[2].reason) == ("fallback", "no prices are known")


def test_prices_keep_their_unit_their_sign_and_their_length(tmp_path):
    rows = [
        "00:00 - 01.10.2025 01:00,-20",
        "01:00 - 01.10.2025 02:00,50",
        "02:00 - 01.10.2025 02:15,80",
        "02:15 - 01.10.2025 02:30,90",
    ]
    (file := tmp_path / "p.csv").write_text(
        "\n".join(["MTU (UTC),Price [EUR/MWh]", *(f"01.10.2025 {row}" for row in rows)])
    )
    prices = read_prices(file, Reading()).at(datetime(2025, 10, 1, tzinfo=UTC).timestamp() + 900 * np.arange(-1, 11))
    np.testing.assert_allclose(prices, [np.nan, *[-0.02] * 4, *[0.05] * 4, 0.08, 0.09, np.nan])


@pytest.mark.parametrize("name", ["home-stiebel-eltron", "home-nibe"])
def test_the_example_sites_load_when_active_and_half_a_device_is_refused(tmp_path, name):
    (file := tmp_path / "site.toml").write_text((SITES / f"{name}.toml").read_text().replace('"shadow"', '"active"'))
    assert list(load_site(file).dwellings[""].commands) == ["boost"]
    file.write_text(file.read_text().replace("[signals]", "[signals]\ncar_max_kw = { value = 11 }"))
    with pytest.raises(InputError, match=r"signals\.car_kw: this key is required with car_max_kw"):
        load_site(file)


def night(changes, fuse_kw=17):
    """A car needs 20 kWh at 22:00, and a policy always puts it off. Returns its power in each tick until 07:00."""
    controller, need_kwh, powers = Controller(Control(HomeEnergy()), lambda x: np.full((1, 10), -1.0)), 20.0, [0.0]
    for tick in range(36):
        usual = CAR | {"fuse_kw": fuse_kw, "car_need_kwh": need_kwh, "car_kw": powers[-1], "prices": [0.1] * 96}
        readings = usual | {"grid_kw": 0.5 + powers[-1]} | changes(tick)
        decision = controller.step(readings, NOON + timedelta(hours=10, minutes=15 * tick))
        powers.append(decision.commands["car_set_kw"])
        need_kwh = max(need_kwh - powers[-1] / 4, 0)
    return powers[1:], controller


@pytest.mark.parametrize(
    "changes",
    [
        lambda tick: {"departure_h": None} if tick == 12 else {},
        lambda tick: {"departure_h": 20} if tick < 3 else {},
        lambda tick: {"car_need_kwh": None} if tick > 2 else {},
    ],
)
def test_the_car_is_full_in_time_despite_lost_readings_and_a_changed_departure(changes):
    assert sum(night(changes)[0]) / 4 >= 20 - 1e-6


def test_a_lost_meter_does_not_free_the_fuse_and_a_small_fuse_raises_an_alarm():
    powers, _ = night(
        lambda tick: {"car_need_kwh": 200, "car_kw": 0, "car_min_kw": 1.4, "grid_kw": None if tick else 12}, fuse_kw=14
    )
    assert max(powers) == pytest.approx(2)
    assert "fuse_leaves_no_room" in night(lambda tick: {"heat_pump_max_kw": 4}, fuse_kw=9.2)[1].alarms


@pytest.mark.parametrize(("given", "least_kw"), [({}, 4.2), ({"car_max_kw": 7.4}, 1.4), ({"car_min_kw": 5.5}, 5.5)])
def test_a_charger_gets_its_minimum_or_nothing_and_the_car_is_full_in_time(given, least_kw):
    controller, need_kwh, powers = Controller.load("home-energy"), 30.3, [0.0]
    prices = np.resize(np.repeat([0.2, 0.05, 0.12, 0.08], 4), 200)
    for tick in range(36):
        readings = CAR | given | {"car_need_kwh": need_kwh, "car_kw": powers[-1], "prices": prices[tick:]}
        readings["grid_kw"] = 1.5 + tick % 3 / 10 + powers[-1]
        powers.append(controller.step(readings, NOON + timedelta(hours=10, minutes=15 * tick)).commands["car_set_kw"])
        need_kwh = max(need_kwh - powers[-1] / 4, 0)
    assert need_kwh == 0 and min(power for power in powers if power) == pytest.approx(least_kw)


def test_a_household_that_passes_the_reserve_overloads_the_fuse_once_and_is_then_allowed_for():
    random = np.random.default_rng(101)
    assert Homes(households(100, made_up(np.arange(60)[None], random), random)).home.load_kw.max() > LIMITS.reserve_kw
    plant = Homes(households(40, made_up(np.arange(6)[None], random), random))
    plant.home.load_kw[:, 80::96] = 9.0  # cooking, at eight each evening
    plant.home.fuse_kw, control, overloads = np.full(40, 19.5), Control(HomeEnergy(40)), []
    while plant.steps_left:
        plant.step(control.step(plant.readings(), plant.now, lambda _: np.ones((40, 10))).commands)
        overloads.append((plant.readings()["grid_kw"] > 19.501).sum())
    assert sum(overloads[:96]) > 0 and sum(overloads[96:]) == 0
