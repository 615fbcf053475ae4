"""Is the candidate better? The answer in plain words, from the differences that the trial's verdict uses."""

import math
from dataclasses import dataclass
from typing import Any

from coordinator.releases.ballot import LIKED
from coordinator.web.figures import figure

REPLAYED = "The canaries' twins replay each period on trial under stable, with the same disturbances. Lower is better."


@dataclass(frozen=True)
class Row:
    title: str
    about: str
    finding: str
    usual: str
    change: str  # with its 95 % interval


@dataclass(frozen=True)
class Answer:
    finding: str  # "better", "worse", "mixed", "not known yet" or "no trial"
    sentence: str
    rows: list[Row]


def answer(name: str, model: dict[str, Any]) -> Answer:
    """`model` is as `overview` gives it."""
    if not model["on_trial"]:
        return Answer("no trial", "Nothing is on trial.", [])
    rows, subject = [_row(name, each) for each in model["differences"]], f"Version {model['on_trial']}"
    if model["trial"] and (saved := model["trial"]["replayed_pct"]) is not None:
        finding = "better" if saved >= LIKED else "worse" if saved < 0 else "not known yet"
        rows.insert(0, Row("Replayed cost", REPLAYED, finding, "", f"{0 - saved:+g} %"))  # -saved may print as -0
    better, worse = (" and ".join(f"“{r.title}”" for r in rows if r.finding == each) for each in ("better", "worse"))
    if better and worse:
        return Answer("mixed", f"{subject} is better than stable in {better}, but worse in {worse}.", rows)
    if better or worse:
        finding = "better" if better else "worse"
        return Answer(finding, f"{subject} is {finding} than stable in {better or worse}.", rows)
    why = "No difference from stable stands out from the noise." if rows else "No results have been compared yet."
    return Answer("not known yet", f"{subject} is on trial. {why}", rows)


def _row(model: str, difference: dict[str, Any]) -> Row:
    shown, is_reward = figure(difference["metric"], model), difference["metric"] == "reward"
    sign = -1 if is_reward else 1  # rewards are costs with a minus sign
    usual, change, half = (shown.scale * difference[key] for key in ("usual", "worse_by", "half_interval"))
    decimals = min(max(1 - math.floor(math.log10(half or 1)), 0), 6)  # two digits of the interval
    return Row(
        title=shown.title,
        about=shown.about,
        finding=difference["finding"],
        usual=f"{sign * usual:.3g} {shown.unit}",
        change=f"{sign * change:+.{decimals}f} ± {half:.{decimals}f}{'' if is_reward else ' points'}",
    )
