"""`stoker-bench`."""

import signal

from hil_tests.commands import demo, load, perf, plant, scenarios, timing
from stoker.commands import new_app, run_app
from stoker_lab.commands.estimate import estimate
from stoker_lab.commands.evaluate import evaluate
from stoker_lab.commands.evolve import evolve
from stoker_lab.commands.files import inspect
from stoker_lab.commands.forecasts import forecast, thermal
from stoker_lab.commands.import_policy import import_policy
from stoker_lab.commands.learn import learn
from stoker_lab.commands.study import study
from stoker_lab.commands.train import train

app = new_app("Proves controllers on simulated plants: in one process, and over real Modbus and MQTT.")
for command in (
    demo,
    plant,
    scenarios,
    load,
    timing,
    perf,
    evaluate,
    train,
    learn,
    estimate,
    evolve,
    study,
    inspect,
    forecast,
    thermal,
):
    app.command()(command)
app.command("import")(import_policy)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so that processes and files are cleaned up
    run_app(app)


if __name__ == "__main__":
    main()
