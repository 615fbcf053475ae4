"""The agent as a device in Home Assistant, through the home's own broker and never through the fleet's."""
