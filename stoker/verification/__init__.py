"""Proves a saving: the days on which the plant has control, and the estimate from the meter."""
