import json
import shutil

import numpy as np
import onnx
import pytest

from stoker.errors import InputError
from stoker.policy.build import UnfaithfulError, agreement, build_checked, build_onnx
from stoker.policy.folder import load_policy, policy_for, shipped
from stoker.policy.network import Layout, forward, new_network
from stoker.policy.runtime import Runtime
from stoker.resources import MODELS
from stoker.tasks.tank.paper import PaperTank


@pytest.mark.parametrize(
    "folder", sorted(card.parent for card in MODELS.glob("*/card.json")), ids=lambda path: path.name
)
def test_shipped_policy_is_int8_and_acts_like_its_weights(folder):
    policy = load_policy(folder)
    assert len(policy.probes["features"]) >= 256
    assert agreement(policy.weights, policy.onnx, policy.probes) >= 0.99
    types = {each.data_type for each in onnx.load_from_string(policy.onnx).graph.initializer if "weight" in each.name}
    assert types == {onnx.TensorProto.INT8}


def test_a_rows_result_does_not_depend_on_its_batch(policy):
    runtime, features = Runtime(policy.onnx), policy.probes["features"][:50]
    np.testing.assert_allclose(runtime(features), np.vstack([runtime(row[None]) for row in features]), atol=1e-4)


def test_extreme_values_do_not_saturate_the_integer_product():
    weights = {"actor.0.weight": np.ones((64, 2), np.float32), "actor.0.bias": np.zeros(2, np.float32)}
    np.testing.assert_allclose(Runtime(build_onnx(weights))(np.ones((1, 64))), 64, rtol=1e-5)


def test_refuses_weights_that_quantisation_would_change(policy):
    weights = {name: array.copy() for name, array in policy.weights.items()}
    probes = policy.probes | {"features": policy.probes["features"] * (np.arange(23) != 5)}
    weights["actor.0.weight"][5] = 1e4  # a feature that is always 0 takes the whole int8 range
    with pytest.raises(UnfaithfulError, match="int8 agrees"):
        build_checked(weights, probes)


def test_a_stack_of_weights_runs_like_each_alone():
    random = np.random.default_rng(0)
    networks = [new_network("actor", (3, 5, 2), random) for _ in range(4)]
    layout, x = Layout(networks[0]), random.normal(size=(4, 6, 3))
    stacked = forward(layout.split(np.array([layout.flatten(each) for each in networks])), x)
    np.testing.assert_allclose(stacked, [forward(each, rows) for each, rows in zip(networks, x, strict=True)])


@pytest.mark.parametrize("name", ["card.json", "weights.safetensors", "policy.onnx", "probes.safetensors"])
def test_a_damaged_file_is_named(tmp_path, name):
    folder = shutil.copytree(shipped("hot-water-tank"), tmp_path / "policy")
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=name):
        load_policy(folder)


def test_refuses_a_policy_for_another_task_or_other_features(tmp_path, policy):
    with pytest.raises(InputError, match="is for hot-water-tank, not hot-water-tank-paper"):
        policy_for(PaperTank.spec(), shipped("hot-water-tank"))
    folder = shutil.copytree(shipped("hot-water-tank"), tmp_path / "policy")
    (folder / "card.json").write_text(
        json.dumps(json.loads((folder / "card.json").read_text()) | {"spec_hash": "00" * 16})
    )
    with pytest.raises(InputError, match="other features"):
        policy_for(policy.spec, folder)
