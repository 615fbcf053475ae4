"""What each page shows. In every list, what needs attention comes first."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from coordinator.fleet import Fleet
from coordinator.overview import audit, by_attention, overview
from coordinator.releases import actions
from coordinator.savings import GroupSavings, total_of
from coordinator.store.database import KEPT_DAYS
from coordinator.store.rows import InviteRow
from coordinator.web import candidates, figures
from coordinator.web.plots import plot
from stoker.alarms import describe, urgency
from stoker.clock import DAY_S, Clock
from stoker.errors import InputError

USUAL_DAYS = 90
SPANS = (30, USUAL_DAYS, KEPT_DAYS)  # days, that plots can be asked for
FEW_SILENT = 2  # devices; more than this, and most of the fleet, points to a common cause
PAGE_ROWS = 100
PREVIEW_ROWS = 10  # of a list that has a page of its own

Values = dict[str, Any]


class NotFoundError(InputError):
    """A page was asked for that names nothing."""


@dataclass(frozen=True)
class Paged:
    rows: Sequence[Any]
    number: int
    has_more: bool

    @classmethod
    def fetch(cls, number: int, rows_for: Callable[[int, int], Sequence[Any]]) -> "Paged":
        """`rows_for` takes how many rows to give, and how many to skip."""
        rows = rows_for(PAGE_ROWS + 1, (number - 1) * PAGE_ROWS)
        return cls(rows[:PAGE_ROWS], number, len(rows) > PAGE_ROWS)

    @classmethod
    def of(cls, number: int, rows: Sequence[Any]) -> "Paged":
        return cls.fetch(number, lambda most, skipped: rows[skipped : skipped + most])


@dataclass(frozen=True)
class Query:
    """What a page's address may ask for."""

    name: str = ""  # of the group, device or model in its path
    search: str = ""
    page: int = 1
    days: int = USUAL_DAYS


class Views:
    def __init__(self, fleet: Fleet, clock: Clock) -> None:
        self._fleet, self._store, self._clock = fleet, fleet.store, clock
        self._savings = GroupSavings(fleet.store)

    def fleet(self, query: Query) -> Values:
        state, devices = self._state()
        live, groups = [device for device in devices if not device["revoked"]], self._groups(devices)
        silent = sum("silent" in device["alarms"] and device["seen"] is not None for device in live)
        return state | {
            "outage": silent if silent > max(len(live) / 2, FEW_SILENT) else 0,
            "last_verify_day": self._store.last_verify_day(),
            "live": live,
            "expired": self._store.invites.count() - len(state["invited"]),
            "states": Counter(device["state"] for device in live).most_common(),
            "attention": _attention(live),
            "answers": {name: candidates.answer(name, model) for name, model in state["models"].items()},
            "canaries": {name: [g["name"] for g in groups if name in g["canary_for"]] for name in state["models"]},
            "total": total_of(group["saving"] for group in groups),
            "groups": groups,
            "events": self._store.events.newest(PREVIEW_ROWS),
        }

    def devices(self, query: Query) -> Values:
        invited, words = list(map(_invitation, self._store.invites)), _plain(query.search).split()
        found = [each for each in self._state()[1] + invited if all(word in _searched(each) for word in words)]
        if named := [each for each in found if _plain(query.search) in (*_alarm_names(each), each["state"])]:
            found = named  # so that "silent" does not also find "device silent", nor "active" the learners
        return {"found": len(found), "listed": Paged.of(query.page, found)}

    def groups(self, query: Query) -> Values:
        return {"listed": Paged.of(query.page, self._groups(self._state()[1]))}

    def events(self, query: Query) -> Values:
        return {"listed": Paged.fetch(query.page, self._store.events.newest)}

    def alarms(self, query: Query) -> Values:
        live = [device for device in self._state()[1] if not device["revoked"]]
        return {"attention": _attention(live), "history": self._alarm_history(query)}

    def group(self, query: Query) -> Values:
        members = [device for device in self._state()[1] if device["group"] == query.name]
        if not (group := next(iter(self._groups(members)), None)):
            raise NotFoundError(f"No device that has joined, and is not revoked, is in a group named {query.name}.")
        since = self._clock.time() // DAY_S - query.days
        return {
            "group": group,
            "last_verify_day": self._store.last_verify_day(query.name),
            "attention": _attention(members),
            "listed": members,
            "plots": {task: figures.day_plots(self._store, "grp", query.name, task, since) for task in group["tasks"]},
            "history": self._alarm_history(query, group=query.name),
        }

    def device(self, query: Query) -> Values:
        name, since = query.name, self._clock.time() // DAY_S - query.days
        if not (device := next((each for each in self._state()[1] if each["name"] == name), None)):
            raise NotFoundError(f"No device named {name} has joined.")
        audited = audit(self._fleet, device=name, most=KEPT_DAYS)
        plots = figures.day_plots(self._store, "name", name, device["model"], since)
        if updates := [row for row in audited["updates"] if row["time"] >= since * DAY_S]:
            reputations = [("reputation", row["time"], row["reputation"]) for row in updates]
            plots.append(plot("Reputation", figures.REPUTATION, reputations))
        return {
            "device": device,
            "attention": _attention([device]),
            "plots": plots,
            "history": self._alarm_history(query, device=name),
            **{kind: audited[kind][:PREVIEW_ROWS] for kind in ("updates", "refusals")},
        }

    def rollback(self, query: Query) -> Values:
        if not (model := self._state()[0]["models"].get(query.name)):
            raise NotFoundError(f"There is no model named {query.name}.")
        present, *earlier = [release for release in model["releases"] if release["channel"] == "stable"]
        usual = actions.earlier(self._store, query.name).sequence
        return {"present": present, "earlier": earlier, "usual": usual}

    def _state(self) -> tuple[Values, list[Values]]:
        """The overview, and its devices with their names and whether their group is a canary for their task."""
        state = overview(self._fleet, self._clock.time())
        live = [device for device in state["devices"].values() if not device["revoked"]]
        canaries = {(device["model"], device["group"]) for device in live if self._makes_canary(state, device)}
        devices = [
            device | {"name": name, "canary": not device["revoked"] and (device["model"], device["group"]) in canaries}
            for name, device in state["devices"].items()
        ]
        return state, sorted(devices, key=by_attention)

    def _alarm_history(self, query: Query, group: str | None = None, device: str | None = None) -> Paged:
        return Paged.fetch(query.page, lambda most, skipped: self._store.alarm_history(group, device, most, skipped))

    def _groups(self, devices: Iterable[Values]) -> list[Values]:
        """In the order of their first devices."""
        members, savings = defaultdict(list), self._savings.of_all()
        for device in devices:
            if not device["revoked"]:
                members[device["group"]].append(device)
        return [
            {
                "name": name,
                "devices": len(live),
                "tasks": sorted({device["model"] for device in live}),
                "canary_for": sorted({device["model"] for device in live if device["canary"]}),
                "alarms": sorted({alarm for device in live for alarm in device["alarms"]}, key=urgency),
                "saving": savings[name],
            }
            for name, live in members.items()
        ]

    def _makes_canary(self, state: Values, device: Values) -> bool:
        if trial := state["models"][device["model"]]["trial"]:
            return device["group"] in trial["canaries"]
        learns_on_plant = device["learns"] and not device["judges"]
        return learns_on_plant or device["group"] in self._fleet.config.rollout.canary_groups


def _invitation(row: InviteRow) -> Values:
    """As a row of the list of devices. Invitations expire on real time."""
    state = "invited" if row.expires > time.time() else "invitation expired"
    return {"name": row.name, "group": row.grp, "state": state, "expires": row.expires, "alarms_since": {}}


def _attention(devices: Iterable[Values]) -> list[tuple[str, list[Values]]]:
    """Each standing alarm with its devices: the most pressing first, and in each the newest."""
    raised = defaultdict(list)
    for device in devices:
        for name in device["alarms"]:
            raised[name].append(device)
    return [
        (name, sorted(raised[name], key=lambda device: -(device["alarms_since"][name] or math.inf)))
        for name in sorted(raised, key=urgency)
    ]


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("_", " ").split())


def _alarm_names(device: Values) -> list[str]:
    return [_plain(text) for name in device["alarms_since"] for text in (name, describe(name).title)]


def _searched(device: Values) -> str:
    severities = [describe(name).severity for name in device["alarms_since"]]
    facts = device["name"], device["group"], device.get("model", ""), device["state"]
    role = "canary" if device.get("canary") else ""
    return _plain(" ".join([*facts, role, *_alarm_names(device), *severities]))
