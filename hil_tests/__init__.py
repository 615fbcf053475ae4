"""The bench: plants behind Modbus, the demo fleet, experiments, reports and fault scenarios."""
