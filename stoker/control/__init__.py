"""The control tick, and what it remembers and records."""
