"""Work on the logs of real plant, with no simulator."""
