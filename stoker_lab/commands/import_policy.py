"""`stoker-bench import`."""

from pathlib import Path
from typing import Annotated

import typer

from stoker.commands import Json, show
from stoker.errors import InputError
from stoker.policy.folder import save_policy
from stoker.tasks import find_task
from stoker_lab.commands import TaskName
from stoker_lab.commands.own_task import explains_own_task


@explains_own_task
def import_policy(
    task: TaskName,
    file: Annotated[Path, typer.Argument(help="An ONNX file; docs/researcher.md says what it must take and give.")],
    out: Annotated[Path, typer.Option(help="The policy folder to write.")],
    as_json: Json = False,
) -> None:
    """Make a policy folder from an ONNX policy that another library trained, and score it.

    A plain tanh network becomes int8, and can go on learning. Any other graph runs as it is, and cannot learn.
    """
    from stoker_lab.recipes.importing import imported_policy
    from stoker_lab.recipes.shipping import quantisation_figures

    if (out / "policy.onnx").exists() and (out / "policy.onnx").samefile(file):
        raise InputError(f"{file}: the policy folder would overwrite it; choose another --out")
    policy = imported_policy(find_task(task), file)
    save_policy(out, policy)
    result = {"policy": str(out), "can_learn": bool(policy.weights)} | quantisation_figures(policy)
    show(result if policy.score is None else result | {"score": policy.score}, as_json)
