"""The plant's side of each protocol, in a module with the name of the agent's driver."""
