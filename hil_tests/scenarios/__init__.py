"""Fault scenarios: the real agent process against the plant, judged from the plant's side. See docs/researcher.md."""
