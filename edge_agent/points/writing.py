"""One write, made sure of: some devices lose a request, show it late, or acknowledge one that they drop."""

import math
import time

from edge_agent.drivers.connections import Connections
from edge_agent.drivers.driver import DriverError, Rejected
from edge_agent.points.settings import Output

READ_BACK_PAUSES_S = (0.05, 0.1, 0.2, 0.3, 0.5, 0.85, 1.0)  # 3 s in all


def put(connections: Connections, output: Output, value: float) -> None:
    """It tries again and waits only while the tick has time to spare. Raises DriverError."""
    point, driver = output.point, connections.driver_of[output.point.device]
    try:
        if not math.isnan(value):
            point.raw_for(value)
    except ValueError as error:
        raise Rejected(str(error)) from error
    try:
        driver.write(point, value)
    except DriverError as error:
        if isinstance(error, Rejected) or not driver.has_time(driver.timeouts_s[point.device]):
            raise
        driver.write(point, value)
    pauses_s = iter(READ_BACK_PAUSES_S)
    while output.readback and not point.holds(sample := driver.read([point])[point], value):
        if not (pause_s := next(pauses_s, 0)) or not driver.has_time(pause_s) or point.device in driver.silent:
            raise DriverError(sample.fault or "the device did not keep the value")
        time.sleep(pause_s)
