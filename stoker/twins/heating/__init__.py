"""Twins of flats with a hot-water tank, and of the building around them. See docs/savings.md."""
