"""`stoker-bench`."""

import signal

from stoker.commands import Command, Program, run_program

PROGRAM = Program(
    "Proves controllers on simulated plants: in one process, and over real Modbus and MQTT.",
    {
        "demo": Command("hil_tests.commands:demo", "Run a small fleet that controls and learns."),
        "plant": Command("hil_tests.commands:plant", "Serve a simulated plant."),
        "scenarios": Command("hil_tests.commands:scenarios", "Run the agent under injected faults."),
        "load": Command("hil_tests.commands:load", "Measure the coordinator with a large fleet."),
        "timing": Command("hil_tests.commands:timing", "Time a 100 ms loop from the plant's side."),
        "perf": Command("hil_tests.commands:perf", "Measure speed and size beside other projects."),
        "evaluate": Command("stoker_lab.commands.evaluate:evaluate", "Score a controller on held-out data."),
        "train": Command("stoker_lab.commands.train:train", "Train a simulated fleet."),
        "learn": Command("stoker_lab.commands.learn:learn", "Learn a policy from logs of real plant."),
        "estimate": Command("stoker_lab.commands.estimate:estimate", "Predict a building's saving from its logs."),
        "evolve": Command("stoker_lab.commands.evolve:evolve", "Build a policy as the shipped ones were."),
        "study": Command("stoker_lab.commands.study:study", "Run a sweep behind the results page."),
        "inspect": Command("stoker_lab.commands.files:inspect", "Show how a file of time series is understood."),
        "forecast": Command("stoker_lab.commands.forecasts:forecast", "Forecast meters' heat load."),
        "thermal": Command("stoker_lab.commands.forecasts:thermal", "Forecast room temperatures."),
        "import": Command("stoker_lab.commands.import_policy:import_policy", "Make a policy folder from an ONNX file."),
    },
)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so that processes and files are cleaned up
    run_program(PROGRAM)


if __name__ == "__main__":
    main()
