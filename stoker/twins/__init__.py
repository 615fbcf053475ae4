"""Twins: models of one plant, fitted to its own log, in which a policy can be tried without touching the plant."""
