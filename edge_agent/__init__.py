"""The agent on the device. `Controller` is its logic without I/O."""

from edge_agent.controller import Controller, Decision

__all__ = ["Controller", "Decision"]
