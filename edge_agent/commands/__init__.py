"""One module for each command of `stoker-agent`."""
