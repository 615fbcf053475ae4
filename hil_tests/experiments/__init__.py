"""Training and evaluation in one process, on the same code as the field."""
