"""Work in one process: simulated fleets, benchmarks, the recipes of shipped models, studies and reports."""
