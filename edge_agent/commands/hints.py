"""For `check`: small changes to the site file that would make a point read, or a device answer."""

import json
from collections.abc import Iterator
from contextlib import closing

from edge_agent.drivers.connections import Connections, Samples
from edge_agent.drivers.settings import Point, Sample
from edge_agent.points.settings import Input
from edge_agent.site import Site
from stoker.tasks.task import Signal

MOST_DEVICES_TRIED = 3  # each takes some seconds


def judged(wired: Input, samples: Samples, signal: Signal) -> Sample:
    sample = wired.sample(samples)
    if sample.fault or wired.counter or signal.low <= sample.value <= signal.high:
        return sample
    return Sample(fault=f"{sample.value:g} is implausible; expected {signal.low:g} to {signal.high:g}", raw=sample.raw)


def point_hints(connections: Connections, samples: Samples, wired: Input, signal: Signal) -> Iterator[str]:
    if not (point := wired.point) or point.device in connections.driver_of[point.device].unanswered:
        return
    for key, new, why in point.likely_mistakes():
        other = point.model_validate(point.model_dump(by_alias=True, exclude_unset=True) | {key: new})
        sample = judged(wired.model_copy(update={"point": other}), samples | connections.read([other]), signal)
        if not sample.fault:
            yield f"{key} = {json.dumps(new)} reads {sample.value:g}: {why}"


def device_hints(site: Site, unanswered: list[str], points: list[Point]) -> Iterator[str]:
    """For each device that left a request unanswered, the first change with which it answers all at once.

    One that does so unchanged has only lost a reply.
    """
    for name in unanswered[:MOST_DEVICES_TRIED]:
        device, own = site.devices[name], [point for point in points if point.device == name]
        if not (mistakes := list(device.likely_mistakes())):
            continue
        for key, new, why in [("profile", device.profile, ""), *mistakes]:
            with closing(Connections({name: device.model_copy(update={key: new})}, site.model.period_s)) as trial:
                trial.begin(0)
                trial.read(own)
            if not trial.driver_of[name].unanswered:
                yield from [f"set {key} = {json.dumps(new)} in [devices.{name}]: {why}"] if why else []
                break
