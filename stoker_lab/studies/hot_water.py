"""The rules and the shipped policy by building size, in other buildings, and the policy as installed."""

from dataclasses import replace

import numpy as np

from stoker.plants.heating.variants import EQUIPPED_OTHERWISE
from stoker.tasks.tank.task import HotWaterTank
from stoker_lab.benchmarks.benchmark import Case, Figures
from stoker_lab.benchmarks.evaluation import evaluate_seeds
from stoker_lab.reports.page import BLUE, GREEN, GREY, ORANGE, Report
from stoker_lab.studies.sweep import Options, Results, Row, Study, policy_version

SIZES = (4, 10, 20, 30)
COLOURS = {"rbc": "black", "lazy": GREY, "threshold": ORANGE, "timetable": GREEN, "shipped": BLUE}
COLUMNS = ("saving_pct", "corrected_saving_pct", "discomfort_pct", "baseline_discomfort_pct", "worst_discomfort_pct")


def run(policy: str, dwellings: int, case: Case, version: str, seeds: range) -> list[Figures]:
    return evaluate_seeds(HotWaterTank, policy, dwellings, seeds, case)


def study(options: Options) -> Study:
    installed = Case(disinfect=True)
    imperfect = {
        "0.3 K of noise": replace(installed, sensor_noise_k=0.3),
        "0.5 K steps": replace(installed, sensor_step_k=0.5),
        "0.5 K steps and 0.1 K of noise": replace(installed, sensor_step_k=0.5, sensor_noise_k=0.1),
    }
    cases = {
        "as installed": installed,
        "as installed, no flow meter": replace(installed, flow_meter=False),
        **{
            f"as installed, {sensors}{meter}": replace(case, flow_meter=not meter)
            for sensors, case in imperfect.items()
            for meter in ("", ", no flow meter")
        },
        "as installed, hours shifted": replace(installed, building="shifted"),
        "as installed, days at random": replace(installed, building="irregular"),
        **{f"as installed, {file.name}": replace(installed, draw_files=(file,)) for file in options.draws},
        **({"as installed, all draw files": replace(installed, draw_files=options.draws)} if options.draws[1:] else {}),
        "50 °C floor": Case(floor_c=50),
        "ten minutes on and off": Case(min_run_min=10),
        "a quarter equipped": Case(equipped=0.25),
        "half equipped": Case(equipped=0.5),
    }
    version = policy_version(HotWaterTank)
    rows = [
        Row(f"{size}: {policy}", run, (policy, size, Case(), version if policy == "shipped" else ""), together=True)
        for size in SIZES
        for policy in COLOURS
    ]
    rows += [Row(f"20: {name}", run, ("shipped", 20, case, version), together=True) for name, case in cases.items()]
    rows += [
        Row(f"{name}: {policy}", run, (policy, 20, Case(name), version if policy == "shipped" else ""), together=True)
        for name in EQUIPPED_OTHERWISE
        for policy in COLOURS
        if policy != "rbc"
    ]
    columns = (
        *COLUMNS,
        "starts_a_day",
        "baseline_starts_a_day",
        "below_50_hours_a_day",
        "disinfection_gap_days",
        "alarmed_dwellings",
        "unsafe_commands",
    )
    return Study("Hot water", rows, range(1, 11), columns, digits=2, illustrate=_saving_against_discomfort)


def _saving_against_discomfort(report: Report, results: Results) -> None:
    about = "Up and to the left is better. A small dot is one building, and a large one their mean."
    with report.plot("Saving against discomfort", about, len(SIZES), columns=2, height=3.2) as axes:
        for ax, size in zip(axes, SIZES, strict=True):
            for policy, colour in COLOURS.items():
                if runs := results.get(f"{size}: {policy}"):
                    x, y = ([run[name] for run in runs] for name in ("discomfort_pct", "saving_pct"))
                    label = {"rbc": "usual rule (RBC)", "shipped": "Stoker"}.get(policy, policy)
                    ax.scatter(x, y, s=6, color=colour, alpha=0.35, lw=0)
                    ax.scatter(np.mean(x), np.mean(y), s=60, color=colour, label=label)
            ax.set(title=f"{size} dwellings", xlabel="cold tapping minutes, %", xlim=(1.5, 10), ylim=(-1, 13))
            ax.set_ylabel("primary energy saved, %")
        if axes[0].collections:  # `--only` may leave it empty
            axes[0].legend(ncols=2, loc="upper left")
