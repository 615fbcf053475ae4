"""Prices and forecasts for the coming periods, from a file, the local broker or Home Assistant."""
