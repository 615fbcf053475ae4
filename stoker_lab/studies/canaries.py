"""How the automatic rollout treats a harmful policy, a better one, and one that is no different."""

from typing import Any

from stoker.policy.folder import policy_for
from stoker.tasks.tank.task import HotWaterTank
from stoker_lab.fleets.canaries import leaning, run_trial
from stoker_lab.studies.sweep import Options, Row, Study

# How far the stable policy and the candidate lean towards asking for heat. 0.001 changes its hash and nothing else.
PAIRS = {"no different": (0, 0.001), "never heats": (0, -1000), "always heats": (0, 1000), "better": (-1000, 0)}


def run(pair: str, canaries: int, controls: int, seed: int) -> dict[str, Any]:
    stable, candidate = (leaning(policy_for(HotWaterTank.spec()), lean) for lean in PAIRS[pair])
    trial = run_trial(stable, candidate, canaries, controls, seed)
    outcomes = {name: int(trial.outcome == name) for name in ("promoted", "rolled back", "undecided")}
    return outcomes | {"days": float(trial.days), "others exposed": sum(index >= canaries for index in trial.exposed)}


def study(options: Options) -> Study:
    fleets = {"a lone group": (1, 0), "2 canary groups of 4": (2, 2)}
    rows = [Row(f"{pair}; {name}", run, (pair, *groups)) for pair in PAIRS for name, groups in fleets.items()]
    return Study(
        "Automatic rollout", rows, range(1, 11), ("promoted", "rolled back", "undecided", "days", "others exposed")
    )
