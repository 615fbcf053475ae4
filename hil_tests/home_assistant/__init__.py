"""Runs the entity driver and MQTT discovery against a real Home Assistant, on loopback. `make home-assistant` does."""
