"""Homes learn in their twins: from a log on the bench, and in a simulated fleet."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from stoker.plants.home.homes import Homes
from stoker.plants.home.households import battery_only
from stoker.policy.folder import load_policy, policy_for, save_policy
from stoker.policy.network import forward
from stoker.tasks.home.limits import HomeLimits
from stoker.tasks.home.task import HomeEnergy
from stoker_lab.benchmarks.home import run_policy
from stoker_lab.fleets.methods import Experiment
from stoker_lab.fleets.twin_fleet import Arrangement, TwinFederation
from stoker_lab.recipes.shipping import finish

TARIFF = {"buy_fee": 0, "export_price": 0, "peak_price": 0}
LIMITS = HomeLimits(**TARIFF)


def homes(count, days, seed=101):
    """Without panels, under a price that is high in the evening."""
    load_kw = np.random.default_rng(seed).gamma(2, 0.6, (count, 24 * days)).repeat(4, axis=1)
    price = np.where(np.arange(96 * days) % 96 >= 68, 0.5, 0.2) + 0 * load_kw
    return battery_only(load_kw, 0 * load_kw, price, 8, 4, 0.95)


def bill(weights):
    plant = Homes(homes(3, 6, seed=102), LIMITS)
    return LIMITS.bill(run_policy(plant, lambda features: forward(weights, features)), plant.home.price).sum()


@pytest.fixture(scope="module")
def timid():
    """It hardly charges from the grid."""
    weights = policy_for(HomeEnergy.spec()).weights
    scale = np.where(np.arange(10) == 1, 0.3, 1).astype(np.float32)
    return weights | {name: weights[name] * scale for name in ("actor.1.weight", "actor.1.bias")}


def write_log(file, days):
    home, first_s = homes(1, days), datetime(2029, 1, 1, tzinfo=UTC).timestamp()
    rows = [
        f"{first_s + 900 * (n + 1):.0f},{load_kw:.3f},24,10,0,8,4,{price}"
        for n, (load_kw, price) in enumerate(zip(home["load_kw"][0], np.roll(home["price"][0], -1), strict=True))
    ]
    file.write_text("\n".join(["time,grid_kw,fuse_kw,battery_pct,battery_kw,battery_kwh,battery_max_kw,price", *rows]))
    return file


def test_a_policy_learned_from_a_log_lowers_the_real_bill(run, tmp_path, timid):
    save_policy(tmp_path / "timid", finish(HomeEnergy, timid, policy_for(HomeEnergy.spec()).probes, {}))
    options = [word for key, value in TARIFF.items() for word in ("--limit", f"{key}={value}")]
    options += ["--from", tmp_path / "timid", "--rounds", 6, "--out", tmp_path, "--json"]
    result = json.loads(run("bench", "learn", "home-energy", write_log(tmp_path / "log.csv", 18), *options).stdout)
    assert result["improved"] and result["cost"] < result["start_cost"] <= result["rules_cost"]
    assert bill(load_policy(tmp_path / "policy").weights) < 0.99 * bill(timid)


def test_a_short_log_is_refused_with_what_it_lacks(run, tmp_path):
    refused = run("bench", "learn", "home-energy", write_log(tmp_path / "log.csv", 10), status=2)
    assert "10 whole days, and learning and checking need 16" in refused.stderr


def test_a_fleet_improves_its_candidate_and_its_twins_vote_for_it(timid):
    experiment = Experiment(HomeEnergy.name, "fedric", "twin", 4, 9, explore=0, limits=TARIFF, tuning={"stretches": 3})
    fleet = TwinFederation(experiment, timid, lambda _: Homes(homes(4, 19), LIMITS), Arrangement(compare_every=4))
    list(fleet.episode())
    assert bill(fleet.layout.split(fleet.candidate[0])) < 0.99 * bill(timid) and fleet.unsafe_commands == 0
    assert "approve" in [each.action for each in fleet.decisions]
