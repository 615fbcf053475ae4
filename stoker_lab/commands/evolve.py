"""`stoker-bench evolve`."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

import typer

from stoker.commands import Json, show
from stoker.errors import InputError
from stoker.forecasts import find_model
from stoker.policy.folder import save_policy
from stoker.tasks.task import Task
from stoker_lab.commands import TaskName
from stoker_lab.commands.own_task import check_own_task, explains_own_task
from stoker_lab.reports.progress import progress


@explains_own_task
def evolve(
    task: TaskName = "hot-water-tank",
    out: Annotated[Path | None, typer.Option(help="The policy folder to write; by default out/TASK/policy.")] = None,
    share: Annotated[float, typer.Option(min=0, max=10, help="Of the usual length of training.")] = 1.0,
    as_json: Json = False,
) -> None:
    """Build a policy as the shipped ones were: by mirrored trials, which only a simulator allows.

    hot-water-tank takes 45 minutes on one core, and a continuous task a few minutes. A forecast learns from
    made-up sites.
    """
    from stoker_lab.benchmarks.evaluation import benchmark_for
    from stoker_lab.recipes.shipping import quantisation_figures, scored

    kind = find_model(task)
    if not (recipe := benchmark_for(kind).recipe):
        raise InputError(f"evolve is for hot-water-tank and continuous tasks; use `train` for {kind.name}")
    check_own_task(kind, kind.usual_agents)
    (out := out or Path("out") / kind.name / "policy").mkdir(parents=True, exist_ok=True)
    with progress("Evolving", 1) as update:
        policy = resolve_name(recipe)(kind, task, share, update)
    if issubclass(kind, Task):
        policy = scored(kind, policy, kind.usual_agents)
    save_policy(out, policy)
    show({"policy": str(out)} | quantisation_figures(policy), as_json)
