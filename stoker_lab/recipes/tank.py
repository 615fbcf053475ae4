"""Makes an evolved actor into the shipped tank policy: a stochastic actor with a critic, which a fleet can refine."""

from dataclasses import asdict, replace

import numpy as np

from stoker.arrays import Arrays
from stoker.plants.heating.plant import HeatingPlant
from stoker.plants.heating.variants import randomised
from stoker.policy.distribution import log_softmax
from stoker.policy.folder import Policy
from stoker.policy.network import forward, new_weights
from stoker.tasks.tank.task import HotWaterTank
from stoker_lab.recipes.critic import with_critic
from stoker_lab.recipes.shipping import finish, gather_probes
from stoker_lab.recipes.tank_evolution import KINDS, STAGES, Progress, evolve
from stoker_lab.reports.progress import Update

DOUBT = 0.005  # the share of ticks in which a sample differs from the best action
WARMTH = 0.25  # the first stage's share of the weights: the second alone is a little cold for irregular households
EVENNESS, USUAL_COLD = 0.03, -0.55  # in normalised features; chosen on seeds 101 to 112
CRITIC_ROUNDS = 41


def _buildings(seed: int) -> HeatingPlant:
    random = np.random.default_rng(seed)
    return HeatingPlant([randomised(habits, size, range(42), random) for size, habits in KINDS])


def _evened(actor: Arrays) -> Arrays:
    """A dwelling that has been cold more than usual sees its tank as a little colder, which helps the worst one."""
    row = {span.name: index for index, span in enumerate(HotWaterTank.features)}
    weight = actor["actor.0.weight"].copy()
    colder = np.float32(-EVENNESS) * (weight[row["top_c"]] + weight[row["lower_c"]])
    weight[row["cold_draws_share"]] += colder
    return actor | {"actor.0.weight": weight, "actor.0.bias": actor["actor.0.bias"] - np.float32(USUAL_COLD) * colder}


def _sharpened(weights: Arrays, probes: Arrays) -> Arrays:
    """Evolution sets only the sign of the logits' difference. This sets its size, and changes no best action."""
    logits = forward(weights, probes["features"])
    factors = np.geomspace(1, 300, 200, dtype=np.float32)
    doubt = [1 - np.exp(log_softmax(logits * factor, probes["mask"]).max(axis=1)).mean() for factor in factors]
    factor = factors[np.abs(np.array(doubt) - DOUBT).argmin()]
    return weights | {name: weights[name] * factor for name in ("actor.1.weight", "actor.1.bias")}


def tank_policy(task: type[HotWaterTank], name: str, share: float, update: Update) -> Policy:
    stages = [replace(stage, generations=max(round(stage.generations * share), 1)) for stage in STAGES]
    ends: list[Progress] = []  # of each stage
    for stage in stages:
        for latest in evolve(stage, ends[-1] if ends else None):
            update(latest.generation / stages[-1].generations, f"saving {latest.saving_pct.mean():.1f} %")
        ends.append(latest)
    first, last, settings = ends[0].actor, ends[-1].actor, stages[-1]
    actor = {key: np.float32(1 - WARMTH) * last[key] + np.float32(WARMTH) * first[key] for key in last}
    weights = new_weights(task, np.random.default_rng(settings.seed)) | _evened(actor)
    plant = _buildings(settings.seed)
    probes = gather_probes(task(plant.agents), plant, weights, 14 * task.round_ticks)
    weights = with_critic(name, _sharpened(weights, probes), _buildings, CRITIC_ROUNDS)
    about = {
        "purpose": "Decides when a dwelling's tank asks a shared circuit for heat. One policy for all building sizes.",
        "method": "Evolution strategies on whole simulated buildings; then a critic fitted to the task's reward.",
        "adjusted_after_training": "A quarter of the first stage's weights was blended in, a dwelling that is cold "
        "more often than usual was made to see its tank as colder, and the logits were scaled.",
        "trained_on": "Simulated buildings of 4 to 30 dwellings, with randomised habits and plant. No measured data.",
        "limits": "It has not run on real plant. docs/results.md has its results and its training range.",
        "rebuild": "stoker-bench evolve --out models/hot-water-tank",
        "stages": [asdict(stage) for stage in stages],
    }
    return finish(task, weights, probes, about)
