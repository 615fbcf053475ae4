"""Sensors and actuators, whatever the protocol."""
