import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest

from edge_agent import Controller
from stoker.errors import InputError, UnfaithfulError
from stoker.policy.build import build_checked, build_onnx
from stoker.policy.fidelity import agreement
from stoker.policy.folder import load_policy, policy_for, save_policy, shipped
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


def test_a_huge_weight_does_not_crowd_out_the_others(policy):
    weights = {name: array.copy() for name, array in policy.weights.items()}
    probes = policy.probes | {
        "features": policy.probes["features"] * (np.arange(policy.probes["features"].shape[1]) != 5)
    }
    weights["actor.0.weight"][5] = 1e4  # a feature that is always 0 takes the whole range of the first digit
    assert agreement(weights, build_onnx(weights), probes) >= 0.99
    weights["actor.0.weight"][5] = 1e12  # and now of every digit
    with pytest.raises(UnfaithfulError, match="int8 agrees"):
        build_checked(weights, probes)


@pytest.mark.parametrize("gain", [10, 300, 5000])
def test_rounding_does_not_hide_a_small_difference_of_two_wide_signals(gain):
    random = np.random.default_rng(0)
    weights = new_network("actor", (2, 32, 32, 2), random)
    weights["actor.0.weight"] += np.outer([gain, -gain], random.normal(size=32)).astype(np.float32)
    set_point = random.uniform(-0.9, 0.9, 500)
    features = np.float32([set_point + random.normal(0, 0.3 / gain, 500), set_point]).T
    np.testing.assert_allclose(Runtime(build_onnx(weights))(features), forward(weights, features), atol=0.03)


def test_a_well_scaled_layer_takes_one_integer_product():
    graph = onnx.load_from_string(build_onnx(new_network("actor", (23, 64, 64, 2), np.random.default_rng(0)))).graph
    assert [node.op_type for node in graph.node].count("MatMulInteger") == 3


def test_an_undecided_policy_is_not_lost_to_rounding():
    random = np.random.default_rng(0)
    weights = new_network("actor", (4, 16, 2), random)
    weights["actor.1.weight"][:, 1] = weights["actor.1.weight"][:, 0] + random.normal(0, 1e-3, 16)
    probes = {"features": random.uniform(-1, 1, (500, 4)).astype(np.float32), "mask": np.ones((500, 2), bool)}
    assert agreement(weights, build_onnx(weights), probes) < 0.99
    assert agreement(weights, build_checked(weights, probes), probes) >= 0.99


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


def network(inputs, outputs):
    return new_network("actor", (inputs, 4, outputs), np.random.default_rng(0))


def contrary(policy):
    """Its graph prefers what its weights reject."""
    negated = {name: -array for name, array in policy.weights.items() if name.startswith("actor.1.")}
    return replace(policy, onnx=build_onnx(policy.weights | negated))


def with_fixed_batch(policy):
    model = onnx.load_from_string(policy.onnx)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = len(policy.probes["features"])
    return replace(policy, onnx=model.SerializeToString())


def with_network(policy, weights):
    return replace(policy, weights=weights, onnx=build_onnx(weights))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: replace(p, onnx=b"not a graph"), "policy.onnx: ONNX Runtime cannot load"),
        (lambda p: replace(p, onnx=build_onnx(network(50, 2))), "policy.onnx: the graph does not run"),
        (with_fixed_batch, "policy.onnx: the graph does not run"),
        (lambda p: replace(p, onnx=build_onnx(network(23, 3))), "policy.onnx: the graph gives outputs of shape"),
        (contrary, "policy.onnx: the graph acts like weights.safetensors on only"),
        (lambda p: with_network(p, network(23, 3)), "weights.safetensors: the weights give 3 outputs"),
        (lambda p: with_network(p, network(5, 2)), "weights.safetensors: the weights are no network for 29"),
        (lambda p: replace(p, probes={"mask": p.probes["mask"]}), "probes.safetensors: it needs `features`"),
        (lambda p: replace(p, probes={k: v[:0] for k, v in p.probes.items()}), "probes.safetensors: it needs"),
        (lambda p: replace(p, probes={"features": p.probes["features"]}), "probes.safetensors: its `mask`"),
    ],
)
def test_refuses_a_folder_whose_hashes_match_but_whose_parts_do_not(tmp_path, policy, spoil, message):
    save_policy(tmp_path, spoil(policy))
    with pytest.raises(InputError, match=message):
        Controller.load("hot-water-tank", policy=tmp_path)


def test_refuses_the_graph_of_other_weights_for_a_continuous_task(tmp_path):
    policy = load_policy(shipped("thermal-process"))
    save_policy(tmp_path, replace(policy, onnx=build_onnx(network(policy.probes["features"].shape[1], 2))))
    with pytest.raises(InputError, match="the graph acts like"):
        load_policy(tmp_path)


def test_no_command_takes_a_graph_that_acts_unlike_its_weights(run, tmp_path, policy):
    save_policy(tmp_path / "contrary", contrary(policy))
    run("coordinator", "init", "fleet")
    run("agent", "init", "site.toml", "--policy", "contrary", "--address", f"rtu://{tmp_path}/no-port")
    for arguments in (
        ("coordinator", "publish", "fleet", "contrary"),
        ("coordinator", "init", "other", "--policy", "contrary"),
        ("agent", "check", "site.toml"),
    ):
        assert "contrary/policy.onnx: the graph acts like" in run(*arguments, status=2).stderr
    status = json.loads(run("coordinator", "status", "fleet", "--json").stdout)
    assert status["models"]["hot-water-tank"]["candidate"] == 2 and not (tmp_path / "other").exists()
