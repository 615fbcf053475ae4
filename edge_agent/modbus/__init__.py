"""Modbus as it is found: points, connections, readings and outputs."""
