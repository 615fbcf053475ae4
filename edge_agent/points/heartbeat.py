"""The point that a plant watches, so that it can take over from a dead agent."""

import logging
import math

from edge_agent.drivers.connections import Connections
from edge_agent.drivers.driver import DriverError
from edge_agent.points.settings import Output
from edge_agent.points.writing import put

log = logging.getLogger(__name__)


class Heartbeat:
    def __init__(self, output: Output, connections: Connections) -> None:
        self.device = output.point.device
        self.due_s = math.inf  # when, counted from this tick, it must beat again
        self._output, self._connections = output, connections
        self._beats = 0
        self.trouble = ""  # why the last beat failed

    def beat(self, after_s: float, vouch: bool) -> None:
        """At this time after the tick. Unless it can `vouch` for its device's outputs, the beat is left out."""
        self.due_s = after_s + (self._output.refresh_s or math.inf)
        if not vouch:
            return
        point, self._beats = self._output.point, self._beats + 1
        toggles = self._connections.driver_of[self.device].is_bit(point)
        try:
            put(self._connections, self._output, point.scaled(self._beats % 2 if toggles else 1 + self._beats % 32_767))
            self.trouble = ""
        except DriverError as error:
            trouble = f"watchdog {' '.join(point.location)}: {error}"
            if not self.trouble:
                log.warning("%s; the plant will take over", trouble)
            self.trouble = trouble
