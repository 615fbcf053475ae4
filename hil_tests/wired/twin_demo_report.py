"""The report of the demo of learning."""

from pathlib import Path

import numpy as np

from hil_tests.wired.demo_report import agents_table
from hil_tests.wired.twin_demo import TwinDemo
from stoker_lab.reports.page import BLUE, GREEN, GREY, ORANGE, Report


def write_twin_report(demo: TwinDemo, folder: Path) -> Path:
    figures = demo.figures
    report = Report(
        f"Stoker demo: a fleet learns {demo.rig.task.name}",
        f"{len(demo.agents)} simulated plants, for {figures['minutes']:g} minutes. Each has its own agent process, "
        "which drives it over Modbus TCP and reaches the coordinator over mutual-TLS MQTT. All start from the shipped "
        "policy. Each agent fits a twin to its own log, and improves the candidate there. A snapshot of the candidate "
        "becomes stable once the twins have voted for it and canaries have run it. Scores are of the int8 releases, on "
        "episodes that the demo never ran. 100 is the task's classical controller, and more is better.",
    )
    report.text(
        f"The plants had run the shipped policy for {figures['past_minutes']:g} minutes before that. This part was "
        "simulated in one process, and each agent found it in its stored log, as after a restart."
    )
    tiles = {"score of stable at the end": figures["score"], "the shipped policy": figures["frozen_score"]}
    if "retuned_score" in figures:
        tiles["the classical controller, retuned on these plants"] = figures["retuned_score"]
    counts = {"promotions": figures["promotions"], "unsafe commands": figures["unsafe_commands"]}
    report.tiles({name: f"{value:.0f}" for name, value in (tiles | counts).items()})
    _scores(report, demo)
    _first_site(report, demo)
    report.heading("Trials")
    report.text("To fit into minutes, half of the plants are canaries, and a trial may end after two periods.")
    report.table(("Minute", "What the coordinator noted"), [(f"{minute:.1f}", text) for minute, text in demo.events])
    agents_table(report, demo.agents)
    return report.save(folder)


def _scores(report: Report, demo: TwinDemo) -> None:
    figures = demo.figures
    about = "Higher is better. Stable steps up when a candidate passes its trial, and that rise is what learning adds."
    with report.plot("The score over plant time", about, height=4.2) as (ax,):
        minutes, scores = [each.minute for each in demo.stables], [each.score for each in demo.stables]
        label = "stable, which the plants run"
        ax.step([*minutes, figures["minutes"]], [*scores, scores[-1]], where="post", color=BLUE, lw=2.5, label=label)
        for each in demo.stables[1:]:
            ax.annotate(f"{each.score:.0f}", (each.minute, each.score), (3, 4), textcoords="offset points", color=BLUE)
        minutes, scores = [each.minute for each in demo.candidates], [each.score for each in demo.candidates]
        ax.plot(minutes, scores, color=GREEN, marker=".", label="candidate, which learns in the twins")
        if "retuned_score" in figures:
            ax.axhline(figures["retuned_score"], color=ORANGE, ls="--", label="classical controller, retuned")
        ax.axhline(figures["frozen_score"], color=GREY, ls=":", label="shipped policy")
        ax.set(xlabel="minute", ylabel="score", xlim=(-figures["past_minutes"], figures["minutes"]), ymargin=0.1)
        ax.axvspan(-figures["past_minutes"], 0, color=GREY, alpha=0.1, lw=0, label="the log that the agents start with")
        ax.figure.legend(loc="outside lower center", fontsize=8)


def _first_site(report: Report, demo: TwinDemo) -> None:
    """Its first signal, which is the controlled one in the built-in tasks, and any set point."""
    task, history = demo.rig.task, demo.rig.history
    signals = [task.signals[0], *(signal for signal in task.signals if signal.name.startswith("set_point"))]
    shown = min(2 * task.round_ticks, len(history))
    about = "Good control keeps the signal near its set point or its nominal value."
    with report.plot("The first plant, at the start and at the end", about, panels=2, columns=2) as axes:
        axes[1].sharey(axes[0])
        for ax, first in zip(axes, (0, len(history) - shown), strict=True):
            minutes = np.arange(first, first + shown) * task.period_s / 60
            for signal, color in zip(signals, (BLUE, GREY), strict=False):
                values = [sample.readings[signal.name][0] for sample in history[first : first + shown]]
                ax.plot(minutes, values, color=color, label=signal.name)
            ax.set(xlabel="minute", xmargin=0)
        axes[0].legend()
