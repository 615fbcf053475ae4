"""How a controller is scored on each kind of task."""
