"""The agent as a forecaster: it logs a meter or a room, learns from it, and drives nothing."""
