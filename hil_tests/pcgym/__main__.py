"""The benchmark's commands. The package's docstring says how to make their environment."""

import logging
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Annotated

import msgspec
import typer

from hil_tests.pcgym import pi
from hil_tests.pcgym.cases import CASES, Case
from hil_tests.pcgym.rivals import RIVALS, learning_curve
from hil_tests.pcgym.scoring import Decide, oracle_controller, pi_controller, squared_error, stoker_controller
from hil_tests.pcgym.table import Point, Results, markdown

LOG_SEEDS = range(101, 106)
TRIAL_SEEDS = range(111, 116)

app = typer.Typer(add_completion=False)


@app.command()
def table(
    out: Annotated[Path, typer.Option(help="Where logs, policies and finished parts are kept.")],
    rival_cpu_s: Annotated[int, typer.Option(help="A rival stops at its first checkpoint beyond this.")] = 3600,
) -> None:
    """Measure whatever is not in --out yet, and print the table."""
    print(markdown({name: measure(case, out, rival_cpu_s) for name, case in CASES.items()}))


@app.command()
def score(plant: str, policies: list[Path]) -> None:
    """Score policy folders on other noise seeds than the table's."""
    if plant not in CASES:
        raise typer.BadParameter(f"the plants are {' and '.join(CASES)}")
    case = CASES[plant]
    controllers = {"PI": partial(pi_controller, case), "oracle": partial(oracle_controller, case)}
    controllers |= {str(policy): partial(stoker_controller, case, policy) for policy in policies}
    for name, new_controller in controllers.items():
        print(f"{squared_error(case, new_controller, TRIAL_SEEDS):#.4g} {name}")


@app.command()
def tune() -> None:
    """Search for the PI settings that the tasks hold."""
    for name, case in CASES.items():
        print(name, pi.tune(case))


def measure(case: Case, out: Path, rival_cpu_s: int) -> Results:
    def kept(part: str, compute: Callable[[], list[Point]]) -> list[Point]:
        path = out / f"{case.model}-{part}.json"
        if not path.exists():
            out.mkdir(parents=True, exist_ok=True)
            path.write_bytes(msgspec.json.encode(compute()))
        return msgspec.json.decode(path.read_bytes(), type=list[Point])

    def scored(controller: Callable[[Case], Decide]) -> list[Point]:
        return [Point(squared_error(case, partial(controller, case)))]

    [classical] = kept("pi", partial(scored, pi_controller))
    [oracle] = kept("oracle", partial(scored, oracle_controller))
    learned = kept("stoker", lambda: [learn(case, seed, out) for seed in LOG_SEEDS])
    ours, curves = mean(each.error for each in learned), {}
    for rival in RIVALS:
        curves[rival] = kept(f"{rival}-{rival_cpu_s}s", partial(learning_curve, case, rival, ours, rival_cpu_s))
    return Results(classical, oracle, learned, curves)


def learn(case: Case, seed: int, out: Path) -> Point:
    """The CPU time is that of the whole command, with its start-up and its report."""
    log, folder = out / f"logs/{case.model}-{seed}.csv", out / f"learned/{case.model}-{seed}"
    pi.write_log(case, seed, log)
    command = [sys.executable, "-m", "hil_tests.cli", "learn", case.task_name, str(log), "--out", str(folder)]
    started_s = _children_cpu_s()
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(command, stdout=sys.stderr, env=os.environ | one_thread, check=True)
    cpu_s = _children_cpu_s() - started_s
    return Point(squared_error(case, partial(stoker_controller, case, folder / "policy")), pi.LOG_TICKS, cpu_s)


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    app()
