"""The agent on the device. `Controller` is its logic without I/O."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge_agent.controller import Controller, Decision

__all__ = ["Controller", "Decision"]


def __getattr__(name: str) -> object:
    """They load on first use, since `--help` and `status` need neither numpy nor ONNX Runtime."""
    if name not in __all__:
        raise AttributeError(name)
    from edge_agent import controller

    return getattr(controller, name)
