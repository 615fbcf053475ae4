"""Simulated fleets that learn with the field's own learners, codec and round engine."""
