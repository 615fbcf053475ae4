"""The home's own network: prices in, and Home Assistant out. None of it touches the fleet's link."""
