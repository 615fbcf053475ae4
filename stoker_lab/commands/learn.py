"""`stoker-bench learn`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from stoker.commands import Json, show
from stoker.errors import InputError
from stoker.policy.folder import save_policy, weights_to_refine
from stoker.policy.network import forward
from stoker.policy.runtime import Runtime
from stoker.series.logs import Columns, read_log
from stoker.tasks import TASKS, find_task
from stoker.tasks.process import Process
from stoker_lab.commands import Seed, TaskName
from stoker_lab.commands.files import DateOrder, Decimal, Encoding, Timezone, reading
from stoker_lab.commands.limits import Limit, limits_from
from stoker_lab.reports.progress import progress

MOST_SITES = 64


def learn(
    task: TaskName,
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="With a column for each signal and command.")],
    start: Annotated[
        str | None, typer.Option("--from", help="`shipped` or a folder; by default shipped, or else a copy of the log.")
    ] = None,
    limit: Limit = None,
    rounds: Annotated[int, typer.Option(min=1, max=10_000, help="Of improvement in the twins.")] = 36,
    seed: Seed = 101,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
    out: Annotated[Path | None, typer.Option(help="For policy/ and report.html; by default out/TASK.")] = None,
    as_json: Json = False,
) -> None:
    """Fit twins to logs of real plant, and learn a policy in them. The task needs no simulator."""
    kind = find_task(task)
    if not issubclass(kind, Process):
        raise InputError(f"learn is for process tasks so far, and {kind.name} is none")
    limits, options = limits_from(kind, limit), reading(timezone, date_order, decimal, encoding)
    optional = [signal.name for signal in kind.signals if signal.optional]
    columns = Columns([signal.name for signal in kind.signals], [span.name for span in kind.commands], optional)
    sites = {
        site: each.rows
        for log in dict.fromkeys(logs)
        for site, each in read_log(log, columns, kind.period_s, options).items()
    }
    if len(sites) > MOST_SITES:
        raise InputError(f"the logs hold {len(sites)} sites, and learn takes at most {MOST_SITES}")
    weights = None
    if start or task in TASKS:
        weights = weights_to_refine(kind.spec(), None if start == "shipped" else start)

    from stoker_lab.logs import learning
    from stoker_lab.logs.report import write_report
    from stoker_lab.recipes.shipping import finish

    with progress("Learning", rounds) as update:
        outcome = learning.learn(kind, limits, sites, weights, rounds, seed, lambda done: update(done, ""))
    about = {"trained_on": f"Twins of {len(outcome.sites)} logged site(s). Its score is their prediction."}
    policy = finish(kind, outcome.weights, outcome.probes, about)
    runtime = Runtime(policy.onnx)
    scores, fp32_scores, start_scores = outcome.scores(
        [
            lambda features: runtime(features.reshape(-1, features.shape[-1])).reshape(*features.shape[:-1], -1),
            partial(forward, outcome.weights),
            partial(forward, outcome.start),
        ]
    )
    figures = {
        "score": float(scores.mean()),
        "score_spread": float(scores.std(ddof=1)),
        "fp32_score": float(fp32_scores.mean()),
        "start_score": float(start_scores.mean()),
    }
    out = out or Path("out") / kind.name
    save_policy(out / "policy", replace(policy, score=figures["score"], about=policy.about | figures))
    report = write_report(kind.name, outcome, scores, start_scores, out)
    used = {"sites": len(outcome.sites), "ticks": sum(len(twin.steps) for twin, _ in outcome.sites.values())}
    show(figures | used | {"doubts": outcome.doubts, "policy": str(out / "policy"), "report": str(report)}, as_json)
