"""`stoker-bench`."""

import signal

from hil_tests import commands as wired
from stoker.commands import new_app, run_app
from stoker_lab.commands import control, files, forecasts

app = new_app("Proves controllers on simulated plants: in one process, and over real Modbus and MQTT.")
for command in (
    *(wired.demo, wired.plant, wired.scenarios, wired.load, wired.timing, wired.perf),
    *(control.evaluate, control.train, control.evolve, control.study),
    *(files.inspect, forecasts.forecast, forecasts.thermal),
):
    app.command()(command)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so that processes and files are cleaned up
    run_app(app)


if __name__ == "__main__":
    main()
