"""MQTT topics, with plain or JSON payloads."""
