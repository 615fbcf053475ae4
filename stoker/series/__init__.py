"""Reading users' time-series files."""
