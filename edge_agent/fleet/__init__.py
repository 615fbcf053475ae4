"""The agent as a member of a fleet. All of it runs beside the control loop, never in it."""
