"""`stoker-bench import`, with policies that Stable-Baselines3 trained; `exported/export.py` made them."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnx.reference
import pytest
from onnx import TensorProto, helper

from stoker.errors import InputError
from stoker.policy.distribution import best
from stoker.policy.folder import load_policy, weights_to_refine
from stoker.policy.runtime import Runtime
from stoker.tasks.tank.task import HotWaterTank
from stoker.tasks.thermal_process import ThermalProcess
from stoker_lab.fleets import training
from stoker_lab.fleets.methods import Experiment
from stoker_lab.recipes.importing import imported_policy

EXPORTED = Path(__file__).parent / "exported"
ACTIONS = json.loads((EXPORTED / "actions.json").read_text())


class UnsimulatedHeater(ThermalProcess):
    plant = None


class UnsimulatedTank(HotWaterTank):
    plant = None


def assert_acts_like_the_original(policy, name):
    features, actions = (np.array(ACTIONS[name][key]) for key in ("features", "actions"))
    outputs = Runtime(policy.onnx)(features)
    if "mask" in policy.probes:
        np.testing.assert_array_equal(best(outputs, np.ones(outputs.shape, bool)), actions)
    else:
        np.testing.assert_allclose(best(outputs, None).clip(-1, 1), actions, atol=0.01)


def test_ppo_becomes_int8_and_can_go_on_learning():
    policy = imported_policy(UnsimulatedHeater, EXPORTED / "ppo.onnx")
    assert_acts_like_the_original(policy, "ppo")
    assert b"MatMulInteger" in policy.onnx and policy.score is None
    fleet = training.train(Experiment("thermal-process", "fedavg", agents=2, rounds=1), policy.weights)
    assert (
        0
        < np.abs(fleet.layout.split(fleet.weights[0])["actor.0.weight"] - policy.weights["actor.0.weight"]).max()
        < 0.1
    )


@pytest.mark.parametrize("activation", ["Tanh", "Softsign"])
def test_a_policy_that_names_one_choice_keeps_its_choices(tmp_path, activation):
    model = onnx.load(EXPORTED / "ppo-choices.onnx")
    for node in model.graph.node:
        if node.op_type == "Tanh":
            node.op_type = activation
    onnx.save(model, tmp_path / "choices.onnx")
    policy = imported_policy(UnsimulatedTank, tmp_path / "choices.onnx")
    assert bool(policy.weights) == (activation == "Tanh")
    if policy.weights:
        assert_acts_like_the_original(policy, "ppo-choices")
    else:
        reference, features = onnx.reference.ReferenceEvaluator(model), policy.probes["features"][:40]
        chosen = [reference.run(None, {"input": row[None, :23]})[0].item() for row in features]
        assert Runtime(policy.onnx)(features).argmax(axis=1).tolist() == chosen and len(set(chosen)) > 1


def test_sac_runs_as_it_is_on_the_bench_an_agent_and_a_fleet(run, tmp_path):
    result = json.loads(
        run("bench", "import", "thermal-process", EXPORTED / "sac.onnx", "--out", "sac", "--json").stdout
    )
    policy = load_policy(tmp_path / "sac")
    assert_acts_like_the_original(policy, "sac")
    assert not result["can_learn"] and policy.score == result["score"] < 100
    figures = json.loads(run("bench", "evaluate", "thermal-process", "--policy", "sac", "--json").stdout)
    assert (figures["score"], figures["unsafe_commands"]) == (pytest.approx(policy.score), 0)
    with pytest.raises(InputError, match="no weights to learn from"):
        weights_to_refine(ThermalProcess.spec(), tmp_path / "sac")

    address = f"rtu://{tmp_path}/no-port"
    for command in (
        ("coordinator", "init", "fleet", "--policy", "sac"),
        ("coordinator", "publish", "fleet", "sac"),
        ("agent", "init", "site.toml", "--task", "thermal-process", "--policy", "sac", "--address", address),
    ):
        refusal = run(*command, status=2).stderr
        assert f"scored {int(policy.score)}." in refusal and "--allow-worse" in refusal
        run(*command, "--allow-worse")
    run("agent", "run", "site.toml", "--ticks", 1)
    assert "runs as it is and cannot learn" in run("agent", "status", "site.toml").stdout


def test_a_graph_that_only_begins_like_a_tanh_network_is_not_taken_for_one(tmp_path):
    model = onnx.load(EXPORTED / "ppo.onnx")
    model.graph.node.append(helper.make_node("Neg", [model.graph.output[0].name], ["negated"]))
    model.graph.output[0].name = "negated"
    onnx.save(model, tmp_path / "negated.onnx")
    policy = imported_policy(UnsimulatedHeater, tmp_path / "negated.onnx")
    outputs = Runtime(policy.onnx)(np.array(ACTIONS["ppo"]["features"]))
    np.testing.assert_allclose(-best(outputs, None).clip(-1, 1), ACTIONS["ppo"]["actions"], atol=1e-5)
    assert not policy.weights


def one_node(operator, opset=17):
    def write(file):
        given, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 10]) for name in "xy")
        graph = helper.make_graph([helper.make_node(operator, ["x"], ["y"])], "policy", [given], [result])
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), file)

    return write


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: file.write_text("a zip file, say"), "not an ONNX file"),
        (lambda file: file.write_bytes(b""), "not a valid ONNX file"),
        (lambda file: file.write_bytes(bytes(2**20 + 1)), "larger than the limit"),
        (lambda file: shutil.copy(EXPORTED / "ppo-choices.onnx", file), r"shape \[1, 23\], and thermal-process gives"),
        (
            lambda file: onnx.save(onnx.load(EXPORTED / "sac.onnx"), file, save_as_external_data=True),
            "without external data",
        ),
        (one_node("RandomNormalLike"), "export the deterministic policy"),
        (one_node("Relu", opset=9), "opset 9"),
        (one_node("Log"), "not finite"),
        (one_node("Relu"), "gives 10 values, and thermal-process needs a float for each of: heater_v"),
    ],
)
def test_a_file_outside_the_contract_is_refused_with_the_cause(tmp_path, write, message):
    write(tmp_path / "bad.onnx")
    with pytest.raises(InputError, match=f"bad.onnx: .*{message}"):
        imported_policy(ThermalProcess, tmp_path / "bad.onnx")


def test_the_imported_file_is_never_overwritten(run, tmp_path):
    shutil.copy(EXPORTED / "ppo.onnx", tmp_path / "policy.onnx")
    assert "would overwrite" in run("bench", "import", "thermal-process", "policy.onnx", "--out", ".", status=2).stderr
